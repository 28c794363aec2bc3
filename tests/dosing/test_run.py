import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from oncourse import dosing, storage
from oncourse.errors import InputError

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures/format-1"
RUN, VISITS = FIXTURES / "controller", FIXTURES / "controller-visits.csv"


def test_a_saved_controller_recommends_as_before(trained, tmp_path):
    trained.save(tmp_path / "run")
    opened, patients = dosing.open_run(tmp_path / "run"), pd.DataFrame({"T": [100, 150, 1e5]})
    assert opened.recommend(patients).equals(trained.recommend(patients))
    assert opened.result["unseen"] == trained.result["unseen"]


def test_a_controller_of_format_1_gives_the_same_recommendations():
    found = dosing.open_run(RUN).recommend(VISITS)[["patient", "hour", "bcg", "il2"]]
    expected = pd.read_csv(FIXTURES / "controller-recommended.csv")
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)


def test_that_controller_meets_the_targets_on_new_patients():
    arms = dosing.trial("bcg-il2", RUN, arms=["controller"], sensitivities=False, seed=77).result["arms"]
    assert arms["controller"]["success"] >= 0.97
    assert arms["controller"]["dose"]["bcg"] <= 5.8
    assert arms["controller"]["dose"]["il2"] <= 2.2


def test_recommending_loads_no_compiler():
    script = (
        "import sys; from oncourse import dosing; dosing.open_run(sys.argv[1]).recommend(sys.argv[2]);"
        "print(sorted({'numba', 'llvmlite', 'jax', 'scipy', 'sklearn', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, RUN, VISITS], text=True).strip() == "[]"


@pytest.mark.parametrize("name", ["model.json", "controller/design.json", "controller/weights.safetensors"])
def test_a_truncated_run_is_refused(tmp_path, name):
    path = shutil.copytree(RUN, tmp_path / "run") / name
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="damaged"):
        dosing.open_run(tmp_path / "run")


@pytest.mark.parametrize("change", [lambda it: it[:-1], lambda it: it * np.nan])
def test_weights_that_do_not_fit_are_refused(tmp_path, change):
    path = shutil.copytree(RUN, tmp_path / "run") / "controller/weights.safetensors"
    arrays = storage.read_arrays(path)
    storage.write_arrays(path, arrays | {"weights": change(arrays["weights"])})
    with pytest.raises(InputError, match="damaged"):
        dosing.open_run(tmp_path / "run")


def test_a_controller_of_format_1_stays_below_the_ceiling_that_it_was_trained_under(tmp_path):
    """That release took a max_dose of 1.3333 for three steps of 0.33333."""
    folder = shutil.copytree(RUN, tmp_path / "run")
    model, result = (storage.read_json(folder / name) for name in ("model.json", "result.json"))
    model["limits"] |= {"max_dose": 1.3333, "dose_step": 0.33333}
    storage.write_json(folder / "model.json", model)
    result.get("files", {})["model.json"] = zlib.crc32((folder / "model.json").read_bytes())
    storage.write_json(folder / "result.json", result)
    assert dosing.open_run(folder).recommend(pd.DataFrame({"T_u": [2e7]})).bcg[0] == 0.99999
