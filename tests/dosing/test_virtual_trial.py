import numpy as np
import pytest
from scipy.stats import binomtest

from oncourse import dosing
from oncourse.dosing.summary import gain, share
from oncourse.errors import InputError


@pytest.fixture(scope="module")
def run(toy, trained):
    return dosing.trial(toy, trained, size=2500, planned=20)


def test_arms_reach_what_the_model_implies(run):
    arms = run.result["arms"]
    assert list(arms) == ["standard", "fixed", "markov", "plan", "controller"]
    assert arms["standard"]["lower"] < (9 - np.log(1e2)) / np.log(1e4) < arms["standard"]["upper"]
    assert arms["fixed"]["dose"]["drug"] == 6  # ln(1e6) + 1 = 2.5 * 5.93
    assert [arms[name]["patients"] for name in ("fixed", "plan")] == [2500, 20]
    for name in ("markov", "plan", "controller"):
        assert arms[name]["success"] > 0.9
        assert arms[name]["gain"]["lower"] > 0
        assert arms[name]["objective"] < arms["standard"]["objective"]
    assert "not their method" in arms["markov"]["description"]


def test_sensitivities_move_the_right_way(run):
    found = run.result["sensitivity"]
    doses = [row["dose"]["drug"] for row in found["weights"] if row["arm"] == "plan"]
    assert doses == sorted(doses, reverse=True)
    assert doses[0] > doses[-1]
    [kill] = [row for row in found["parameters"]["rows"] if row["parameter"] == "k"]
    assert kill["low"]["plan"] < 0.8 < kill["high"]["plan"]
    assert {row["error"] for row in found["error"]} == {0, 0.1, 0.2, 0.4}


def test_a_saved_trial_opens_with_its_controller(run, tmp_path):
    run.save(tmp_path / "trial")
    opened = dosing.open_run(tmp_path / "trial")
    assert (opened.controller.weights == run.controller.weights).all()
    assert opened.result["arms"] == run.result["arms"]


def test_cores_and_a_cluster_give_the_result_of_one_process(toy, trained):
    from distributed import LocalCluster

    def result(**where):
        settings = {"size": 4100, "planned": 20, "arms": ["plan", "controller"], "sensitivities": False}
        return dosing.trial(toy, trained, **settings, **where).result

    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        assert result(cluster=cluster.scheduler_address) == result(jobs=1) == result(jobs=2)


def test_failed_solves_are_counted_and_never_cures(content):
    content["equations"]["T"] = "-5*T + 0*log(1e5 - T)"
    arm = dosing.trial(content, arms=["standard"], sensitivities=False).result["arms"]["standard"]
    assert arm["success"] == pytest.approx(0.75, abs=0.03)
    assert arm["failed_solves"] == round(2000 * (1 - arm["success"]))
    content["equations"]["T"] = "T^2"
    with pytest.raises(InputError, match="patient 1 blows up"):
        dosing.trial(content)


def test_a_controller_for_another_model_is_refused_or_flagged(content, trained):
    with pytest.raises(InputError, match="trained on toy"):
        dosing.trial("bcg-il2", trained)
    content["limits"]["total_dose"] = 2
    result = dosing.trial(content, trained, size=50, arms=["controller"], sensitivities=False).result
    assert "differs in: limits" in result["notes"][0]
    assert result["arms"]["controller"]["dose"]["drug"] <= 2


@pytest.mark.parametrize("cured", [0, 7, 20])
def test_the_interval_of_a_share_is_wilsons(cured):
    found = share(np.arange(20) < cured)
    assert (found["lower"], found["upper"]) == pytest.approx(
        binomtest(cured, 20).proportion_ci(method="wilson")
    )


def test_the_interval_of_a_gain_covers():
    luck = np.random.default_rng(0).random((1000, 60))
    gains = [gain(row > 0.05, row < 0.7) for row in luck]
    assert 0.93 < np.mean([it["lower"] < 0.25 < it["upper"] for it in gains]) < 0.98


def test_the_default_arms_say_what_they_read_and_a_clinic_can_read_it(run):
    reads = {name: arm["reads"] for name, arm in run.result["arms"].items()}
    assert reads == {"standard": [], "fixed": [], "markov": ["T"], "plan": ["T"], "controller": ["T", "C"]}
    assert "It reads T every 2 days" in run.result["arms"]["markov"]["description"]
    assert dosing.load_model("chemo").observing.baseline == ["T"]  # and not the patient's sensitivities
