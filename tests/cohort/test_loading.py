import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncourse.cohort import Schema, as_frame, load, load_with
from oncourse.cohort.summary import describe
from oncourse.errors import InputError


def column(cohort, name):
    return cohort.values[:, cohort.schema.index[name]]


def said(cohort):
    return " ".join(cohort.notes)


def test_a_clean_table_is_read_as_written(study, trial):
    cohort = load(study, trial)
    assert [stage.options for stage in cohort.schema.stages] == [("1", "2"), ("chemo", "none")]
    assert cohort.schema.stages[1].history == ("age", "stage", "smoker", "first", "marker", "wait")
    np.testing.assert_array_equal(cohort.action[:, 0], trial["first"] - 1)
    np.testing.assert_array_equal(cohort.reached[:, 1], trial.second.notna())
    np.testing.assert_array_equal(cohort.start[:, 1], trial.wait)
    np.testing.assert_array_equal(cohort.event, trial.status == "Dead")
    names = ["age", "stage", "first", "second", "marker"]
    pd.testing.assert_frame_equal(as_frame(cohort.schema, cohort.values, names), trial[names])


@pytest.mark.parametrize(
    ("cells", "name", "message"),
    [
        ({"months": -1}, "months", "negative"),
        ({"months": None}, "months", "blank.*exclude"),
        ({"months": ">12"}, "months", "neither a plain number"),
        ({"status": "unknown"}, "status", "blank"),
        ({"status": "Daed"}, "status", "neither the event nor plainly alive"),
        ({"status": "deceased"}, "status", "neither the event nor plainly alive"),
        ({"months": 3, "wait": 5, "second": "none", "status": "Dead"}, "wait", "after death"),
        ({"wait": None, "second": "none"}, "wait", "time is blank"),
        ({"months": 9, "wait": 5, "second": None}, "second", 'blank = "skip"'),
        ({"first": None}, "first", "first decision is blank"),
        ({"first": 3}, "first", "'3' was given to 1 patient, too few.*recode"),
        ({"age": "6O"}, "age", "not a plain number"),
        ({"age": np.inf}, "age", "infinite"),
        ({"age": "inf"}, "age", "not a plain number"),
        ({"stage": "T33"}, "stage", "Did you mean 'T3'"),
    ],
)
def test_a_bad_cell_is_refused_by_column_and_patient(study, trial, changed, cells, name, message):
    with pytest.raises(InputError, match=rf"column '{name}', patient 0008 \(row 8\): .*{message}"):
        load(study, changed(trial, 7, **cells))


def test_a_repeated_id_is_refused(study, trial, changed):
    with pytest.raises(InputError, match=r"patient 0003 \(row 8\): the id is repeated from row 3"):
        load(study, changed(trial, 7, patient="0003"))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda s: s["stage"][0].update(covariates=["agee"]), "no column 'agee'.*Did you mean 'age'"),
        (lambda s: s["stage"][0].update(covariate=[]), "Did you mean 'covariates'"),
        (lambda s: s["columns"].update(smokr={"label": "x"}), "Did you mean 'smoker'"),
        (lambda s: s["outcome"]["event"].update({"is": ["Died"]}), "'Died' never occurs"),
        (lambda s: s["outcome"]["event"].update({"is": ["Alive"]}), "cannot be the event"),
        (lambda s: s["outcome"].update(event="status"), "which value is the event"),
        (lambda s: s["outcome"].update(horizon=900), r"beyond the longest follow-up.*horizon = \d"),
        (lambda s: s["data"].update(keep={"stage": ["T9"]}), "'T9'.*never occurs"),
        (lambda s: s["data"].update(keep={"age": {"above": 200}}), "No patient"),
        (lambda s: s["stage"][0].update(covariates=["months"]), "give away the outcome"),
        (lambda s: s["stage"][0].update(covariates=["second"]), "not known until afterwards"),
        (lambda s: s["stage"][0].update(eligible={"marker": {"above": 1}}), "not known until afterwards"),
        (lambda s: s["stage"][0].update(eligible={"smoker": {"above": 1}}), "no order"),
        (lambda s: s["stage"][0].update(probabilities={"1": 0.5, "3": 0.5}), "'3', which nobody was given"),
        (lambda s: s["stage"][0].update(probabilities={"1": 0.5, "2": 0.6}), "add up to 1.1"),
        (lambda s: s["stage"][1].update(blank="nothing"), "no option"),
        (lambda s: s["stage"][1].update(decision="first"), "two roles"),
        (lambda s: s["data"].update(keep={"first": [1]}), "no options to compare"),
        (lambda s: s.update(stage=s["stage"] * 11), "22 stages, and the limit is 20"),
    ],
)
def test_a_mistake_in_the_study_is_named(study, trial, edit, message):
    edit(study)
    with pytest.raises(InputError, match=message):
        load(study, trial)


