"""Learners against cohorts whose best policy is known."""

import numpy as np
import pandas as pd
import pytest
from tuning_designs import DESIGNS

import oncourse

SURVIVAL = {"time": "t", "event": {"column": "dead", "is": [1]}}


def cohort_of(design, patients=None, seed=0):
    table, study = DESIGNS[design].sample(seed, patients)
    return oncourse.load(study, data=table)


@pytest.mark.parametrize("design", ["delayed", "response"])
def test_bj_finds_the_best_policy_as_the_cohort_grows(design):
    scenario = DESIGNS[design]
    small, large = (
        scenario.regret(oncourse.learn(cohort_of(design, n), "bj", bootstrap=0), 2000) for n in (400, 30_000)
    )
    possible = scenario.value("best", 2000) - scenario.value("usual", 2000)
    assert large < 0.05 * possible < small


@pytest.mark.parametrize("design", ["delayed", "response"])
@pytest.mark.parametrize("learner", ["bj", "auto"])
def test_first_stage_q_is_unbiased_under_censoring_in_every_stage(design, learner):
    scenario = DESIGNS[design]
    policy = oncourse.learn(cohort_of(design, 30_000), learner, bootstrap=0)
    table, true = scenario.first_decision(300, rollouts=300)
    q = policy.q(oncourse.cohort.read_queries(policy.schema, table).values, 0)[0]
    np.testing.assert_allclose(q.mean(axis=0), true.mean(axis=0), rtol=0.02)


@pytest.mark.parametrize(
    ("design", "learner"), [("t-steps", "auto"), ("t-curved", "auto"), ("t-curved", "bj-boost")]
)
def test_flexible_learners_halve_the_regret_of_a_linear_one(design, learner):
    regret = [
        [DESIGNS[design].regret(oncourse.learn(cohort, name, bootstrap=0), 2000) for name in (learner, "bj")]
        for cohort in (cohort_of(design, seed=seed) for seed in range(3))
    ]
    assert np.mean(regret, axis=0)[0] < 0.5 * np.mean(regret, axis=0)[1]


@pytest.mark.parametrize("learner", ["auto", "bj-penalised"])
def test_more_covariates_than_patients(learner):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 400))).add_prefix("x").assign(a=rng.integers(2, size=200))
    time, end = (
        np.exp(2 + (table["a"] - 0.5) * 1.5 * table["x7"] + 0.4 * rng.normal(size=200)),
        rng.exponential(40, 200),
    )
    table = table.assign(t=np.minimum(time, end), dead=1 * (time <= end))
    study = {"stage": [{"decision": "a", "covariates": ["x*"]}], "outcome": {**SURVIVAL, "horizon": 15}}
    policy = oncourse.learn(oncourse.load(study, data=table), learner, bootstrap=0)
    new = pd.DataFrame(rng.normal(size=(300, 400))).add_prefix("x")
    assert (policy.recommend(new)["recommended"] == np.where(new["x7"] > 0, "1", "0")).mean() > 0.85


def test_auto_is_not_misled_by_an_option_that_harms_early_and_helps_late():
    # On log time the risky option is far worse. Up to the horizon it gives 8.4 months against 6.
    rng, n = np.random.default_rng(0), 2000
    risky = rng.random(n) < 0.5
    time = np.where(risky, np.where(rng.random(n) < 0.3, 0.01, 14), 6) * np.exp(0.1 * rng.normal(size=n))
    table = pd.DataFrame(
        {"x": rng.normal(size=n), "a": np.where(risky, "risky", "safe"), "t": time, "dead": 1}
    )
    study = {"stage": [{"decision": "a", "covariates": ["x"]}], "outcome": {**SURVIVAL, "horizon": 12}}
    answers = oncourse.learn(oncourse.load(study, data=table), bootstrap=0).recommend(table[["x"]])
    assert set(answers["recommended"]) == {"risky"}
    assert answers["gain"].mean() == pytest.approx(2.4, abs=0.5)


def test_tree_states_the_true_rule_and_what_it_gives_up():
    rng, n = np.random.default_rng(0), 1500
    table = pd.DataFrame(
        {"age": rng.integers(40, 80, n), "site": rng.choice(["larynx", "tongue"], n, p=[0.6, 0.4])}
    )
    table["noise"], table["a"] = rng.normal(size=n), rng.choice(["chemo", "none"], n)
    helped = (table["age"] < 60) & (table["site"] == "larynx")
    table["y"] = (table["a"] == "chemo") * (2 * helped - 1.0) + 0.5 * rng.normal(size=n)
    study = {
        "stage": [{"decision": "a", "covariates": ["age", "site", "noise"]}],
        "outcome": {"reward": {"y": 1}},
    }
    result = oncourse.fit(oncourse.load(study, data=table), "tree", bootstrap=0).result
    [sentence] = [line for line in result["models"][0]["sentences"] if line.endswith("give chemo.")]
    assert "age is at most 59.5" in sentence
    assert "site is not tongue" in sentence
    assert abs(result["given_up"]["estimate"]) < 0.05


def test_reasons_name_the_column_that_decides():
    rng, n = np.random.default_rng(0), 600
    table = pd.DataFrame(rng.normal(size=(n, 3)), columns=["Tumour size", "age", "other"]).assign(
        a=rng.integers(2, size=n)
    )
    table["y"] = 3 * table["age"] + table["a"] * table["Tumour size"] + 0.3 * rng.normal(size=n)
    study = {"stage": [{"decision": "a", "covariates": list(table)[:3]}], "outcome": {"reward": {"y": 1}}}
    run = oncourse.fit(oncourse.load(study, data=table), bootstrap=0)
    top = run.result["models"][0]["drivers"][0]
    assert (top["column"], top["effect"]) == ("Tumour size", pytest.approx(0.8, abs=0.1))
    new = pd.DataFrame({"Tumour size": [2.0], "age": 2.0, "other": 30.0})
    [answer] = run.policy.recommend(new, reasons=True).to_dict("records")
    assert answer["reasons"].startswith(("Tumour size (+2", "Tumour size (+1.9"))
    assert "Unlike the cohort in 'other'" in answer["note"]
