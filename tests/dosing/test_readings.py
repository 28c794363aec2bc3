import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from oncourse import dosing
from oncourse.dosing.population import Posterior
from oncourse.errors import InputError


def spreads(content, readings, error=0.2):
    columns, _ = Posterior(dosing.load_model(content), readings, error).sample(1000)
    return {name: np.log(columns[name]).std() for name in readings}


def test_a_poor_metaboliser_gets_the_dose_of_one():
    model = {
        "parameters": {"PM": 0, "ke": "if(PM == 1, 0.5, 2)"},
        "states": {"T": 1e8, "C": 0},
        "equations": {"T": "0.02*T - 1.6*C*T", "C": "-ke*C"},
        "drugs": {"d": {"adds_to": "C", "standard_dose": 5}},
        "course": {"treat_days": 29, "total_days": 60},
        "objective": {"tumour": "T", "weights": {"tumour": 0}},
        "success": {"tumour_below": 1},
        "limits": {"max_dose": 3, "hours_between": 168},
    }
    least = (np.log(1e8) + 1.2) * np.array([0.5, 2]) / 8
    assert dosing.plan(model, pd.DataFrame({"PM": [1, 0]})).summary.d.tolist() == pytest.approx(
        np.ceil(10 * least) / 10
    )


@pytest.mark.parametrize(
    ("parameters", "more"),
    [
        (
            {"x": 2, "k": "if(x != 2, 1, 3)"},
            {"population": {"x": {"distribution": "uniform", "low": 1, "high": 3}}},
        ),
        ({"x": 0}, {"equations": {"T": "-x*T", "C": 0}}),
        ({"x": 70, "k": "(x/70)^0.75"}, {}),
        (
            {"x": 1},
            {"population": {"x": {"distribution": "categorical", "values": [1, 2], "shares": [0.5, 0.5]}}},
        ),
        ({"x": 1.8}, {"drugs": {"drug": {"adds_to": "C", "standard_dose": "5*x"}}}),
        ({"x": 1}, {"observation": {"errors": {"x": 0}}}),
        ({"Weight": 70}, {"population": {"Weight": {"distribution": "lognormal", "cv": 0.2}}}),
    ],
)
def test_codes_and_covariates_are_exact_and_other_readings_are_not(content, parameters, more):
    content["parameters"] |= parameters
    name = next(iter(parameters))
    assert spreads(content | more, {name: 2.0, "r": 0.05}) == pytest.approx({name: 0, "r": 0.2}, abs=0.002)


@pytest.mark.parametrize("usual", [0, 0.2, 0.4])
def test_each_quantity_has_its_own_error(content, usual):
    content["observation"]["errors"] = {"k": 0.05}
    assert spreads(content, {"k": 1.0, "r": 0.05}, usual) == pytest.approx(
        {"k": usual / 4, "r": usual}, 0.01, 1e-12
    )


@pytest.mark.parametrize("error", [0.02, 0.6])
def test_plans_and_chances_take_the_models_error(content, error):
    content["observation"]["error"], content["population"] = error, {}
    content["objective"]["weights"] = {"tumour": 0}
    schedule, patient = pd.DataFrame({"hour": [0, 96], "drug": [2, 2]}), {"T": 7900}  # cures if T < e^9
    expected = norm.cdf((9 - np.log(7900)) / error)
    assert dosing.chance_of_success(content, patient, schedule) == pytest.approx(expected, abs=0.003)
    planner, table = dosing.Planner(content), pd.DataFrame([patient])
    assert planner.plan(table).schedule.equals(planner.plan(table, error).schedule)
    assert not planner.plan(table).schedule.equals(planner.plan(table, 0.2).schedule)


def test_a_count_on_day_0_is_a_reading_of_the_level_that_it_starts_from():
    posterior = Posterior(dosing.load_model("myelosuppression"), {"ANC": 2.5}, 0)
    assert posterior.exact == {"circ0": 2.5}


def test_codes_keep_their_shares_in_a_fitted_population(content):
    content["parameters"]["PM"] = 0
    model = dosing.fit_population(content, pd.DataFrame({"PM": [0, 0, 0, 1]}))
    drawn = dosing.virtual_patients(model, 20_000).PM.value_counts(normalize=True)
    assert drawn.to_dict() == pytest.approx({0: 0.75, 1: 0.25}, abs=0.01)
    with pytest.raises(InputError, match="'PM', which is a code"):
        dosing.load_model({**model.spec.model_dump(), "observation": {"errors": {"PM": 0.1}}})
