from dataclasses import replace

import numpy as np
import pytest

from oncourse import dosing
from oncourse.dosing.control import training
from oncourse.dosing.control.controller import Design
from oncourse.dosing.control.network import Architecture
from oncourse.dosing.control.rollout import closed_loop
from oncourse.dosing.population import stream
from oncourse.errors import InputError


def test_the_network_is_the_papers(bcg):
    designs = [Design.named(bcg, inputs, 24, 0.2) for inputs in ("semi-personalised", "personalised")]
    assert [design.width(2) for design in designs] == [11, 14]
    assert Architecture().shapes(14, 2) == [(14, 8), (16, 32), (8, 8), (8, 4), (4, 2)]


def test_numpy_and_jax_give_the_same_outputs():
    import jax.numpy as jnp

    rng, network = np.random.default_rng(0), Architecture()
    weights, x, outputs = network.initial(3, 2, rng), rng.normal(size=(3, 5)).astype(np.float32), []
    for xp in (np, jnp):
        state, layers = (xp.zeros((8, 5)),) * 2, network.layers(xp.asarray(weights), 3, 2)
        for _ in range(3):
            out, state = network.forward(layers, xp.asarray(x), state, xp)
        outputs.append(np.asarray(out))
    assert outputs[0] == pytest.approx(outputs[1], abs=1e-5)


def test_a_trained_controller_cures_with_little_more_than_the_least_drug(toy, trained):
    unseen, least = trained.result["unseen"], (np.log(1e4) + 1) / 2.5
    assert unseen["success"] > 0.98
    assert least < unseen["dose"]["drug"] < least + 1
    assert trained.result["learning"][0]["loss"] > 2 * trained.result["learning"][-1]["loss"]
    for tumour in (1e2, 1e6, 1e12):
        assert dosing.broken_limits(toy, dosing.roll_out(trained.controller, {"T": tumour}, 0.4)).empty
    assert dosing.chance_under_control(trained.controller, {"T": 1e5}) > 0.95


def test_the_search_keeps_the_architecture_with_the_least_loss(toy, monkeypatch):
    monkeypatch.setattr(training, "CANDIDATES", (Architecture(before=(), memory=0, after=()), Architecture()))
    run = dosing.train(toy, inputs="personalised", search=True, effort=0.02)
    assert [row["weights"] for row in run.result["search"]] == [4, 689]
    assert (
        str(run.controller.design.architecture)
        == min(run.result["search"], key=lambda it: it["loss"])["architecture"]
    )


def test_the_same_seed_trains_the_same_controller_on_two_cores(toy):
    one, two = (dosing.train(toy, inputs="clinic", effort=0.02, jobs=jobs).controller for jobs in (1, 2))
    assert one.design.names == ("T",)
    assert (one.weights == two.weights).all()


@pytest.mark.parametrize(("step", "every", "infusion"), [(24, 24, 60), (4, 24, 0), (24, 10, 5), (48, 24, 30)])
def test_a_closed_loop_ends_where_its_doses_lead(content, trained, step, every, infusion):
    content["drugs"]["drug"]["infusion_hours"] = infusion
    design = trained.controller.design.model_copy(update={"step_hours": step, "every_hours": every})
    controller = replace(trained.controller, model=dosing.load_model(content), design=design)
    tumours = np.array([1e3, 1e6])
    rollout = closed_loop(controller.model, controller, {"T": tumours}, 2, 0.2, stream(0, 0))
    assert rollout.schedules.doses.sum() > 4
    assert rollout.outcomes.tumour == pytest.approx(
        tumours * np.exp(1 - 2.5 * rollout.schedules.totals()[:, 0]), 1e-3
    )


@pytest.mark.parametrize(
    "setting", [{"inputs": "all"}, {"step_hours": 0}, {"effort": 0}, {"uncertainty": 20}]
)
def test_a_senseless_setting_is_refused(toy, setting):
    with pytest.raises(InputError):
        dosing.train(toy, **setting)


def test_the_default_controller_reads_what_a_clinic_can_or_else_everything(content, bcg):
    assert Design.named(bcg, None, None, 0.2).names == ("tumour", "gamma")
    del content["observation"]["clinic"]
    assert Design.named(dosing.load_model(content), None, None, 0.2).names == ("T", "C")


def test_the_default_controller_survives_a_parameter_that_is_off(content, trained):
    run = dosing.train(content, effort=0.15)
    assert run.result["model_error"]["parameters"][0] == "k"
    content["parameters"]["k"] = 0.8
    arms = [
        dosing.trial(content, it, arms=["controller"], sensitivities=False).result["arms"]
        for it in (run, trained)
    ]
    assert arms[0]["controller"]["success"] > 0.9 > arms[0]["standard"]["success"]
    assert (arms[0]["controller"]["beyond_clinic"], arms[1]["controller"]["beyond_clinic"]) == ([], ["C"])
