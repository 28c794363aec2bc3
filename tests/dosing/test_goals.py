import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, ecdf

from oncourse import dosing
from oncourse.dosing.summary import time_to_event
from oncourse.errors import InputError
from oncourse.report.dosing import dosing_report

BENCHMARK = runpy.run_path(str(Path(__file__).resolve().parents[2] / "benchmarks/dosing_adaptive.py"))
ONE = pd.DataFrame({"patient": ["a"]})


def standard_arm(content, size=4000):
    result = dosing.trial(content, size=size, arms=["standard"], sensitivities=False).result
    return result["arms"]["standard"], dosing_report(result)


def test_a_response_is_measured_from_each_patients_own_baseline(content):
    content["success"] = {"tumour_below": "0.1*start(T)", "called": "response"}
    content["objective"]["weights"] = {"tumour": 0}
    plans = dosing.plan(content, pd.DataFrame({"T": [1e2, 1e6]}), 0)
    assert plans.summary.drug.tolist() == [1.4, 1.4]  # ln(10) + 1 = 2.5 * 1.32
    arm, page = standard_arm(content, 50)
    assert arm["success"] == 1
    assert "brings response in" in page
    assert "cure" not in page.lower().replace("secure", "")


def test_a_trial_of_a_time_gives_the_curve_and_the_median(content):
    content |= {"objective": {"time_until": "T > 2*start(T)"}, "success": None, "standard": None}
    content["population"] = {"r": {"distribution": "uniform", "low": 0.02, "high": 0.1}}
    arm, page = standard_arm(content)
    days = np.array(arm["time"]["days"][1:])
    assert arm["time"]["event_free"][1:] == pytest.approx((np.log(2) / days - 0.02) / 0.08, abs=0.03)
    assert arm["time"]["lower"] < np.log(2) / 0.06 < arm["time"]["upper"]
    assert arm["success"] == pytest.approx(arm["time"]["event_free"][-1])
    assert "Kaplan-Meier" in page
    assert "cure" not in page.lower().replace("secure", "")


def test_the_curve_is_scipys_kaplan_meier_and_its_median_covers():
    rng = np.random.default_rng(0)
    days = np.where((it := rng.exponential(size=150)) < 1.5, it, np.inf).round(3)
    found = time_to_event(days, 1.5)
    expected = ecdf(np.minimum(days, 9)).sf.evaluate(found["days"])
    assert found["event_free"] == pytest.approx(expected)
    ranks = time_to_event(np.arange(1.0, 151), 200)
    assert 0.94 < binom.cdf(ranks["upper"] - 1, 150, 0.5) - binom.cdf(ranks["lower"] - 1, 150, 0.5) < 0.97
    assert time_to_event(np.array([1, np.inf, np.inf]), 2)["median"] is None


def test_doses_after_the_event_are_not_counted(content):
    content |= {"objective": {"time_until": "t > 3"}, "success": None}
    assert standard_arm(content, 5)[0]["dose"] == {"drug": 2}


def test_plans_put_off_progression_as_long_as_each_patients_best_threshold_rule():
    (continuous, rule, plan), _ = (it.T for it in map(np.asarray, BENCHMARK["compare"](4, seed=5)))
    assert (plan >= 0.97 * rule).all()
    assert (rule > 1.1 * continuous).any()


@pytest.mark.parametrize(("measure", "per_dose"), [("auc", 2.5), ("mean", 2.5 / 20), ("peak", 5)])
def test_a_plan_meets_a_target_for_exposure(content, measure, per_dose):
    target = {"of": "C", "measure": measure, "low": 0.9 * 1.2 * per_dose, "high": 1.2 * per_dose / 0.9}
    content |= {"objective": {"target": target}, "success": None, "population": {}, "standard": None}
    [row] = dosing.plan(content, ONE).summary.to_dict("records")
    assert (row["chance"], row["drug"], row["exposure"]) == (1, 1.2, pytest.approx(1.2 * per_dose, 1e-3))


def test_a_plan_maximises_a_running_reward(content):
    content["drugs"] = {"drug": {"adds_to": "C", "unit": "mg", "levels": [1, 2, 3, 4], "lasts_days": 4}}
    content |= {
        "objective": {"reward": "-(C - 1 - floor(t/4))^2"},
        "success": None,
        "limits": None,
        "standard": None,
    }
    content["equations"]["C"], content["course"] = 0, {"treat_days": 16, "total_days": 20}
    plans = dosing.plan(content, ONE)
    assert plans.schedule[["hour", "drug"]].to_numpy().tolist() == [[0, 1], [96, 2], [192, 3], [288, 4]]
    assert plans.summary.reward[0] == pytest.approx(-25 * 4 / 20)
    arm, page = standard_arm(content, 5)
    assert arm["mean"]["estimate"] == pytest.approx(-55 * 4 / 20)
    assert "mean reward of −11.0" in page


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"objective": {}}, "give a goal"),
        ({"objective": {"time_until": "T"}}, "no inequality"),
        ({"objective": {"time_until": "T < 2*start(T)"}}, "already holds on day 0"),
        ({"objective": {"time_until": "T > 1e9", "reward": "C"}}, "a goal by itself"),
        (
            {"objective": {"reward": "c"}, "success": None},
            r"\[objective\] reward uses the unknown symbol 'c'",
        ),
        ({"objective": {"target": {"of": "C", "low": 2, "high": 1}}}, "low must be below high"),
        ({"success": {"tumour_below": "0.7*T"}}, r"Write start\(X\)"),
        ({"success": {"tumour_below": 1, "risk": 5}}, "success.risk"),
        ({"success": {"always": ["C < 9"]}}, r"needs \[success\] tumour_below"),
    ],
)
def test_a_goal_that_makes_no_sense_is_refused(content, change, message):
    with pytest.raises(InputError, match=message):
        dosing.plan(content | change, ONE)
