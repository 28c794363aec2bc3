import copy

import pytest

from oncourse import dosing

# ln T(20) = ln T(0) + 20 r - 2.5 k (total dose), whatever the timing of the doses.
TOY = {
    "name": "toy",
    "parameters": {"r": 0.05, "k": 1.0},
    "states": {"T": 1e4, "C": 0},
    "equations": {"T": "r*T - k*C*T", "C": "-2*C"},
    "drugs": {"drug": {"adds_to": "C", "standard_dose": 5.0}},
    "course": {"treat_days": 8, "total_days": 20},
    "standard": {"days": [0, 2, 4, 6], "doses": {"drug": 1}},
    "objective": {"tumour": "T", "dose_scale": 40},
    "success": {"tumour_below": 1},
    "limits": {"max_dose": 2, "window_days": 3, "window_dose": 3},
    "population": {"T": {"distribution": "loguniform", "low": 1e2, "high": 1e6}},
    "observation": {"error": 0.2, "clinic": {"reads": ["T"], "every_hours": 48}},
}


@pytest.fixture
def content():
    return copy.deepcopy(TOY)


@pytest.fixture(scope="session")
def toy():
    return dosing.load_model(TOY)


@pytest.fixture(scope="session")
def bcg():
    return dosing.load_model("bcg-il2")


@pytest.fixture(scope="session")
def trained(toy):
    return dosing.train(toy, inputs="personalised", effort=0.15)
