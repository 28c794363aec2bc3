import copy
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import oncourse
from oncourse.twin.forecast import forecast

HOSTILE = "<script>alert(1)</script> $x$"


def cohort(**outcome):
    """Option B helps where the marker is positive. Too few were given C to value it."""
    rng = np.random.default_rng(0)
    marker, drug = rng.normal(size=400), rng.choice([HOSTILE, "B"], 400)
    drug[:3] = "C"
    life = np.exp(2.3 + 0.6 * np.sign(marker) * np.where(drug == "B", 1, -1) + 0.4 * rng.normal(size=400))
    end = rng.uniform(5, 60, 400)
    table = {"id": [f"MRN{k}" for k in range(400)], "marker": marker, "drug": drug, "score": np.log(life)}
    table |= {"months": np.minimum(life, end), "dead": 1 * (life <= end)}
    survival = {"time": "months", "unit": "months", "event": {"column": "dead", "is": [1]}, "horizon": 24}
    study = {
        "title": HOSTILE,
        "data": {"id": "id"},
        "overlap": {"min_patients": 2},
        "stage": [{"decision": "drug", "covariates": ["marker"]}],
        "outcome": outcome if "reward" in outcome else survival | outcome,
    }
    return oncourse.load(study, pd.DataFrame(table))


@pytest.fixture(scope="module")
def run():
    return oncourse.fit(cohort(), "bj", bootstrap=0)


def test_every_way_to_a_result_gives_a_typed_one(run, tmp_path):
    run.save(tmp_path / "run")
    for result in run.result, oncourse.open_run(tmp_path / "run").result, oncourse.value(run.cohort, "B"):
        assert isinstance(result, oncourse.Result)
        for name in "policy", "usual_care", "gain":
            assert getattr(result, name) == oncourse.Interval(**result["value"][name])
        assert (result.verdict, result.doubts, result.notes) == tuple(
            result[key] for key in ("verdict", "doubts", "notes")
        )


def test_a_result_is_still_the_dict_of_result_json(run):
    plain = json.loads(json.dumps(run.result))
    assert run.result == plain
    assert list(run.result) == list(plain)
    for twin in pickle.loads(pickle.dumps(run.result)), copy.deepcopy(run.result):
        assert twin == plain
        assert twin.gain == run.result.gain


def test_the_summary_holds_the_values_and_says_why_one_is_missing(run):
    table = run.summary()
    assert list(table.index[:3]) == ["policy", "usual_care", "gain"]
    assert table.loc["gain", "lower"] == run.result.gain.lower
    [fixed] = (each for each in run.result["fixed"] if each["sequence"] == ["B"])
    assert table.loc["drug: B", "estimate"] == fixed["estimate"]
    assert np.isnan(table.loc["drug: C", "estimate"])
    assert table.loc["drug: C", "reason"] in [
        each["reason"] for each in run.result["fixed"] if each["reason"]
    ]


def test_other_tables_come_on_request(run):
    first = run.result["subgroups"][0]
    assert run.summary("subgroups").loc[("marker", first["level"]), "upper"] == first["gain"]["upper"]
    assert run.summary("overlap").loc[("drug", "C"), "patients"] == 3
    assert run.summary("weights").loc["usual_care", "effective"] == pytest.approx(400)
    with pytest.raises(oncourse.InputError, match="Did you mean 'subgroups'"):
        run.summary("subgroup")


@pytest.mark.parametrize(
    ("outcome", "factor"), [({}, 1), ({"goal": "alive_at_horizon"}, 100), ({"reward": {"score": 1}}, 1)]
)
def test_a_result_prints_its_gain_in_a_few_lines(outcome, factor):
    result = oncourse.value(cohort(**outcome), lambda history: np.where(history["marker"] > 0, "B", HOSTILE))
    lines = str(result).splitlines()
    [gain] = (line.split() for line in lines if line.startswith("Gain"))
    assert float(gain[1]) == pytest.approx(factor * result.gain.estimate, rel=0.03)
    assert len(lines) < 15
    assert "Verdict: better" in str(result)


def test_the_plot_draws_the_values_or_the_curves(run):
    [axes] = run.plot().axes
    assert [label.get_text() for label in axes.get_yticklabels()][:2] == ["Policy", "Usual care"]
    policy = run.result.policy
    assert [policy.lower, policy.estimate, policy.upper] in [list(line.get_xdata()) for line in axes.lines]
    assert list(run.plot("survival").axes[0].lines[0].get_ydata()) == run.result["curves"]["policy"]


def test_a_reward_has_no_survival_curves():
    with pytest.raises(oncourse.InputError, match=r"no chart 'survival'\. Choose from 'values'"):
        oncourse.value(cohort(reward={"score": 1}), "B").plot("survival")


def test_doubts_are_printed(run):
    result = oncourse.value(run.cohort, "C")
    assert result.doubts[0] in str(result)


def test_a_notebook_shows_the_users_text_as_text(run):
    page = BeautifulSoup(run._repr_html_(), "html.parser")
    assert not page.find("script")
    assert page.p.text == HOSTILE
    assert f"drug: {HOSTILE}" in [cell.text for cell in page.select("tbody th")]


def test_nothing_prints_a_patient(run):
    ahead = forecast(run.twin, run.cohort.values[:3])
    for each in run, run.policy, run.cohort, run.twin, ahead:
        assert len(repr(each)) < 800
        assert "MRN" not in repr(each)
        assert "array" not in repr(each)


def test_dosing_and_the_learners_base_are_at_hand_and_load_only_when_asked_for():
    program = """
import sys, oncourse
assert "numpy" not in sys.modules
assert all(getattr(oncourse, name) for name in oncourse.__all__ if name != "BuckleyJames")
assert oncourse.dosing.load_model and oncourse.Learner.fit and oncourse.Problem.__dataclass_fields__
assert not {"jax", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
