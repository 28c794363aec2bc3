import numpy as np
import pandas as pd
import pytest

from oncourse import dosing
from oncourse.dosing.outcomes import run_course
from oncourse.dosing.schedules import Schedules
from oncourse.errors import InputError

ONE = pd.DataFrame({"patient": ["a"]})


@pytest.mark.parametrize("parameters", ["working", "repaired"])
def test_daily_states_match_the_reference(shared, parameters):
    model, schedules = dosing.load_model("bcg-il2", parameters), pd.read_csv(shared / "bcg/schedules.csv")
    schedules = schedules.rename(columns={"bcg_b0": "bcg", "il2_i0": "il2"})
    reference = pd.read_csv(shared / f"bcg/reference_{parameters}.csv")
    for (_, name), days in reference.groupby(["severity", "schedule"]):
        schedule = schedules.loc[schedules.schedule == name, ["hour", "bcg", "il2"]]
        found = dosing.simulate(model, days[["T_u"]][:1], schedule)[list(model.states)].to_numpy()
        expected = days[list(model.states)].to_numpy()
        assert (np.abs(found - expected) <= 1e-4 * (np.abs(expected) + 1e-3)).all()


def test_the_standard_protocol_cures_about_69_percent(bcg):
    last = dosing.simulate(bcg, dosing.virtual_patients(bcg, 10_000), every=236).query("day == 236")
    assert 0.66 <= (last.T_i + last.T_u < 1).mean() <= 0.71


@pytest.mark.parametrize("parameters", ["printed", "repaired"])
def test_the_published_parameters_cure_nobody(parameters):
    model = dosing.load_model("bcg-il2", parameters)
    assert not run_course(model, {"T_u": np.array([2e6, 2e7])}, Schedules.standard(model, 2)).success.any()


def test_states_are_those_just_before_an_injection(toy):
    schedule = pd.DataFrame({"hour": [36, 0, 24, 24], "drug": [1, 1, 1.5, 0.5]})
    found = dosing.simulate(toy, ONE, schedule).set_index("day").C
    assert found[:3].tolist() == pytest.approx(
        [0, 5 * np.exp(-2), 5 * np.exp([-4, -2, -1]) @ [1, 2, 1]], 1e-5
    )


def test_a_dose_at_a_fractional_output_day_comes_after_it(toy):
    found = dosing.simulate(toy, ONE, pd.DataFrame({"hour": [7.2], "drug": [1]}), every=0.1)
    assert found.C[3:5].tolist() == pytest.approx([0, 5 * np.exp(-0.2)], 1e-5)


def test_a_day_and_an_hour_add_up(toy):
    found = dosing.simulate(toy, ONE, pd.DataFrame({"day": [0, 2], "hour": [12, 18], "drug": [1, 1]}))
    assert found.C[[1, 3]].tolist() == pytest.approx([5 / np.e, 5 * np.exp([-5, -0.5]).sum()], 1e-5)


def test_definitions_are_written_for_each_patient_and_day(content):
    content["definitions"] = {
        "left": "T/start(T)",
        "twice": "2*k",
        "late": "t > 10",
        "one": 1,
        "unasked": "C",
    }
    patients = pd.DataFrame({"T": [5, 7], "k": [0, 1]})
    found = dosing.simulate(content, patients, every=10, definitions=["left", "twice", "late", "one"])
    assert list(found)[2:] == ["T", "C", "left", "twice", "late", "one"]
    assert found.left[[0, 1, 2, 5]].tolist() == pytest.approx(np.exp([0, 0.5, 1, -9]), 1e-4)
    assert found[["twice", "late", "one"]].T.to_numpy().tolist() == [
        [0, 0, 0, 2, 2, 2],
        [0, 0, 1] * 2,
        [1] * 6,
    ]
    with pytest.raises(InputError, match="Did you mean 'left'"):
        dosing.simulate(content, patients, definitions=["lft"])


def test_remarks_are_passed_over_unless_the_model_has_that_name(content):
    content["parameters"]["note"], content["equations"]["T"] = 0, "note + C"
    patients = pd.DataFrame({"Note": [2], "Remarks": ["checked"], "Nurse's comments": [None]})
    schedule = pd.DataFrame({"hour": [0], "drug": [1], "notes": ["well"]})
    assert dosing.simulate(content, patients, schedule)["T"].iloc[-1] == pytest.approx(1e4 + 42.5)


def test_the_last_day_is_always_written(toy):
    assert dosing.simulate(toy, ONE, every=7).day.tolist() == [0, 7, 14, 20]
    assert dosing.simulate(toy, ONE, every=99).day.tolist() == [0, 20]


def test_infusions_overlap_and_end_on_time(content):
    content["drugs"]["drug"]["infusion_hours"] = 36
    found = dosing.simulate(content, ONE, pd.DataFrame({"hour": [0, 24], "drug": [1, 2]}), every=0.5)

    def level(t):
        return 5 / 1.5 / 2 * (1 - np.exp(-2 * t.clip(0, 1.5))) * np.exp(-2 * (t - 1.5).clip(0))

    assert found.C.tolist() == pytest.approx(
        (level(found.day) + 2 * level(found.day - 1)).tolist(), 1e-5, 1e-8
    )


