"""Training a controller: imitate `plan`, refine on the true loss, and score on patients it never saw."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oncourse.arrays import Floats
from oncourse.dosing.control.controller import PAPERS, Advisor, Controller, Design, default_inputs
from oncourse.dosing.control.evolution import Strategy, evolve, lagrangian
from oncourse.dosing.control.following import RulePolicy
from oncourse.dosing.control.imitation import Teacher, imitate, untrained
from oncourse.dosing.control.model_error import ModelError
from oncourse.dosing.control.network import Architecture
from oncourse.dosing.control.policy import Sight
from oncourse.dosing.control.rollout import closed_loop
from oncourse.dosing.control.securing import DECIDING, Panel, secured
from oncourse.dosing.control.tuning import tuned
from oncourse.dosing.inputs import Patients
from oncourse.dosing.model.loading import ModelSource, load_model
from oncourse.dosing.model.model import Model
from oncourse.dosing.model.system import Columns
from oncourse.dosing.outcomes import Outcomes, run_course
from oncourse.dosing.planning.planner import Planner
from oncourse.dosing.population import TRAINING, UNSEEN, VALIDATION, stream, usual_error
from oncourse.dosing.run import DosingRun
from oncourse.dosing.safety import check_for_all
from oncourse.dosing.schedules import Schedules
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
INFLUENCED = 16  # patients on whom each parameter's influence is judged
MODEL_ERROR = 0.2  # as far as a trial's report moves each parameter
# A condition binds if half as much again of the exact plans' doses breaks it in this share of patients.
OVERDOSE, BINDING = 1.5, 0.05
# Epochs are compared as if their doses were then scaled to the risk, at about this loss for each breach.
EXCESS_PRICE = 3.0


@dataclass
class Selection:
    """Keeps the best of the controllers that it is shown, by their loss on patients set aside for that."""

    patients: ModelError
    seed: int
    count: int
    best: Controller | None = None
    loss: float = np.inf
    curve: list[dict[str, Any]] = field(default_factory=list)

    def show(self, controller: Controller, phase: str) -> None:
        model = controller.model
        outcomes = _score(controller, self.patients, self.count, stream(self.seed, VALIDATION), rough=True)
        breach, aim = float(outcomes.breach.mean()), check_for_all(model).aim
        price = EXCESS_PRICE * (breach > aim)
        loss = float(lagrangian(model, outcomes, price).mean()) - price * aim
        point = {"epoch": len(self.curve), "phase": phase, "success": float(outcomes.success.mean())}
        self.curve.append(point | {"loss": loss, "breach": breach})
        if loss < self.loss:
            self.best, self.loss = controller, loss


def train(
    model: ModelSource,
    *,
    inputs: str | None = None,
    step_hours: int | None = None,
    uncertainty: float | None = None,
    model_error: float | None = None,
    search: bool = False,
    effort: float = 1,
    seed: int = 0,
    jobs: int = 1,
) -> DosingRun:
    """Train a controller on the model's population, with readings whose usual error is `uncertainty`.

    By default it reads [observation.clinic], or everything if the model has none, and is trained for influential
    parameters that are off by about `model_error`, 0.2. `inputs` may instead be "clinic", or one of the paper's
    networks, which trust the model: "personalised" (the time, the states and the parameters that differ between
    patients) or "semi-personalised" (no parameters). With `search`, the best of a few architectures is kept.
    The work is in proportion to `effort`.
    """
    model = load_model(model)
    model.require("Training", "drugs", "objective", "success", "limits", "population")
    if not 0 < effort <= 1000:
        raise InputError(f"effort is {effort:g}. Give a number above 0: the default is 1.")
    if model_error is None:
        model_error = 0 if inputs in PAPERS else MODEL_ERROR
    if not 0 <= model_error <= 0.5:
        raise InputError(f"The model's error is {model_error:g}. Give a share from 0 to 0.5, such as 0.2.")
    design, workers = Design.named(model, inputs, step_hours, usual_error(model, uncertainty)), Workers(jobs)
    teacher = plan_for_teaching(model, max(32, round(600 * effort)), seed, workers, model_error)
    candidates: list[dict[str, Any]] = []
    shapes = list(dict.fromkeys([*CANDIDATES, design.architecture])) if search else []
    for architecture in shapes:
        trial = fit_controller(_shaped(design, architecture), teacher, effort / 3, seed, workers)
        weights = len(trial.best.weights) if trial.best else 0
        candidates.append({"architecture": str(architecture), "weights": weights, "loss": trial.loss})
    if search:
        design = _shaped(design, shapes[int(np.argmin([each["loss"] for each in candidates]))])
    selection = fit_controller(design, teacher, effort, seed, workers)
    assert selection.best is not None
    controller = secured(selection.best, seed, binding=teacher.binding)
    controller = _beyond_the_rules(controller, teacher, effort, seed, workers)
    result = {
        "kind": "controller",
        **about(model, design.error),
        "seed": seed,
        "inputs": inputs or default_inputs(model),
        "reads": list(design.names),
        "step_hours": controller.design.step_hours,
        "every_hours": design.every_hours,
        "model_error": {"size": model_error, "parameters": list(teacher.patients.names)},
        "advisor": controller.design.advisor and controller.design.advisor.rule,
        "architecture": str(design.architecture),
        "search": candidates,
        "learning": selection.curve,
        "unseen": summarise(model, _score(controller, ModelError(model), SCORED, stream(seed, UNSEEN))),
    }
    return DosingRun(model, controller, result)


def plan_for_teaching(
    model: Model, count: int, seed: int, workers: Workers, model_error: float = 0
) -> Teacher:
    planner, patients = Planner(model, seed), ModelError(model)
    if model_error:
        some = patients.draw(INFLUENCED, stream(seed, TRAINING, 3))
        plans = planner.doses(Patients(np.arange(INFLUENCED), some), 0, Workers())
        patients = ModelError.of(model, model_error, some, Schedules.from_grid(planner.hours, plans))
    columns = patients.draw(count, stream(seed, TRAINING))
    doses = planner.doses(
        Patients(np.arange(count), columns), 0, workers, "Planning for the training patients"
    )
    return _teacher(patients, columns, planner.hours, doses)


def fit_controller(design: Design, teacher: Teacher, effort: float, seed: int, workers: Workers) -> Selection:
    rng, report = stream(seed, TRAINING, 1), progress.get()
    selection = Selection(teacher.patients, seed, int(np.clip(2000 * effort, 200, 4000)))

    def show(controller: Controller, phase: str) -> None:
        selection.show(controller, phase)
        report("Training", len(selection.curve), 1 + ROUNDS + CHECKPOINTS)

    controller = untrained(design, teacher, rng)
    if design.advisor:  # with a last layer of zeros, it begins by giving just what the rule gives
        fan_in, fan_out = design.architecture.shapes(controller.width, len(controller.model.drugs))[-1]
        controller.weights[-(fan_in + 1) * fan_out :] = 0
    show(controller, "untrained")
    if not design.advisor:
        imitate(controller, teacher, ROUNDS, round(1000 * effort), rng, lambda it: show(it, "imitation"))
    strategy = _strategy(controller, teacher, effort)

    def after_generation(done: int, controller: Controller) -> None:
        if done % (strategy.generations // CHECKPOINTS) == 0:
            show(controller, "evolution")

    evolve(selection.best or controller, teacher.patients, strategy, rng, workers, after_generation)
    return selection


def train_markov(
    planner: Planner, sight: Sight, error: float, workers: Workers, effort: float = 1
) -> Controller:
    """A memoryless policy: at each of the standard protocol's intervals, doses are linear in the readings.

    It starts from the fixed schedule's total, spread evenly, and sees neither the time nor the past.
    """
    model, seed, regimen, patients = (
        planner.model,
        planner.seed,
        planner.model.regimen,
        ModelError(planner.model),
    )
    usual = regimen.cycle_hours or regimen.usual_hours or min(168, model.treat_hours / 4)
    linear = Architecture(before=(), memory=0, after=())
    step = max(round(usual), regimen.hours_between)
    design = Design(**dict(sight), step_hours=step, error=error, clock=False, architecture=linear)
    rng, selection = stream(seed, TRAINING, 2), Selection(patients, seed, 500)
    doses = planner.grid.doses(planner.fixed_choices[None]).repeat(200, axis=0)
    fixed = _teacher(patients, patients.draw(200, rng), planner.hours, doses)
    controller = untrained(design, fixed, rng)
    occasions = regimen.due.sum(axis=0) if regimen.cycle_hours else len(controller.hours)
    even = doses[0].sum(axis=0) / occasions / controller.dose_unit
    weights = np.append(np.zeros(controller.width * len(even)), even).astype(np.float32)

    def after_generation(done: int, controller: Controller) -> None:
        if done % 10 == 0:
            selection.show(controller, "evolution")

    strategy = Strategy(10 * math.ceil(8 * effort), 32, 8, noise=0.08, rate=0.04, binding=fixed.binding)
    evolve(replace(controller, weights=weights), patients, strategy, rng, workers, after_generation)
    assert selection.best is not None
    return secured(selection.best, seed, binding=fixed.binding)


def _beyond_the_rules(
    controller: Controller, teacher: Teacher, effort: float, seed: int, workers: Workers
) -> Controller:
    """If a rule of the model does better on the same readings, a network that corrects that rule instead."""
    model, design = controller.model, controller.design
    names = [
        name for name, rule in model.rules.items() if design.history and set(rule.reads) <= set(design.names)
    ]
    if not names:
        return controller
    panel = Panel(model, design.error, seed, DECIDING)
    theirs, rule = panel.best([tuned(model, name, design.error, seed).policy for name in names])
    if panel.rank(controller)[0] <= theirs:
        return controller
    corrected = fit_controller(_advised(design, rule), teacher, effort, seed, workers).best
    assert corrected is not None
    obedient = replace(corrected, weights=np.zeros_like(corrected.weights))
    finalists = [secured(corrected, seed, binding=teacher.binding), secured(obedient, seed, binding=False)]
    return panel.best([controller, *finalists])[1]


def _advised(design: Design, rule: RulePolicy) -> Design:
    advisor = Advisor(rule=rule.name, thresholds=dict(rule.thresholds))
    return design.model_copy(update={"advisor": advisor, "step_hours": rule.step_hours, "factor": 1.0})


def _teacher(patients: ModelError, columns: Columns, hours: Floats, doses: Floats) -> Teacher:
    breach = run_course(
        patients.model, columns, Schedules.from_grid(hours, OVERDOSE * doses), rough=True
    ).breach
    return Teacher(patients, columns, hours, doses, binding=bool(breach.mean() > BINDING))


def _strategy(controller: Controller, teacher: Teacher, effort: float) -> Strategy:
    # A course of many steps is dear to run, so it gets fewer and smaller generations.
    share = effort * min(1, 56 / len(controller.hours))
    patients = int(np.clip(round(16 * share**0.5), 2, 16))
    generations = CHECKPOINTS * max(1, round(20 * share * 16 / patients))
    # Where a condition binds or doses are far apart, imitation leaves more to do and small changes do nothing.
    coarse = teacher.binding or controller.model.regimen.rungs(controller.model.regimen.largest).min() < 10
    if coarse:
        return Strategy(generations, patients=patients, noise=0.04, rate=0.006, binding=teacher.binding)
    return Strategy(generations, patients=patients)


def _shaped(design: Design, architecture: Architecture) -> Design:
    return design.model_copy(update={"architecture": architecture})


def _score(
    controller: Controller, patients: ModelError, count: int, rng: np.random.Generator, *, rough: bool = False
) -> Outcomes:
    columns, error = patients.draw(count, rng), controller.design.error
    return closed_loop(controller.model, controller, columns, count, error, rng, rough=rough).outcomes
