from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference results and public tables that may lie beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the reference material is not beside the repository")
    return folder


@pytest.fixture(scope="session")
def two_stages():
    """A synthetic table of 400 patients with two dated stages and censoring in both, and its study."""
    from tuning_designs import DESIGNS

    return DESIGNS["t-delayed"].sample(0, 400)
