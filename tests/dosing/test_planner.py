import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.stats import norm

from oncourse import dosing


@pytest.fixture(scope="module")
def planner(toy):
    return dosing.Planner(toy)


def test_with_exact_values_the_plan_is_the_known_optimum(planner):
    tumours, doses = np.array([1e2, 3e3, 1e6, 1e7]), np.arange(100) / 10
    left = tumours[:, None] * np.exp(1 - 2.5 * doses)
    loss = np.log1p(left) / np.log1p(tumours[:, None]) + doses / 40 + 2 * (left >= 1)
    plans = planner.plan(pd.DataFrame({"T": tumours}), 0)
    assert plans.summary.drug.tolist() == doses[loss.argmin(axis=1)].tolist()
    assert (plans.summary.chance == 1).all()


def test_more_error_calls_for_more_drug_and_the_chance_is_right(toy, planner):
    patient, totals = {"T": 1e4, "k": 1.0}, []
    for error in (0, 0.1, 0.2):
        plans = planner.plan(pd.DataFrame([patient]), error)
        totals.append(plans.summary.drug[0])
    assert totals[0] < totals[1] < totals[2]
    assert plans.summary.chance[0] > 0.97
    schedule = pd.DataFrame({"hour": [0, 96], "drug": [2, 2]})  # cures if T < e^9
    assert dosing.chance_of_success(toy, {"T": 7000}, schedule) == pytest.approx(
        norm.cdf((9 - np.log(7000)) / 0.2), abs=0.005
    )


def test_a_plan_depends_on_its_own_patient_alone(planner):
    patients = pd.DataFrame({"patient": ["a", "b", "c"], "T": [1e3, np.nan, 1e5], "Remarks": "seen"})
    together = planner.plan(patients).schedule
    assert planner.plan(patients[2:]).schedule.equals(
        together[together.patient == "c"].reset_index(drop=True)
    )
    assert together[together.patient == "b"].drug.sum() > 5.8  # unmeasured, so dosed for the largest tumours


def test_a_patient_beyond_cure_is_flagged_and_still_inside_the_limits(toy, planner):
    plans = planner.plan(pd.DataFrame({"T": [1e14]}))
    assert plans.summary.chance[0] == 0
    assert "far outside the population" in plans.summary.note[0]
    assert "may well fail" in plans.summary.note[0]
    assert dosing.broken_limits(toy, plans.schedule).empty


def test_a_plan_respects_a_condition_that_must_always_hold(content):
    content["success"]["always"] = ["C < 4"]
    plans = dosing.plan(content, pd.DataFrame({"T": [1e4]}), 0)
    assert plans.summary.chance[0] == 1
    assert plans.schedule.drug.max() <= 0.8


def test_a_cure_is_not_bought_by_breaking_such_a_condition(content):
    content["success"]["always"] = ["C < 1.9"]
    plans = dosing.plan(content, pd.DataFrame({"T": [1e4]}), 0)
    assert plans.summary.chance[0] == 0
    assert plans.schedule.drug.tolist() == [0.3] * 8


def test_bcg_plans_cure_with_less_drug_by_scipys_solver_too(bcg):
    truth, rng = dosing.virtual_patients(bcg, 40), np.random.default_rng(0)
    measured = truth[["T_u", "gamma"]] * np.exp(rng.normal(0, 0.2, (40, 2)))
    plans = dosing.plan(bcg, measured)
    last = dosing.simulate(bcg, truth, plans.schedule, every=236).query("day > 0")
    tumour = (last.T_i + last.T_u).to_numpy()
    assert (tumour < 1).mean() >= 0.95
    assert plans.summary.chance.mean() >= 0.97
    assert (plans.summary.bcg - truth.T_u / 2.8e6).mean() < 5.8 - 11 / 2.8 + 0.2
    assert plans.summary.il2.mean() < 2.2
    for p, schedule in plans.schedule[plans.schedule.patient <= 2].groupby("patient"):
        assert dosing.broken_limits(bcg, schedule).empty
        start = bcg.day_zero(truth.iloc[p - 1].to_dict())
        y, stops = np.array([start[name] for name in bcg.states]), [*schedule.hour[1:] / 24, 236]

        def change(t, y, start=start):
            values = bcg.at(start, t, y)
            return [equation(values) for equation in bcg.equations]

        for dose, stop in zip(schedule.itertuples(), stops, strict=True):
            y[[0, 6]] += [2.8e6 * dose.bcg, 4e6 * dose.il2]
            y = solve_ivp(change, (dose.hour / 24, stop), y, "LSODA", rtol=1e-8, atol=1e-9).y[:, -1]
        assert y[7] + y[8] == pytest.approx(tumour[p - 1], rel=1e-3, abs=1e-6)