@pytest.mark.parametrize(
    ("alive", "dead", "name"), [(1, 2, "status"), (0, 1, "censor"), (1, 0, "censor"), (False, True, "x")]
)
def test_the_event_is_what_the_study_says_whatever_its_name_or_code(study, trial, alive, dead, name):
    died = trial.pop("status") == "Dead"
    study["outcome"]["event"] = {"column": name, "is": [dead]}
    np.testing.assert_array_equal(
        load(study, trial.assign(**{name: np.where(died, dead, alive)})).event, died
    )


def test_a_death_on_day_zero_is_ordinary(study, trial, changed):
    cohort = load(study, changed(trial, 0, months=0, status="Dead", wait=None, second=None))
    assert (cohort.time[0], cohort.event[0], *cohort.reached[0]) == (0, True, True, False)


def test_words_in_a_number_column_are_read_and_said(study, trial):
    trial["age"] = [">50", "unknown", "refused", "na", *trial.age[4:]]
    cohort = load(study, trial)
    np.testing.assert_array_equal(column(cohort, "age")[:5], [50, np.nan, np.nan, np.nan, trial.age[4]])
    assert all(f"{text!r} as" in said(cohort) for text in trial.age[:4])
    np.testing.assert_array_equal(load_with(cohort.schema, trial).values, cohort.values)


def test_codes_such_as_4a_are_levels_and_none_is_a_value(study, trial):
    trial["smoker"] = np.resize(["1", "2", "3", "4a", "None", "unknown"], len(trial))
    assert load(study, trial).schema.column("smoker").levels == ("1", "2", "3", "4a", "None", "unknown")


def test_declared_levels_may_differ_in_case_alone_or_look_like_a_blank(study, trial):
    levels = ["AA", "Aa", "aa", "NA"]
    study["columns"]["smoker"] = {"levels": levels}
    cohort = load(study, trial.assign(smoker=np.resize(levels, len(trial))))
    assert column(cohort, "smoker")[:4].tolist() == [0, 1, 2, 3]


def test_recode_takes_the_first_match_and_leaves_blanks_alone(study, trial):
    trial["stage"] = np.resize(["T4a", "t4B ", "T1", None, "TX"], len(trial))
    study["columns"]["stage"] = {"recode": {"T4*": "T4", "TX": "", "T*": "early", "*": "other"}}
    cohort = load(study, trial)
    assert as_frame(cohort.schema, cohort.values).stage[:5].fillna("").tolist() == [
        "T4",
        "T4",
        "early",
        "",
        "",
    ]


def test_a_column_can_be_made_from_another(study, trial):
    study["columns"]["advanced"] = {"from": "stage", "recode": {"T3": 1, "*": 0}}
    study["stage"][0]["covariates"].append("advanced")
    np.testing.assert_array_equal(column(load(study, trial), "advanced"), trial.stage == "T3")


def test_constant_and_duplicated_covariates_are_dropped_and_said(study, trial):
    trial = trial.assign(site="x", days=trial.age * 365.25, tobacco=trial.smoker.map({"no": "b", "yes": "a"}))
    study["stage"][0]["covariates"] += ["site", "days", "tobacco"]
    cohort = load(study, trial)
    assert cohort.schema.stages[0].history == ("age", "stage", "smoker")
    assert all(
        text in said(cohort) for text in ("'site' is the same", "duplicate of 'age'", "duplicate of 'smoker'")
    )


@pytest.mark.parametrize(
    "leak",
    [
        lambda t: t.stage.where(t.status == "Dead"),
        lambda t: t.stage.where(t.status == "Dead", "still with us"),
        lambda t: (t.status == "Alive").astype(int),
        lambda t: (t.months * 30.4).round(),
        lambda t: np.log(t.months),
        lambda t: (pd.Timestamp("2010-01-01") + pd.to_timedelta(t.months * 30, "D")).where(
            t.status == "Dead"
        ),
    ],
)
def test_a_covariate_that_gives_away_the_outcome_is_refused_under_any_name(study, trial, leak):
    study["stage"][0]["covariates"].append("x")
    with pytest.raises(InputError, match=r"column 'x'.* gives? away the outcome"):
        load(study, trial.assign(x=leak(trial)))


def test_a_strong_honest_predictor_is_no_leak(study, make_trial):
    trial = make_trial(3000)
    trial["x"] = trial.months + np.random.default_rng(1).normal(0, 0.1 * trial.months.std(), len(trial))
    study["stage"][0]["covariates"].append("x")
    assert "x" in load(study, trial).schema.stages[0].history
    study["outcome"] = {"reward": {"months": 1}}
    assert "x" in load(study, trial).schema.stages[0].history
    with pytest.raises(InputError, match="copy of the reward"):
        load(study, trial.assign(x=-trial.months))


def test_a_reward_counts_yes_as_one_and_keeps_blanks_missing(study, trial):
    trial["tube"] = np.resize(["Y", "no", "TRUE", None, "unknown"], len(trial))
    study["outcome"]["reward"] = {"tube": -0.5}
    np.testing.assert_array_equal(load(study, trial).reward[:5], [-0.5, 0, -0.5, np.nan, np.nan])


