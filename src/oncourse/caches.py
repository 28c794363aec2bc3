"""The one folder that holds compiled code. It never holds patients' data, and may be deleted at any time."""

import contextlib
import os
from pathlib import Path

import platformdirs


def cache_folder(name: str) -> Path:
    """A compiler's own folder, which is made if it can be. Its code is run, so no other user may write there."""
    folder = Path(os.environ.get("ONCOURSE_CACHE") or platformdirs.user_cache_dir("oncourse")) / name
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
