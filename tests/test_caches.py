import os
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest

KERNEL = """
import numba
from oncourse.compiled import kernel
from callee import amount

@kernel
def total():
    return amount()

@numba.njit(cache=True)
def foreign():
    return 0

print(total() + foreign())
"""


@pytest.fixture
def run(tmp_path):
    """Run a kernel in a new process, from a folder that comes first on its path."""
    (work := tmp_path / "work").mkdir()
    (work / "caller.py").write_text(KERNEL)

    def run(program="import caller", amount=1, **variables):
        (work / "callee.py").write_text(
            f"from oncourse.compiled import kernel\namount = kernel(lambda: {amount})"
        )
        clean = {name: text for name, text in os.environ.items() if "CACHE" not in name}
        env = clean | {"HOME": str(tmp_path / "home")} | {k: str(tmp_path / v) for k, v in variables.items()}
        command = [sys.executable, "-B", "-c", program]
        return subprocess.run(command, cwd=work, env=env, check=True, capture_output=True, text=True).stdout

    return run


def cached(folder, name="caller.total"):
    return [path.relative_to(folder).parts for path in folder.rglob(f"{name}*.nbi")]


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        ({"ONCOURSE_CACHE": "ours", "XDG_CACHE_HOME": "xdg"}, ("ours", "numba")),
        ({"XDG_CACHE_HOME": "xdg"}, ("xdg", "oncourse", "numba")),
        ({"ONCOURSE_CACHE": "ours", "NUMBA_CACHE_DIR": "theirs"}, ("theirs",)),
    ],
)
def test_kernels_are_cached_where_the_manual_says(run, tmp_path, variables, place):
    run(**variables)
    [found] = cached(tmp_path)
    assert found[: len(place)] == place
    assert cached(tmp_path, "caller.foreign")[0][0] == variables.get("NUMBA_CACHE_DIR", "work")


def test_a_cache_folder_that_cannot_be_made_stops_nothing(run, tmp_path):
    (tmp_path / "file").touch()
    assert run(ONCOURSE_CACHE="file") == "1\n"


def test_an_upgrade_does_not_reuse_a_kernel_whose_callee_has_changed(run, tmp_path):
    metadata = next(file for file in distribution("oncourse").files if file.name == "METADATA").locate()
    upgraded = tmp_path / "work" / Path(metadata).parent.name
    assert run(amount=1) == "1\n"
    shutil.copytree(Path(metadata).parent, upgraded)
    (upgraded / "RECORD").write_text("callee.py,sha256=another,1\n")
    assert run(amount=2) == "2\n"


def test_jax_is_cached_in_the_same_folder(run, tmp_path):
    program = (
        "import jax, oncourse.qlearning.learners.dql_training; print(jax.config.jax_compilation_cache_dir)"
    )
    assert run(program, ONCOURSE_CACHE="ours").strip() == str(tmp_path / "ours" / "jax")
