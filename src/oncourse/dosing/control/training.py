"""Training a controller: imitate `plan`, refine on the true loss, and score on patients it never saw."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oncourse.dosing.control.controller import Controller, Design
from oncourse.dosing.control.evolution import Strategy, evolve
from oncourse.dosing.control.imitation import Teacher, imitate, untrained
from oncourse.dosing.control.network import Architecture
from oncourse.dosing.control.rollout import closed_loop
from oncourse.dosing.inputs import Patients
from oncourse.dosing.model.loading import ModelSource, load_model
from oncourse.dosing.model.model import Model
from oncourse.dosing.outcomes import Outcomes
from oncourse.dosing.planning.planner import Planner
from oncourse.dosing.population import TRAINING, UNSEEN, VALIDATION, check_error, draw, stream
from oncourse.dosing.run import DosingRun
from oncourse.dosing.summary import about, summarise
from oncourse.errors import InputError
from oncourse.parallel import Workers, progress

CANDIDATES = (
    Architecture(),
    Architecture(before=(8,), memory=4, after=(4,)),
    Architecture(before=(16,), memory=16, after=(16, 8)),
    Architecture(before=(16,), memory=0, after=(16, 8)),
)
ROUNDS, CHECKPOINTS = 8, 8
SCORED = 2000


@dataclass
class Selection:
    """Keeps the best of the controllers that it is shown, by their loss on patients set aside for that."""

    seed: int
    count: int
    best: Controller | None = None
    loss: float = np.inf
    curve: list[dict[str, Any]] = field(default_factory=list)

    def show(self, controller: Controller, phase: str) -> None:
        outcomes = _score(controller, self.count, stream(self.seed, VALIDATION), rough=True)
        loss, success = float(outcomes.loss.mean()), float(outcomes.cured.mean())
        self.curve.append({"epoch": len(self.curve), "phase": phase, "success": success, "loss": loss})
        if loss < self.loss:
            self.best, self.loss = controller, loss


def train(
    model: ModelSource,
    *,
    inputs: str = "personalised",
    step_hours: int = 24,
    uncertainty: float | None = None,
    search: bool = False,
    effort: float = 1,
    seed: int = 0,
    jobs: int = 1,
) -> DosingRun:
    """Train a controller on the model's population, with readings that have an error of `uncertainty`.

    `inputs` is "personalised" (the time, the states and the parameters that differ between patients),
    "semi-personalised" (no parameters) or "clinic" (the model's [observation.clinic]). With `search`,
    the best of a few architectures is kept. The work is in proportion to `effort`.
    """
    model = load_model(model)
    model.require("Training", "drugs", "objective", "success", "limits", "population")
    if not 0 < effort <= 1000:
        raise InputError(f"effort is {effort:g}. Give a number above 0: the default is 1.")
    error = (
        model.spec.observation.error if uncertainty is None else check_error(uncertainty, "The uncertainty")
    )
    design, workers = Design.of(model, inputs, step_hours, error), Workers(jobs)
    teacher = plan_for_teaching(model, max(32, round(600 * effort)), seed, workers)
    candidates: list[dict[str, Any]] = []
    for architecture in CANDIDATES if search else ():
        trial = fit_controller(model, _shaped(design, architecture), teacher, effort / 3, seed, workers)
        weights = len(trial.best.weights) if trial.best else 0
        candidates.append({"architecture": str(architecture), "weights": weights, "loss": trial.loss})
    if search:
        design = _shaped(design, CANDIDATES[int(np.argmin([each["loss"] for each in candidates]))])
    selection = fit_controller(model, design, teacher, effort, seed, workers)
    assert selection.best is not None
    result = {
        "kind": "controller",
        **about(model),
        "seed": seed,
        "inputs": inputs,
        "reads": list(design.names),
        "step_hours": step_hours,
        "every_hours": design.every_hours,
        "uncertainty": error,
        "architecture": str(design.architecture),
        "search": candidates,
        "learning": selection.curve,
        "unseen": summarise(model, _score(selection.best, SCORED, stream(seed, UNSEEN))),
    }
    return DosingRun(model, selection.best, result)


def plan_for_teaching(model: Model, count: int, seed: int, workers: Workers) -> Teacher:
    planner, columns = Planner(model, seed), draw(model, count, stream(seed, TRAINING))
    doses = planner.doses(
        Patients(np.arange(count), columns), 0, workers, "Planning for the training patients"
    )
    return Teacher(columns, planner.hours, doses)


def fit_controller(
    model: Model, design: Design, teacher: Teacher, effort: float, seed: int, workers: Workers
) -> Selection:
    rng, report = stream(seed, TRAINING, 1), progress.get()
    selection = Selection(seed, int(np.clip(2000 * effort, 200, 4000)))
    # A course of many steps is dear to run, so it gets fewer and smaller generations.
    share = effort * min(1, 56 * design.step_hours / model.treat_hours)
    patients = int(np.clip(round(16 * share**0.5), 2, 16))
    strategy = Strategy(CHECKPOINTS * max(1, round(20 * share * 16 / patients)), patients=patients)

    def show(controller: Controller, phase: str) -> None:
        selection.show(controller, phase)
        report("Training", len(selection.curve), 1 + ROUNDS + CHECKPOINTS)

    def after_generation(done: int, controller: Controller) -> None:
        if done % (strategy.generations // CHECKPOINTS) == 0:
            show(controller, "evolution")

    controller = untrained(model, design, teacher, rng)
    show(controller, "untrained")
    imitate(controller, teacher, ROUNDS, round(1000 * effort), rng, lambda it: show(it, "imitation"))
    evolve(selection.best or controller, strategy, rng, workers, after_generation)
    return selection


def train_markov(planner: Planner, error: float, workers: Workers, effort: float = 1) -> Controller:
    """A memoryless policy: at each of the standard protocol's intervals, doses are linear in the readings.

    It starts from the fixed schedule's total, spread evenly, and sees neither the time nor the past.
    """
    model, seed = planner.model, planner.seed
    days = np.unique(model.spec.standard.days if model.spec.standard else [])
    usual = 24 * np.median(np.diff(days)) if len(days) > 1 else min(168, model.treat_hours / 4)
    design = Design.of(model, "semi-personalised", max(1, round(usual)), error)
    design = _shaped(design, Architecture(before=(), memory=0, after=())).model_copy(update={"clock": False})
    rng, selection = stream(seed, TRAINING, 2), Selection(seed, 500)
    fixed = Teacher(draw(model, 200, rng), planner.hours, planner.fixed[None].repeat(200, axis=0))
    controller = untrained(model, design, fixed, rng)
    even = fixed.doses[0].sum(axis=0) / len(controller.hours) / controller.dose_unit
    weights = np.append(np.zeros(design.width * len(even)), even).astype(np.float32)

    def after_generation(done: int, controller: Controller) -> None:
        if done % 10 == 0:
            selection.show(controller, "evolution")

    strategy = Strategy(generations=10 * math.ceil(8 * effort), pairs=32, patients=8, noise=0.08, rate=0.04)
    evolve(replace(controller, weights=weights), strategy, rng, workers, after_generation)
    assert selection.best is not None
    return selection.best


def _shaped(design: Design, architecture: Architecture) -> Design:
    return design.model_copy(update={"architecture": architecture})


def _score(controller: Controller, count: int, rng: np.random.Generator, *, rough: bool = False) -> Outcomes:
    columns = draw(controller.model, count, rng)
    return closed_loop(controller, columns, count, controller.design.error, rng, rough=rough).outcomes
