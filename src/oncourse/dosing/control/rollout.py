"""A policy and its patients in a closed loop, with noisy readings, rounded doses and the limits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from oncourse.arrays import Floats
from oncourse.dosing.control.controller import Controller
from oncourse.dosing.control.policy import Policy
from oncourse.dosing.model.model import Model
from oncourse.dosing.model.system import Columns
from oncourse.dosing.outcomes import Outcomes
from oncourse.dosing.planning.limits import Ledger
from oncourse.dosing.planning.prospects import TRUTHS, Prospects, posterior_of, readings_of
from oncourse.dosing.population import TRIAL, Posterior, stream, usual_error
from oncourse.dosing.schedules import Schedules
from oncourse.dosing.stepping import Unfolding

# Called at each decision with (step, the mind, the doses wanted, the ledger). It returns the doses to want.
Overseer = Callable[[int, Any, Floats, Ledger], Floats]


@dataclass(frozen=True)
class Rollout:
    outcomes: Outcomes
    schedules: Schedules


def closed_loop(
    model: Model,
    policy: Policy,
    columns: Columns,
    count: int,
    error: float,
    rng: np.random.Generator,
    *,
    rough: bool = False,
    twins: int = 1,
    margin: float = 1,
    overseer: Overseer | None = None,
) -> Rollout:
    """Treat `count` patients. With `twins`, the patients come that many times over, with the same noise."""
    sight, decisions = policy.sight, policy.hours
    hours = model.regimen.hours if model.regimen.cycle_hours else decisions
    course = Unfolding(model, columns, count, hours, rough=rough)
    mind, ledger = policy.start(count), Ledger(model, count)
    errors, intervals = model.observing.errors(sight.names, error), sight.intervals
    rows, visit = np.searchsorted(hours, [*decisions, np.inf]).tolist(), 0

    for step, hour in enumerate(decisions.tolist()):
        if step and not policy.looks_back:
            visit = max(visit, int(hour // sight.every_hours) * sight.every_hours)
        while visit <= hour:
            values, readings = course.values_at(visit), np.full((len(errors), count), np.nan)
            for i in np.flatnonzero(visit % intervals == 0):
                noise = np.exp(errors[i] * rng.standard_normal(count // twins, np.float32))
                readings[i] = values[sight.names[i]] * np.tile(noise, twins)
            mind.see(readings)
            visit += sight.every_hours
        if course.over and not overseer:
            break
        wanted = mind.wants(hour, ledger)
        if overseer:
            wanted = overseer(step, mind, wanted, ledger)
        for row in range(rows[step], rows[step + 1]):
            course.doses[row] = ledger.permitted(hours[row], wanted)
            ledger.record(hours[row], course.doses[row])
    return Rollout(*course.finish(margin))


def course_under(
    model: Model, policy: Policy, patient: Mapping[str, float], error: float, seed: int
) -> pd.DataFrame:
    """The schedule that a policy gives one patient with these true values, read with this error."""
    columns = Posterior(model, patient, 0).exact
    own = {name: np.array([value]) for name, value in columns.items()}
    given = closed_loop(model, policy, own, 1, error, stream(seed, TRIAL)).schedules
    return given.table(model, [1]).drop(columns="patient")


def prospects_under(policy: Policy, posterior: Posterior, error: float, seed: int) -> Prospects:
    columns, weights = posterior.sample(TRUTHS, list(posterior.readings))
    rollout = closed_loop(posterior.model, policy, columns, len(weights), error, stream(seed, TRIAL))
    return Prospects(posterior, rollout.outcomes)


def roll_out(
    controller: Controller, patient: Mapping[str, float], uncertainty: float = 0, seed: int = 0
) -> pd.DataFrame:
    """The schedule that a controller gives one patient with these true values, read with this error."""
    model = controller.model
    return course_under(model, controller, readings_of(model, patient), usual_error(model, uncertainty), seed)


def chance_under_control(
    controller: Controller, patient: Mapping[str, float], uncertainty: float | None = None, seed: int = 0
) -> float:
    """The chance that a controller succeeds in a patient with these measurements, and later ones like them."""
    posterior = posterior_of(controller.model, patient, uncertainty)
    return prospects_under(controller, posterior, usual_error(controller.model, uncertainty), seed).chance