def test_dates_are_counted_from_the_start(study, trial):
    start = pd.Timestamp("2010-01-01") + pd.to_timedelta(np.arange(len(trial)), "D")
    days = (trial[["wait", "months"]] * 30).round()
    for name in days:
        trial[name] = (start + pd.to_timedelta(days[name], "D")).dt.strftime("%d/%m/%Y")
    study["outcome"] |= {"start": "began", "unit": "weeks"}
    cohort = load(study, trial.assign(began=start))
    np.testing.assert_allclose(cohort.time, days.months / 7)
    np.testing.assert_allclose(cohort.start[:, 1], days.wait / 7)


def test_patterns_and_blocks_stand_for_columns(study, trial):
    trial[["tex_1", "tex_2", "tex_3"]] = np.random.default_rng(0).normal(size=(len(trial), 3))
    study["pca"] = [{"name": "texture", "columns": ["tex_*"], "components": 2}]
    study["stage"][0]["covariates"] = ["a*", "texture"]
    schema = load(study, trial).schema
    assert (
        schema.stages[0].history == ("age", *schema.blocks[0].columns) == ("age", "tex_1", "tex_2", "tex_3")
    )


def test_what_is_saved_names_no_patient_and_no_path(study, trial, tmp_path):
    trial["mrn"] = "MRN" + trial.patient.str[::-1]
    trial.to_csv(tmp_path / "secret.csv", index=False)
    study["data"] |= {"path": tmp_path / "secret.csv", "exclude": {"patient": ["0107"], "mrn": ["MRN8010"]}}
    cohort = load(study)
    saved = cohort.schema.model_dump_json() + json.dumps(describe(cohort))
    assert len(cohort) == len(trial) - 2
    assert said(cohort).count("Left out: 1 patient,") == 2
    assert not any(text in saved for text in ("0107", "MRN8010", "secret"))
    assert Schema.model_validate_json(cohort.schema.model_dump_json()) == cohort.schema


def test_a_column_of_identifiers_is_no_covariate(study, trial):
    study["stage"][0]["covariates"].append("initials")
    with pytest.raises(InputError, match="identifies patients"):
        load(study, trial.assign(initials="x" + trial.patient))


def test_without_an_id_rows_keep_their_numbers(study, trial):
    study["data"] = {"keep": {"stage": {"at_least": "T2"}}, "exclude": {"age": {"below": 50}}}
    expected = np.flatnonzero((trial.stage != "T1") & (trial.age >= 50)) + 1
    np.testing.assert_array_equal(load(study, trial).ids, expected)


def test_another_cohort_is_read_under_the_saved_levels(study, trial, make_trial, changed):
    schema, other = load(study, trial).schema, make_trial(40, seed=1).assign(smoker="Y", first=2)
    cohort = load_with(schema, other)
    assert set(column(cohort, "smoker")) == set(cohort.action[:, 0]) == {1}
    with pytest.raises(InputError, match=r"patient 0004.*'pipe' was never seen in training"):
        load_with(schema, changed(other, 3, smoker="pipe"))


@given(seed=st.integers(0, 1000), scale=st.floats(0.01, 400))
def test_the_default_horizon_follows_the_unit_and_not_the_row_order(make_study, make_trial, seed, scale):
    study, trial = make_study(), make_trial(seed=seed)
    del study["outcome"]["horizon"]
    other = trial.assign(months=trial.months * scale, wait=trial.wait * scale).sample(
        frac=1, random_state=seed
    )
    horizon = load(study, trial).schema.horizon
    assert load(study, other).schema.horizon == pytest.approx(horizon * scale, rel=1e-12)
    assert (trial.months >= horizon).mean() >= 0.1


def test_median_follow_up_is_that_of_the_reverse_kaplan_meier_curve(study, trial):
    # Of 160, 100 die at once. The other 60 leave at 1, 2, ... 60, so half have left at 30.
    trial = trial.assign(months=np.r_[np.full(100, 0.5), 1:61], status=["Dead"] * 100 + ["Alive"] * 60)
    study["stage"].pop()
    assert describe(load(study, trial))["follow_up"]["median"] == 30


def test_a_start_that_holds_no_dates_is_not_ignored(study, trial):
    study["outcome"]["start"] = "entry"
    with pytest.raises(InputError, match="'entry' holds no dates"):
        load(study, trial.assign(entry=2))


def test_times_with_a_unit_are_converted(study, trial):
    cohort = load(study, trial.assign(months=pd.to_timedelta(trial.months * 30.4375, "D")))
    np.testing.assert_allclose(cohort.time, trial.months, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "stages", "things"), [(51, 1, "different values"), (20, 4, "treatment sequences")]
)
def test_too_many_options_or_sequences_are_refused(trial, options, stages, things):
    decisions = {f"a{k}": np.arange(len(trial)) % options for k in range(stages)}
    study = {"stage": [{"decision": name} for name in decisions], "outcome": {"reward": {"months": 1}}}
    with pytest.raises(InputError, match=f"{things}, and the limit is"):
        load(study, trial.assign(**decisions))
