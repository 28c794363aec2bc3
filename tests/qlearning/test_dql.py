import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import oncourse
from oncourse.glm.design import Design
from oncourse.qlearning.base import Problem
from oncourse.qlearning.learners.dql import Dql
from oncourse.qlearning.registry import build
from oncourse.reproduce.paper_dql import PaperDql
from oncourse.synthetic.oropharynx import oropharynx


def problem(outcome, patients=600, features=12, options=2, members=8, seed=0):
    rng = np.random.default_rng(seed)
    x, action = rng.standard_normal((patients, features)), rng.integers(options, size=patients)
    weight = rng.poisson(1.0, (members, patients)).astype(float)
    weight[0] = 1
    target = np.tile(outcome(x, action, rng), (members, 1))
    usual, none = np.full((patients, options), 1 / options), np.zeros(patients)
    facts = usual, usual > 0, None, none, none > 0
    return Problem(Design(x, action, options), target, weight, np.arange(members), 1, "second", *facts)


def fresh(features=12):
    return np.random.default_rng(99).standard_normal((1000, features))


def noise(x, action, rng):
    return 1.0 * (rng.random(len(x)) < 0.85)


def crossed(x, action, rng):
    return x[:, 0] + (2 * action - 1) * np.tanh(2 * x[:, 1] * x[:, 2]) + 0.7 * rng.standard_normal(len(x))


def test_noise_is_not_memorised_as_it_is_by_the_papers_networks():
    task = problem(noise, patients=400, features=40, members=3)
    ours, papers = (
        learner.predict(learner.fit(task), task.design.features) for learner in (Dql(), PaperDql())
    )
    assert ours.mean(axis=0).std() < 0.05
    assert ours.mean() == pytest.approx(0.85, abs=0.04)
    given = papers[0, np.arange(400), task.design.action]
    assert np.corrcoef(given, task.target[0])[0, 1] > 0.95


@pytest.mark.parametrize(("layers", "least", "most"), [(0, 0.4, 0.6), (1, 0.85, 1), (8, 0.8, 1)])
def test_hidden_layers_find_an_effect_that_no_line_can(layers, least, most):
    learner, x = Dql(layers=layers), fresh()
    q = learner.predict(learner.fit(problem(crossed)), x).mean(axis=0)
    assert least < np.mean((q[:, 1] > q[:, 0]) == (x[:, 1] * x[:, 2] > 0)) < most


def test_a_linear_truth_with_four_options_is_learned():
    def outcome(x, action, rng):
        return x[np.arange(len(x)), action] + 2 * x[:, 5] + rng.standard_normal(len(x))

    x = fresh()
    q = Dql().predict(Dql().fit(problem(outcome, patients=1000, options=4)), x).mean(axis=0)
    assert x[np.arange(1000), q.argmax(axis=1)].mean() > 0.93 * x[:, :4].max(axis=1).mean()


def test_a_member_does_not_depend_on_its_chunk_nor_a_patient_on_the_batch():
    task, learner = problem(crossed), Dql()
    alone = replace(task, target=task.target[3:4], weight=task.weight[3:4], seeds=task.seeds[3:4])
    together = learner.predict(learner.fit(task), fresh())
    assert learner.predict(learner.fit(alone), fresh()[7:8])[0, 0] == pytest.approx(together[3, 7], abs=1e-9)


def test_members_trained_together_as_on_a_gpu_learn_the_same(monkeypatch):
    task, learner = problem(crossed, members=3), Dql(epochs=8)
    one_by_one = learner.predict(learner.fit(task), fresh())
    monkeypatch.setattr("jax.default_backend", lambda: "gpu")
    assert learner.predict(learner.fit(task), fresh()) == pytest.approx(one_by_one, abs=0.02)


@pytest.mark.parametrize("paper", [False, True])
def test_a_loss_that_turns_nan_is_an_error_that_names_the_stage(paper):
    with pytest.raises(oncourse.InputError, match=r"stage 2 \('second'\).*learning_rate"):
        (PaperDql if paper else Dql)(learning_rate=1e30).fit(
            problem(crossed, patients=400, features=40, members=3)
        )


@pytest.mark.parametrize(("patients", "features"), [(2, 3), (30, 0), (30, 1)])
def test_a_constant_outcome_is_predicted_from_hardly_any_data(patients, features):
    task = problem(lambda x, *_: np.full(len(x), 3.0), patients, features, members=1)
    assert Dql().predict(Dql().fit(task), fresh(features)) == pytest.approx(3.0)


def test_the_papers_settings_are_chosen_by_one_key_and_can_be_changed():
    learner = PaperDql(layers=3)
    assert (learner.future, learner.scaling, learner.epochs) == ("max", "range", 200)
    assert build(*learner.stored_as()) == learner
    fitted = PaperDql(layers=3, epochs=1).fit(problem(noise, patients=60, features=5, members=1))
    assert [fitted[f"w{k}"].shape[1:] for k in range(4)] == [(10, 200), (200, 80), (80, 80), (80, 1)]


def test_it_gains_over_usual_care_and_recommends_without_jax(tmp_path):
    table, study, truth = oropharynx(seed=3, effect="nonlinear")
    policy = oncourse.learn(oncourse.load(study, table), "dql", bootstrap=20)
    assert truth.value(policy, 3000).value > truth.value(None, 3000).value + 0.04
    policy.save(tmp_path / "policy")
    table[:5].to_csv(tmp_path / "new.csv", index=False)
    script = (
        "import sys, pathlib; from oncourse.qlearning.policy import Policy\n"
        "Policy.open(pathlib.Path('policy')).recommend('new.csv').to_csv('out.csv')\n"
        "assert not {'jax', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert pd.read_csv(tmp_path / "out.csv")["gain"].tolist() == pytest.approx(
        policy.recommend(table[:5])["gain"]
    )