def test_a_tumour_grows_back_from_far_below_one_cell(content):
    content["parameters"] = {"r": 2.0, "k": 20.0}
    content["course"]["total_days"] = 25
    found = dosing.simulate(content, ONE, pd.DataFrame({"hour": [0], "drug": [1]}), every=25)
    assert found["T"].iloc[-1] == pytest.approx(1e4, rel=2e-3)  # by way of 1e-16


def test_peaks_between_steps_are_found(content):
    content["states"]["E"], content["equations"]["E"] = 0, "C - E"
    content["objective"]["peaks"] = {"effect": "E"}
    model = dosing.load_model(content)
    outcomes = run_course(model, {}, Schedules.shared(np.zeros(1), np.ones((1, 1)), 1))
    assert outcomes.peaks[0, 0] == pytest.approx(5 / 4, rel=1e-3)


def test_a_patient_is_the_same_alone_in_a_batch_and_on_two_cores(bcg):
    patients = dosing.virtual_patients(bcg, 1200)
    together = dosing.simulate(bcg, patients, jobs=2)
    alone = dosing.simulate(bcg, patients[1150:1151])
    pd.testing.assert_frame_equal(
        alone, together[together.patient == 1151].reset_index(drop=True), check_exact=True
    )


def test_each_patient_gets_their_own_schedule(toy):
    patients = pd.DataFrame({"patient": ["007", "b", "c"], "k": [1, 0.5, 1]})
    schedule = pd.DataFrame({"patient": ["b", "007", "b"], "hour": [24, 0, 0], "drug": [1, 1, 2]})
    found = dosing.simulate(toy, patients, schedule, every=20)
    assert found["T"][1::2].tolist() == pytest.approx(1e4 * np.exp(1 - np.array([2.5, 3.75, 0])), rel=1e-3)
    assert "such as c" in found.attrs["notes"][0]


def test_names_that_differ_only_in_case_stay_apart(content):
    content["parameters"]["K"], content["equations"]["T"] = 1, "k - K"
    found = dosing.simulate(content, pd.DataFrame({"Patient ": [1], "K": [3], "c": [0]}))
    assert found["T"].iloc[-1] == pytest.approx(1e4 - 40)


@pytest.mark.parametrize(
    ("equation", "day"), [("k*T^2/1e4", "0.5"), ("T*exp(k*t)", "3.0"), ("-sqrt(T) - 1e4*k", "0.49")]
)
def test_a_solution_that_breaks_down_names_the_patient_and_the_day(content, equation, day):
    content["equations"]["T"] = equation
    patients = pd.DataFrame({"patient": ["fine", "P2"], "k": [0, 2]})
    with pytest.raises(InputError, match=rf"patient P2 blows up.* day ({day}|0.4999)"):
        dosing.simulate(content, patients)
    model = dosing.load_model(content)
    assert not run_course(model, {"k": np.array([2.0])}, Schedules.standard(model, 1)).success[0]


@pytest.mark.parametrize(
    ("patients", "schedule", "message"),
    [
        ({"weight": [70]}, None, "'weight' is no state or parameter"),
        ({"T": [np.nan]}, None, "patient a .* is blank"),
        ({"T": [-1]}, None, "patient a .* is negative"),
        ({"T": ["big"]}, None, "patient a .*not a plain number"),
        ({"patient": ["a", "a"]}, None, "repeats"),
        ({}, {"hour": [0], "drug": [-1]}, "negative dose"),
        ({}, {"hour": [0, 1, 2], "drug": ["", None, "#REF!"]}, "row 3: column 'drug' is an unknown dose"),
        ({}, {"hour": [192], "drug": [1]}, "hour 192 comes after the course"),
        ({}, {"hour": [-1], "drug": [1]}, "'hour' is negative"),
        ({}, {"hour": [0], "drugs": [1]}, "'drugs' is no drug.*Did you mean 'drug'"),
        ({}, {"day": [2], "hour": [48], "drug": [1]}, "'hour' is 24 or more"),
        ({}, {"day": [0.5], "hour": [12], "drug": [1]}, "'day' is no whole number"),
        ({}, {"drug": [1]}, "no column 'hour'"),
        ({}, {"patient": ["z"], "hour": [0], "drug": [1]}, "patient z .*not among the patients"),
    ],
)
def test_a_mistake_in_a_table_is_named(toy, patients, schedule, message):
    with pytest.raises(InputError, match=message):
        dosing.simulate(
            toy, pd.DataFrame({"patient": ["a"], **patients}), schedule and pd.DataFrame(schedule)
        )


@pytest.mark.parametrize("every", [0, -1, np.nan, 1e-9])
def test_a_senseless_interval_is_refused(toy, every):
    with pytest.raises(InputError, match="every"):
        dosing.simulate(toy, ONE, every=every)
