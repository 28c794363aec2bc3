import numpy as np
import pandas as pd
import pytest

import oncourse
from oncourse.glm.design import Design
from oncourse.qlearning.base import Problem
from oncourse.qlearning.learners.tabular import Tabular


def fitted_q(learner, features, action, target, weight=None, at=None, options=2):
    weight = np.ones(len(target)) if weight is None else weight
    usual, none = np.full((len(target), options), 1 / options), np.zeros(len(target))
    facts = np.array([0]), 0, "a", usual, usual > 0, None, none, none > 0
    problem = Problem(Design(features, action, options), target[None], weight[None], *facts)
    return learner.predict(learner.fit(problem), features if at is None else at)[0]


def records(n=600, seed=0):
    rng = np.random.default_rng(seed)
    features = np.column_stack([rng.integers(0, 4, n), rng.integers(0, 2, n)]) * 1.0
    action = rng.integers(0, 2, n)
    return features, action, 5 + (features[:, 0] - 1.5) * action + features[:, 1] + rng.normal(size=n)


def test_more_draws_bring_q_to_each_cells_weighted_mean():
    features, action, target = records()
    weight = np.random.default_rng(1).poisson(1.0, 600) * 1.0
    cells = pd.DataFrame({"sum": weight * target, "weight": weight}).groupby([*features.T, action])
    means = cells["sum"].transform("sum") / cells["weight"].transform("sum")
    errors = []
    for draws in 500, 4000, 200_000:
        q = fitted_q(Tabular(draws=draws), features, action, target, weight)
        errors.append(np.abs(q[np.arange(600), action] - means).max())
    assert errors[0] > errors[1] > errors[2]
    assert errors[1] < 0.02
    assert errors[2] < 5e-4


def test_a_constant_rate_starts_from_zero_and_closes_its_share_of_the_gap():
    q = fitted_q(
        Tabular(rate=0.01, draws=100), np.zeros((9, 1)), np.zeros(9, int), np.full(9, 7.0), options=1
    )
    assert q[0, 0] == pytest.approx(7 * (1 - 0.99**100))


def test_row_order_labels_and_units_do_not_matter():
    features, action, target = records()
    order = np.random.default_rng(2).permutation(600)
    first = fitted_q(Tabular(), features, action, target)
    second = fitted_q(Tabular(), -features[order], 1 - action[order], 12 * target[order])
    np.testing.assert_allclose(second[:, ::-1] / 12, first[order])


def test_among_many_features_the_state_keeps_the_one_that_matters():
    rng = np.random.default_rng(3)
    features, action = rng.normal(size=(800, 40)), rng.integers(0, 2, 800)
    target = np.sign(features[:, 17]) * (2 * action - 1) + rng.normal(size=800)
    new = rng.normal(size=(500, 40))
    chosen = fitted_q(Tabular(bins=2), features, action, target, at=new).argmax(axis=1)
    assert np.mean(chosen == (new[:, 17] > 0)) > 0.9


def test_an_untried_option_is_not_chosen_and_an_unseen_state_gets_the_overall_means():
    features = np.repeat([[0.0, 0], [1, 0], [0, 1]], 40, axis=0)
    action, target = np.repeat([1, 0, 0], 40), np.repeat([-3.0, -1, -2], 40)
    q = fitted_q(Tabular(), features, action, target, at=np.array([[0.0, 0], [1, 1]]))
    assert q[0].argmax() == 1
    np.testing.assert_allclose(q[1], [-1.5, -3], atol=0.01)


@pytest.mark.parametrize("discount", [1.0, 0.5])
def test_two_stages_converge_to_dynamic_programming_on_the_same_table(discount):
    rng = np.random.default_rng(4)
    table = pd.DataFrame({name: rng.integers(0, 2, 2000) for name in ("s1", "a1", "a2")})
    table["s2"] = 1 * (rng.random(2000) < 0.3 + 0.4 * table["a1"])
    table["y"] = table.eval("2 + (3 * s2 - 1) * a2 - s1 * a1") + rng.normal(size=2000)
    stages = [{"decision": "a1", "covariates": ["s1"]}, {"decision": "a2", "covariates": ["s2"]}]
    cohort = oncourse.load({"stage": stages, "outcome": {"reward": {"y": 1}}}, table)
    policy = oncourse.learn(cohort, Tabular(draws=100_000, discount=discount), bootstrap=0)

    history = ["s1", "a1", "s2"]
    table["q2"] = table.groupby([*history, "a2"])["y"].transform("mean")
    table["best"] = discount * table.groupby(history)["q2"].transform("max")
    table["q1"] = table.groupby(["s1", "a1"])["best"].transform("mean")
    for stage in range(2):
        q = policy.q(cohort.values, stage)[0, np.arange(2000), cohort.action[:, stage]]
        np.testing.assert_allclose(q, table[f"q{stage + 1}"], atol=2e-3)
