"""What every learner owes its users."""

import numpy as np
import pandas as pd
import pytest

import oncourse
from oncourse import parallel, storage
from oncourse.qlearning.registry import LEARNERS

REFITS = 4
RULE = {
    "name": "High x3 gets b once",
    "if_all": {"x3": {"above": 0.5}},
    "require_any": {"a1": ["b"], "a2": ["b"]},
}


@pytest.fixture(scope="module")
def trial():
    """Option b triples survival where x0 > 0 and cuts it elsewhere. No frail patient ever got it first."""
    rng, n = np.random.default_rng(0), 700
    table = pd.DataFrame(rng.normal(size=(n, 5)), columns=["x0", "x1", "x2", "x3", "z"]).assign(
        id=np.arange(n)
    )
    table["frail"] = np.where(rng.random(n) < 0.15, "yes", "no")
    first, second = (rng.random(n) < 0.5) & (table["frail"] == "no"), rng.random(n) < 0.5
    lengths = np.exp(1.5 + 0.3 * rng.normal(size=(2, n)) + [first * np.sign(table["x0"]), -0.7 * second])
    end = rng.exponential(60, n)
    reached = lengths[0] < end
    table["a1"] = np.where(first, "b", "a")
    table["a2"] = pd.Series(np.where(second, "b", "a")).where(reached)
    table["t2"], table["z"] = np.where(reached, lengths[0], np.nan), table["z"].where(reached)
    table["months"], table["dead"] = np.minimum(lengths.sum(axis=0), end), 1 * (lengths.sum(axis=0) <= end)
    study = {
        "data": {"id": "id"},
        "stage": [
            {"decision": "a1", "covariates": ["x0", "x1", "x2", "x3", "frail"]},
            {"decision": "a2", "time": "t2", "covariates": ["z"]},
        ],
        "outcome": {"time": "months", "event": {"column": "dead", "is": [1]}, "horizon": 16},
        "rule": [RULE],
    }
    return oncourse.load(study, data=table), table


@pytest.fixture(scope="module", params=LEARNERS)
def policy(request, trial):
    return oncourse.learn(trial[0], request.param, bootstrap=REFITS, seed=3)


@pytest.fixture(scope="module")
def newcomers(trial):
    return trial[1][["id", "x0", "x1", "x2", "x3", "frail"]].head(200)


def test_finds_a_plain_effect(policy, newcomers):
    clear = newcomers[(newcomers["x0"].abs() > 0.7) & (newcomers["frail"] == "no") & (newcomers["x3"] < 0.5)]
    assert (
        policy.recommend(clear)["recommended"].to_numpy() == np.where(clear["x0"] > 0, "b", "a")
    ).mean() > 0.85


def test_never_recommends_what_such_patients_were_never_given(policy, newcomers):
    answers = policy.recommend(newcomers.assign(frail="yes", x0=2.0))
    assert set(answers["recommended"]) == {"a"}
    assert answers["note"].str.contains("'b' was not considered").all()


def test_a_rule_forces_the_second_decision_when_the_first_was_declined(policy, newcomers):
    later = newcomers.head(40).assign(a1="a", t2=4.0, z=0.0)
    bound = policy.recommend(later.assign(x3=1.0))
    assert set(bound["recommended"]) == {"b"}
    assert bound["note"].str.contains(RULE["name"]).all()
    assert (policy.recommend(later.assign(x3=0.0))["recommended"] == "a").mean() > 0.8


def test_a_row_alone_gets_its_answer_in_the_batch(policy, newcomers):
    batch = policy.recommend(newcomers, reasons=True)
    for row in 0, 7, 199:
        alone = policy.recommend(newcomers.iloc[[row]], reasons=True)
        pd.testing.assert_frame_equal(alone, batch.iloc[[row]].reset_index(drop=True), rtol=1e-9)


def test_a_seed_fixes_the_result_on_any_number_of_cores(policy, trial, newcomers, monkeypatch):
    monkeypatch.setattr(parallel, "WORTH_PROCESSES_SECONDS", 0.0)
    monkeypatch.setattr(type(policy.learner), "chunk", 1)
    one, two, other = (
        oncourse.learn(trial[0], policy.learner, bootstrap=REFITS, seed=seed, jobs=jobs).recommend(newcomers)
        for seed, jobs in ((3, 1), (3, 2), (4, 1))
    )
    pd.testing.assert_frame_equal(one, two, check_exact=True)
    assert not one["gain_lower"].equals(other["gain_lower"])


def test_opens_as_it_was_saved_and_holds_no_patient_rows(policy, trial, newcomers, tmp_path):
    policy.save(tmp_path)
    opened = oncourse.Policy.open(tmp_path)
    pd.testing.assert_frame_equal(opened.recommend(newcomers), policy.recommend(newcomers), check_exact=True)
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".safetensors"}
    sizes = set((trial[0].action >= 0).sum(axis=0))
    for path in tmp_path.glob("*.safetensors"):
        assert not any(sizes & set(array.shape) for array in storage.read_arrays(path).values())


def test_without_refits_there_are_gains_and_no_intervals(policy, trial, newcomers):
    answers = oncourse.learn(trial[0], policy.learner, bootstrap=0).recommend(newcomers.assign(frail="no"))
    assert answers["gain"].notna().any()
    assert answers[["gain_lower", "gain_upper", "confidence"]].isna().all(axis=None)
