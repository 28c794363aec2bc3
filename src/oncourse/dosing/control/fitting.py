"""One network, from random weights to its best epoch."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oncourse.dosing.control.controller import Controller, Design
from oncourse.dosing.control.evolution import Strategy, evolve
from oncourse.dosing.control.imitation import imitate, untrained
from oncourse.dosing.control.lagrangian import Lagrangian
from oncourse.dosing.control.model_error import ModelError
from oncourse.dosing.control.reinforcement import reinforce
from oncourse.dosing.control.rollout import closed_loop
from oncourse.dosing.control.teaching import Teacher
from oncourse.dosing.outcomes import Outcomes
from oncourse.dosing.population import TRAINING, VALIDATION, stream
from oncourse.dosing.safety import check_for_all
from oncourse.parallel import Workers, progress

ROUNDS, CHECKPOINTS = 8, 8
FEW_RUNGS = 10  # with fewer doses to choose from, a small change of the weights rarely changes one
UPDATES_A_GENERATION = 2  # a policy gradient treats half the patients of a generation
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
        outcomes = treated(controller, self.patients, self.count, stream(self.seed, VALIDATION), rough=True)
        breach, aim = float(outcomes.breach.mean()), check_for_all(model).aim
        price = EXCESS_PRICE * (breach > aim)
        loss = float(Lagrangian(model, price)(outcomes).mean()) - price * aim
        point = {"epoch": len(self.curve), "phase": phase, "success": float(outcomes.success.mean())}
        self.curve.append(point | {"loss": loss, "breach": breach})
        if loss < self.loss:
            self.best, self.loss = controller, loss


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
        controller = imitate(
            controller, teacher, ROUNDS, round(1000 * effort), rng, lambda it: show(it, "imitation")
        )
    regimen, strategy = controller.model.regimen, _strategy(controller, teacher, effort)
    few_choices = teacher.binding or regimen.rungs(regimen.largest).min() < FEW_RUNGS
    updates = strategy.generations * (UPDATES_A_GENERATION if few_choices else 1)

    def after(done: int, controller: Controller) -> None:
        if done % (updates // CHECKPOINTS) == 0:
            show(controller, "reinforcement" if few_choices else "evolution")

    if few_choices:
        count = strategy.pairs * strategy.patients
        reinforce(controller, teacher.patients, updates, count, rng, after)
    else:
        evolve(selection.best or controller, teacher.patients, strategy, rng, workers, after)
    return selection


def _strategy(controller: Controller, teacher: Teacher, effort: float) -> Strategy:
    # A course of many steps is dear to run, so it gets fewer and smaller generations.
    share = effort * min(1, 56 / len(controller.hours))
    patients = int(np.clip(round(16 * share**0.5), 2, 16))
    generations = CHECKPOINTS * max(1, round(20 * share * 16 / patients))
    return Strategy(generations, patients=patients, binding=teacher.binding)


def treated(
    controller: Controller, patients: ModelError, count: int, rng: np.random.Generator, *, rough: bool = False
) -> Outcomes:
    model, columns, error = controller.model, patients.draw(count, rng), controller.design.error
    return closed_loop(
        model, controller, columns, count, error, rng, rough=rough, margin=patients.margin
    ).outcomes
