import numpy as np
import pandas as pd
import pytest

from oncourse import dosing
from oncourse.errors import InputError


def test_an_on_off_drug_holds_its_state_at_the_latest_dose(content):
    content["drugs"]["drug"] = {"adds_to": "C", "standard_dose": 1, "lasts_days": 2}
    content["definitions"] = {"burden": "2*T"}
    content["equations"] = {"T": "-C*start(burden)/100", "C": 0}
    schedule = pd.DataFrame({"day": [0, 2, 3, 7], "drug": [1, 1, 3, 2]})
    states = dosing.simulate(content, pd.DataFrame({"T": [100]}), schedule)
    on = np.array([1, 1, 1, 3, 3, 0, 0, 2, 2, *[0] * 11])
    assert states.C.tolist() == [0, *on]
    assert states["T"][1:].tolist() == pytest.approx(100 - 2 * on.cumsum())


@pytest.fixture
def protocol(content):
    """Four cycles of an infusion on days 1 and 8 with two weeks of tablets. Each state adds up its drug."""
    content["parameters"]["BSA"] = 2.0
    content["states"] |= {"Gut": 0}
    content["equations"] = {"T": "-T*(C + Gut/100)/1e4", "C": 0, "Gut": 0}
    content["drugs"] = {
        "iv": {
            "adds_to": "C",
            "unit": "mg/m²",
            "per_unit": "BSA",
            "levels": [55, 75, 100],
            "cycle_days": [1, 8],
        },
        "oral": {
            "adds_to": "Gut",
            "unit": "mg",
            "levels": [500, 1250],
            "cycle_days": "1-14",
            "times_a_day": 2,
        },
    }
    content["course"] = {"cycles": 4, "cycle_length": 21, "total_days": 100}
    content["standard"] = {"doses": {"iv": [100, 75, 75, 0], "oral": 500}}
    content["objective"] = {"tumour": "T"}
    del content["limits"]
    return content


def test_the_standard_protocol_is_written_and_given_in_units(protocol):
    schedule = dosing.standard_schedule(protocol)
    assert schedule.query("iv > 0")[["hour", "iv"]].to_numpy().tolist() == [
        [24 * day, dose] for day, dose in [(0, 100), (7, 100), (21, 75), (28, 75), (42, 75), (49, 75)]
    ]
    assert schedule.hour.tolist() == [504 * cycle + 12 * k for cycle in range(4) for k in range(28)]
    last = dosing.simulate(protocol, pd.DataFrame({"BSA": [1.5]}), schedule).iloc[-1]
    assert (last.C, last.Gut) == (1.5 * 500, 4 * 28 * 500)
    assert dosing.broken_limits(protocol, schedule).empty


