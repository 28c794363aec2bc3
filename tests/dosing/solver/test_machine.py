import numpy as np
import pandas as pd
import pytest

from oncourse import dosing
from oncourse.dosing.solver import machine


@pytest.fixture
def solve(monkeypatch, content):
    """Simulate as a new process would, with the cache in a given folder."""
    kept = []

    def run(folder):
        monkeypatch.setenv("ONCOURSE_CACHE", str(folder))
        kept.append({})
        monkeypatch.setattr(machine, "_engines", kept[-1])
        found = dosing.simulate(content, pd.DataFrame({"T": [1e4]}), every=20)["T"].iloc[-1]
        assert found == pytest.approx(1e4 * np.exp(1 - 10), rel=1e-3)

    return run


def test_compiled_code_is_used_again(solve, tmp_path, monkeypatch):
    solve(tmp_path)
    monkeypatch.setattr(machine.llvm.TargetMachine, "emit_object", lambda *_: pytest.fail("compiled again"))
    solve(tmp_path)


def test_a_damaged_cache_file_is_replaced(solve, tmp_path):
    solve(tmp_path)
    path = min((tmp_path / "solvers").iterdir())
    whole = path.read_bytes()
    path.write_bytes(whole[:500])
    solve(tmp_path)
    assert path.read_bytes() == whole


def test_a_cache_that_cannot_be_written_is_done_without(solve, tmp_path):
    (tmp_path / "file").touch()
    solve(tmp_path / "file")
