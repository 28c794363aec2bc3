"""The memoryless baseline of a trial."""

import math
from dataclasses import replace

import numpy as np

from oncourse.dosing.control.controller import Controller, Design
from oncourse.dosing.control.evolution import Strategy, evolve
from oncourse.dosing.control.fitting import Selection
from oncourse.dosing.control.imitation import untrained
from oncourse.dosing.control.model_error import ModelError
from oncourse.dosing.control.network import Architecture
from oncourse.dosing.control.policy import Sight
from oncourse.dosing.control.securing import secured
from oncourse.dosing.control.teaching import teacher_of
from oncourse.dosing.planning.planner import Planner
from oncourse.dosing.population import TRAINING, stream
from oncourse.parallel import Workers

# The noise on each weight must be enough to move a dose by a step now and then.
LEAST_NOISE, OF_A_STEP = 0.08, 0.2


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
    fixed = teacher_of(patients, patients.draw(200, rng), planner.hours, doses)
    controller = untrained(design, fixed, rng)
    least = regimen.at_rungs(np.ones(len(model.drugs)))  # less than half of this rounds to no dose
    occasions = regimen.due.sum(axis=0) if regimen.cycle_hours else len(controller.hours)
    even = (
        np.maximum(doses[0].sum(axis=0) / occasions, least / 2 * doses[0].any(axis=0)) / controller.dose_unit
    )
    weights = np.append(np.zeros(controller.width * len(even)), even).astype(np.float32)

    def after_generation(done: int, controller: Controller) -> None:
        if done % 10 == 0:
            selection.show(controller, "evolution")

    noise = max(LEAST_NOISE, OF_A_STEP * float((regimen.step / controller.dose_unit).max()))
    generations = 10 * math.ceil(8 * effort)
    strategy = Strategy(generations, pairs=32, patients=8, noise=noise, rate=noise / 2, binding=fixed.binding)
    evolve(replace(controller, weights=weights), patients, strategy, rng, workers, after_generation)
    assert selection.best is not None
    return secured(selection.best, seed, binding=fixed.binding)
