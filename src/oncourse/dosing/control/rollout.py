"""A controller and its patients in a closed loop, with noisy readings, rounded doses and the limits."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oncourse.arrays import Floats
from oncourse.dosing.control.controller import Controller, Mind
from oncourse.dosing.model.model import Model
from oncourse.dosing.model.system import Columns
from oncourse.dosing.outcomes import Outcomes, judge
from oncourse.dosing.planning.limits import Ledger
from oncourse.dosing.planning.planner import CHECKS, readings_of
from oncourse.dosing.population import TRIAL, Posterior, check_error, stream
from oncourse.dosing.schedules import Schedules

# Called at each decision with (step, readings, the doses wanted, the ledger). It returns the doses to want.
Overseer = Callable[[int, Floats, Floats, Ledger], Floats]


@dataclass(frozen=True)
class Rollout:
    doses: Floats  # (patient, step, drug)
    outcomes: Outcomes


def closed_loop(
    controller: Controller,
    columns: Columns,
    count: int,
    error: float,
    rng: np.random.Generator,
    *,
    model: Model | None = None,
    rough: bool = False,
    twins: int = 1,
    overseer: Overseer | None = None,
) -> Rollout:
    """Treat `count` patients. With `twins`, the patients come that many times over, with the same noise."""
    from oncourse.dosing.solver.batch import Batch

    model, design, hours = model or controller.model, controller.design, controller.hours
    batch = Batch(model, columns, count, rough=rough)
    mind, ledger = Mind(controller, count), Ledger(model, count)
    doses = np.zeros((count, len(hours), len(model.drugs)))
    # An infusion may still be running this many steps after it began.
    lasting = math.ceil(max(drug.infusion_hours for drug in model.spec.drugs.values()) / design.step_hours)
    readings, read_at = np.empty((len(design.names), count)), -1.0

    def read(values: Mapping[str, Floats], first: int, names: tuple[str, ...]) -> None:
        noise = rng.standard_normal((len(names), count // twins), np.float32)
        for i, factor in enumerate(np.tile(np.exp(error * noise), twins)):
            readings[first + i] = values[names[i]] * factor

    def advance(step: int, until: float) -> None:
        """From the batch's day, with the doses of all the steps before `step`."""
        first = max(0, int(round(24 * batch.day, 6) // design.step_hours) - lasting)
        batch.advance(Schedules.from_grid(hours[first:step], doses[:, first:step]), np.array([until / 24]))

    read(batch.day_zero, len(design.reads), design.once)
    for step, hour in enumerate(hours):
        if (due := hour // design.every_hours * design.every_hours) > read_at:
            advance(step, read_at := due)
            read(model.at(batch.day_zero, batch.day, batch.states.T), 0, design.reads)
        wanted = mind.wants(controller.features(hour, readings))
        if overseer:
            wanted = overseer(step, readings, wanted, ledger)
        doses[:, step] = ledger.permitted(hour, wanted)
        ledger.record(hour, doses[:, step])
    advance(len(hours), 24 * model.total_days)
    return Rollout(doses, judge(batch, ledger.total.round(6)))


def roll_out(
    controller: Controller, patient: Mapping[str, float], uncertainty: float = 0, seed: int = 0
) -> pd.DataFrame:
    """The schedule that a controller gives one patient with these true values, read with this error."""
    columns = {name: np.array([value]) for name, value in readings_of(controller.model, patient).items()}
    error = check_error(uncertainty, "The uncertainty")
    doses = closed_loop(controller, columns, 1, error, stream(seed, TRIAL)).doses
    return Schedules.from_grid(controller.hours, doses).table(controller.model, [1]).drop(columns="patient")


def chance_under_control(
    controller: Controller, patient: Mapping[str, float], uncertainty: float = 0.2, seed: int = 0
) -> float:
    """The chance that a controller cures a patient with these measurements, all of this error."""
    error = check_error(uncertainty, "The uncertainty")
    posterior = Posterior(controller.model, readings_of(controller.model, patient), error)
    columns, weights = posterior.sample(CHECKS, list(patient))
    return float(
        closed_loop(controller, columns, len(weights), error, stream(seed, TRIAL)).outcomes.cured.mean()
    )
