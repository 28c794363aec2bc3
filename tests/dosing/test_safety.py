import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.stats import norm

from oncourse import dosing
from oncourse.dosing.safety import Check

BENCHMARK = runpy.run_path(str(Path(__file__).resolve().parents[2] / "benchmarks/dosing_safety.py"))
ONE = pd.DataFrame({"patient": ["a"]})


@pytest.fixture
def toxic():
    """A tumour that only an overdose can shrink."""
    return {
        "states": {"T": 0.2, "C": 0, "N": 5},
        "equations": {"T": "0.1*T - 0.5*C*T", "C": "-C", "N": "0.1*(5 - N) - C*N"},
        "drugs": {"d": {"adds_to": "C", "standard_dose": 1}},
        "course": {"treat_days": 22, "total_days": 60},
        "objective": {"tumour": "T"},
        "success": {"tumour_below": 0.2, "always": ["N > 0.5"]},
        "limits": {"max_dose": 6, "hours_between": 504},
    }


@pytest.fixture
def peaked(content):
    """One dose, whose peak 5·dose/V is lognormal. It must stay below 6, and a cure needs it higher."""
    content["parameters"]["V"] = 1.0
    content["equations"]["C"] = "-2*C"
    content["definitions"] = {"peak": "C/V"}
    content["course"]["treat_days"] = 1
    content["standard"] = {"days": [0], "doses": {"drug": 1}}
    content["limits"] = {"max_dose": 5, "dose_step": 0.01}
    content["success"]["always"] = ["peak < 6"]
    content["population"] = {"V": {"distribution": "lognormal", "median": 1.0, "cv": 0.3, "clip": 9}}
    return content


def chance_of_breach(dose):
    return norm.cdf(np.log(5 * dose / 6) / np.sqrt(np.log(1.09)))


@pytest.mark.parametrize("weight", [0.25, 1e4])
def test_no_weight_on_the_tumour_buys_a_breach(toxic, weight):
    toxic["objective"]["weights"] = {"tumour": weight, "failure": weight}
    plans, y, nadir = dosing.plan(toxic, ONE), np.array([0.0, 5.0]), 5
    for dose, span in zip(plans.schedule.d, [(0, 21), (21, 60)], strict=True):
        found = solve_ivp(
            lambda _, y: [-y[0], 0.1 * (5 - y[1]) - y[0] * y[1]], span, np.add(y, [dose, 0]), max_step=0.02
        )
        y, nadir = found.y[:, -1], min(nadir, found.y[1].min())
    [row] = plans.summary.to_dict("records")
    assert 0.5 < nadir < 0.55  # safe, and with nothing left unused
    assert (row["chance"], row["breach"], row["nadir N"]) == (0, 0, pytest.approx(nadir, 1e-3))
    assert "best safe one" in row["note"]


@pytest.mark.parametrize("risk", [0.01, 0.05, 0.3])
def test_a_plan_and_the_fixed_schedule_use_the_risk_and_no_more(peaked, risk):
    peaked["success"]["risk"] = risk
    planner = dosing.Planner(peaked)
    [row] = planner.plan(ONE).summary.to_dict("records")
    assert 0.4 * risk < chance_of_breach(row["drug"]) <= risk
    assert row["breach"] == pytest.approx(chance_of_breach(row["drug"]), abs=0.002)
    assert 0.7 * risk < chance_of_breach(planner.fixed.totals()[0, 0]) <= risk


def test_each_arm_reports_breaches_and_nadirs_apart_from_success(peaked):
    peaked["success"] |= {"tumour_below": 1e9, "always": ["peak < 6", "0.5*start(T) < 1e3*T"]}
    arm = dosing.trial(peaked, size=20_000, arms=["standard"], sensitivities=False).result["arms"]["standard"]
    assert arm["breach"] == pytest.approx(chance_of_breach(1), abs=0.01)
    assert (arm["reached"], arm["success"]) == (1, pytest.approx(1 - arm["breach"]))
    peak, nadir = arm["nadirs"]
    assert (peak["kind"], peak["breach"], nadir["kind"], nadir["breach"]) == (
        "peak",
        arm["breach"],
        "nadir",
        0,
    )
    assert [peak["median"], peak["worst"]] == pytest.approx(
        5 * np.exp(np.sqrt(np.log(1.09)) * np.array([0, 1.645])), 0.02
    )


def test_a_breach_that_cannot_be_avoided_is_put_off_without_causing_another(toxic):
    toxic["equations"] |= {"T": "(0.1 - 0.08*C/(C + 0.01))*T", "N": "-C"}
    toxic["course"], toxic["limits"] = {"treat_days": 60, "total_days": 60}, {"max_dose": 1}
    toxic["success"]["always"] = ["T < 2*start(T)", "N > 3.95"]
    plans = dosing.plan(toxic, ONE)
    [row] = plans.summary.to_dict("records")
    assert (row["breach"], row["d"]) == (1, 1)  # N falls by the total dose
    assert 14 < row["breach_day"] < np.log(2) / 0.02  # untreated it is day 7
    assert "puts the breach off" in row["note"]


def test_the_check_rarely_passes_what_is_over_the_risk_and_mostly_passes_its_aim():
    rng, check = np.random.default_rng(0), Check(0.05, 3)

    def passed(chance):
        return np.mean([check.passes(lambda _, count: rng.random(count) < chance) for _ in range(2000)])

    assert passed(0.05) < 0.01
    assert passed(check.aim) > 0.8


@pytest.mark.parametrize("seed", range(100, 106))
def test_no_proposal_for_a_random_toxic_model_is_over_its_risk_by_scipy(seed):
    feedback = ["rule", "markov", "controller"][seed % 3]
    found = BENCHMARK["examine"](seed, ["plan", "exact plan", "fixed", feedback], 2000, 0.03)
    assert len(found) == 4
    assert (found.p > 0.01).all(), found
    assert (found.dose > 0).all(), found
