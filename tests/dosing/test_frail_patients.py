"""Patients at the edge of a toxic model, and rules as people write them. The truths come from SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.stats import norm

from oncourse import InputError, dosing

DAYS = [0, 7, 21, 28, 42, 49, 63, 70]


def model(**changes):
    return {
        "parameters": {"s": 0.0072, "k": 0.0014, "g": 0.002},
        "states": {"T": 60, "C": 0, "R": 5, "ANC": 5},
        "equations": {"T": "g*T - k*C*T", "C": "-C", "R": "0.1*(5-R) - s*C*R", "ANC": "0.8*(R-ANC)"},
        "drugs": {"gem": {"adds_to": "C", "unit": "mg", "levels": [55, 75, 100], "cycle_days": [1, 8]}},
        "course": {"cycles": 4, "cycle_length": 21, "total_days": 84},
        "standard": {"doses": {"gem": 75}},
        "objective": {"tumour": "T"},
        "success": {"tumour_below": "0.7*start(T)", "always": ["ANC > 1.5"]},
        "population": {"s": {"distribution": "lognormal", "cv": 0.4}},
        "observation": {"error": 0.1, "baseline": ["s"], "clinic": {"reads": ["ANC"], "every_hours": 168}},
    } | changes


def nadirs(s, doses):
    """For each sensitivity, under {day: dose}."""

    def slopes(_, y):
        c, r, anc = y.reshape(3, -1)
        return np.concatenate([-c, 0.1 * (5 - r) - s * c * r, 0.8 * (r - anc)])

    state, lowest = np.repeat([0.0, 5, 5], len(s)), np.full(len(s), 5.0)
    for day in range(0, 84, 7):
        state[: len(s)] += doses.get(day, 0)
        path = solve_ivp(slopes, (0, 7), state, t_eval=np.linspace(0, 7, 141), rtol=1e-7).y
        state, lowest = path[:, -1].copy(), np.minimum(lowest, path[2 * len(s) :].min(axis=1))
    return lowest


def population(points=400):
    sigma, scores = np.sqrt(np.log1p(0.4**2)), np.linspace(-6, 6, points)
    return 0.0072 * np.exp(sigma * scores - sigma**2 / 2), norm.pdf(scores)


@pytest.fixture(scope="module")
def planner():
    return dosing.Planner(model())


@pytest.mark.parametrize("reading", [0.023, 0.0252, 0.0257])
def test_a_reading_beyond_the_clip_keeps_the_risk(planner, reading):
    schedule = planner.plan(pd.DataFrame({"patient": [1], "s": [reading]})).schedule
    s, prior = population()
    posterior = prior * norm.pdf(np.log(reading / s) / 0.1)
    broken = nadirs(s, dict(zip(schedule["hour"] / 24, schedule["gem"], strict=True))) < 1.5
    assert posterior @ broken / posterior.sum() <= 0.05


@pytest.mark.parametrize("reserve", [0.3, 5])
def test_a_patient_already_past_the_limit_gets_no_drug_that_harms(planner, reserve):
    plans = planner.plan(pd.DataFrame({"patient": [1], "s": [0.02], "ANC": [1.4], "R": [reserve]}), 0)
    assert plans.summary["gem"][0] == 0
    assert "No treatment is given" in plans.summary["note"][0]


def test_a_lasting_breach_is_not_deepened():
    equations = model()["equations"] | {"R": "0.1*(1-R) - s*C*R"}
    assert dosing.plan(model(equations=equations), pd.DataFrame({"s": [0.01]}), 0).summary["gem"][0] == 0


def arm(content, name, size):
    return dosing.trial(content, size=size, arms=[name], sensitivities=False).result["arms"][name]


def test_no_dose_follows_progression_nor_does_its_toxicity():
    content = model(objective={"time_until": "T > 1.2*start(T)"}, success={"always": ["ANC > 2.5"]})
    content["parameters"] = {"s": 0.0072, "k": 0.0001, "g": 0.06}
    found, (s, prior) = arm(content, "standard", 4000), population()
    once, always = (prior @ (nadirs(s, dict.fromkeys(days, 75)) < 2.5) / prior.sum() for days in ([0], DAYS))
    assert found["dose"]["gem"] == 75
    assert found["breach"] == pytest.approx(once, abs=0.02)
    assert always > once + 0.1


def test_a_computed_dose_is_rounded_down():
    rule = {
        "name": "cut",
        "start": {"gem": 100},
        "cases": [{"when": "t > 0", "then": {"gem": "0.9*dose(gem)"}}],
    }
    assert arm(model(rule=[rule]), "cut", 5)["dose"]["gem"] == 100 + 75 + 55


def test_a_rule_does_not_silently_flatten_a_standard_that_changes():
    rule = {"name": "hold", "cases": [{"when": "ANC < 0.1", "then": "hold"}]}
    assert arm(model(rule=[rule]), "hold", 5)["dose"]["gem"] == 8 * 75
    with pytest.raises(InputError, match="own `start`"):
        dosing.load_model(model(rule=[rule], standard={"doses": {"gem": [100, 55, 55, 0]}})).rules  # noqa: B018