@pytest.mark.parametrize("limits", [None, {"total_dose": {"iv": 260}}])
def test_a_plan_gives_levels_on_the_cycles_days_and_one_dose_a_cycle(protocol, limits):
    protocol["limits"] = limits
    plans = dosing.plan(protocol, pd.DataFrame({"T": [1e3]}), 0)
    schedule = plans.schedule
    assert plans.summary.chance[0] == 1
    assert set(schedule.iv) <= {0, 55, 75, 100}
    assert set(schedule.oral) <= {0, 500, 1250}
    assert set(schedule.hour[schedule.iv > 0] % 504) <= {0, 168}
    assert (schedule.hour % 504 < 14 * 24).all()
    assert (schedule.groupby(schedule.hour // 504).oral.nunique() == 1).all()
    assert not limits or schedule.iv.sum() <= 260


def test_a_dose_off_the_levels_or_the_cycles_days_is_listed(protocol):
    found = dosing.broken_limits(protocol, pd.DataFrame({"day": [0, 3, 21], "iv": [60, 75, 110]}))
    assert found.limit.tolist() == ["levels", "cycle_days", "max_dose", "levels"]
    assert "More than 100 mg/m² of iv" in found.message[2]


@pytest.mark.parametrize(
    ("table", "change", "message"),
    [
        ("standard", {"doses": {"iv": 80}}, "80 mg/m² of iv, which is no level. Give one of 55, 75, 100"),
        ("standard", {"doses": {"iv": [75, 75]}}, "has 4 cycles"),
        ("standard", {"days": [0]}, "takes days where"),
        ("course", {"cycles": 5}, "take 105 days, which does not fit total_days"),
        ("course", {"treat_days": 42}, "does not fit treat_days"),
        ("course", {"treat_days": 70}, "has a dose on day 76.5"),
        ("course", {"cycle_length": 10}, "does not fit a cycle of 10 days"),
        ("course", {"cycle_length": None}, "both cycles and cycle_length"),
        ("limits", {"hours_between": 24}, "12 hours apart"),
        ("limits", {"max_dose": {"iv": 75}}, "level above its max_dose"),
        ("drugs", {"iv": {"adds_to": "C", "unit": "mg", "cycle_days": "14-1"}}, "names no days"),
        ("drugs", {"iv": {"adds_to": "C", "unit": "mg", "standard_dose": 75}}, "give per_unit"),
        ("drugs", {"iv": {"adds_to": "T", "lasts_days": 30}}, "a state of its own"),
        ("quantities", {"bsa": {"unit": "m²"}}, "Did you mean 'BSA'"),
    ],
)
def test_a_regimen_that_cannot_be_given_is_refused(protocol, table, change, message):
    protocol[table] = protocol.get(table, {}) | change
    with pytest.raises(InputError, match=message):
        dosing.load_model(protocol)


def always_better(content, days, **limits):
    """More drug, sooner, is always better, so the best plan gives all that the limits allow."""
    content["equations"] = {"T": "-C*T/1e6", "C": 0}
    content["objective"] = {"tumour": "T", "weights": {"dose": 0, "tumour": 1e3}}
    content |= {"course": {"treat_days": days, "total_days": days}, "standard": None, "population": {}}
    return content | {"limits": {"max_dose": 1, "dose_step": 1} | limits}


@pytest.mark.parametrize(("days", "between"), [(3000, 720), (500, 24), (420, 36), (30, 1)])
def test_plans_keep_the_stated_spacing_however_long_the_course(content, days, between):
    hours = dosing.plan(
        always_better(content, days, hours_between=between), pd.DataFrame({"patient": [1]})
    ).schedule.hour
    assert hours[: len(hours) // 2].tolist() == list(range(0, between * (len(hours) // 2), between))
    assert len(hours) > 0.95 * 24 * days / between


def test_a_spacing_that_gives_too_many_choices_is_refused(content):
    with pytest.raises(InputError, match=r"7,300 separate choices.* cycles"):
        dosing.Planner(always_better(content, 7300))


def test_thirds_as_people_write_them_reach_the_largest_dose(content):
    model = always_better(content, 3, max_dose=1.3333, dose_step=0.33333)
    schedule = dosing.plan(model, pd.DataFrame({"patient": [1]})).schedule
    assert schedule.drug.tolist() == [1.3333] * 3
    assert dosing.broken_limits(model, schedule.assign(drug=[1.3333, 1, 0.6667])).empty


def test_daily_tablets_for_years_are_the_least_level_that_holds_the_tumour(content):
    content["equations"] = {"T": "(0.01 - C/1e4)*T", "C": "-2*C"}  # a daily dose above 200 shrinks it
    content["drugs"] = {
        "drug": {"adds_to": "C", "unit": "mg", "levels": [100, 220, 400], "cycle_days": "1-28"}
    }
    content["course"] = {"cycles": 39, "cycle_length": 28, "total_days": 1092}
    content |= {
        "objective": {"time_until": "T > 1.1*start(T)"},
        "success": None,
        "limits": None,
        "standard": None,
    }
    plans = dosing.plan(content | {"population": {}}, pd.DataFrame({"patient": [1]}))
    assert plans.summary.chance[0] == 1
    assert 199 * 1092 < plans.summary.drug[0] + 2e4 * np.log(1.1) < 221 * 1092 + 2e3
