"""How a course turned out: the objective, and whether it was a cure."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Self

import numpy as np

from oncourse.arrays import Bools, Floats
from oncourse.dosing.model.model import Model
from oncourse.dosing.model.system import Columns
from oncourse.dosing.schedules import Schedules

if TYPE_CHECKING:
    from oncourse.dosing.solver.batch import Batch

# While searching, a cure must clear its thresholds by more than the rough solver can be off.
TUMOUR_MARGIN, LIMIT_MARGIN = 0.9, 1e-3
BROKEN_LOSS = 10.0


@dataclass(frozen=True)
class Outcomes:
    """One entry for each patient. A failed solve has a day in `failed`, NaN figures and no cure."""

    cured: Bools
    objective: Floats
    loss: Floats  # what schedules minimise: the objective plus the price of failure
    tumour_start: Floats
    tumour: Floats
    harm: Floats
    peaks: Floats  # (patient, each of the objective's peaks)
    dose: Floats  # (patient, drug)
    failed: Floats

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, it.name) for part in parts]) for it in fields(cls)))


def run_course(
    model: Model, columns: Columns, schedules: Schedules, *, rough: bool = False, margin: float = 1
) -> Outcomes:
    from oncourse.dosing.solver.batch import Batch

    batch = Batch(model, columns, len(schedules.spans), rough=rough)
    batch.advance(schedules, np.array([model.total_days]))
    return judge(batch, schedules.totals(), margin)


def judge(batch: "Batch", dose: Floats, margin: float = 1) -> Outcomes:
    """The outcomes of a batch on its last day.

    objective = w_tumour ln(1 + T/θ) / ln(1 + T(0)/θ) + Σ w_drug dose / dose_scale + w_harm max(harm),
    where θ is the burden below which the tumour counts as gone.
    The loss charges a failure unless T < θ/margin.
    """
    model = batch.model
    goal, success = model.spec.objective, model.spec.success
    assert goal is not None and success is not None  # callers require both  # noqa: PT018
    start = np.broadcast_to(model.tumour(batch.day_zero), batch.count)
    tumour = np.broadcast_to(model.tumour(model.at(batch.day_zero, batch.day, batch.states.T)), batch.count)
    harm, breaches, peaks = np.split(batch.peaks, [1, 1 + len(success.always)], axis=1)
    harm, gone, weights = np.maximum(harm[:, 0], 0), success.tumour_below, goal.weights
    with np.errstate(invalid="ignore"):
        left = np.log1p(np.abs(tumour) / gone) / np.log1p(np.maximum(start / gone, 1))
    price = model.by_drug(weights.dose) / model.by_drug(goal.dose_scale)
    objective = weights.tumour * left + (dose * price).sum(axis=1) + weights.harm * harm
    # How far each condition was overstepped, as a share of the room that there was on day 0.
    over = np.full(batch.count, -np.inf)
    for j, breach in enumerate(model.watched[1 : 1 + len(success.always)]):
        room = np.abs(breach(batch.day_zero))
        over = np.maximum(
            over, breaches[:, j] / np.where(room > 0, room, 1) + LIMIT_MARGIN * batch.rough * (room > 0)
        )
    # A tumour far below zero is a fault of the equations, and no cure.
    share = np.abs(tumour) / (gone * (TUMOUR_MARGIN if batch.rough else 1))
    cured = (share < 1) & (over <= 0) & np.isinf(batch.failed)
    loss = objective + weights.failure * ~(cured & (share * margin < 1))
    # Overstepping is worse than leaving the tumour untreated, or a cure at any cost would be the best plan.
    loss += np.where(over > 0, weights.tumour * (2 + np.tanh(over)), 0)
    loss = np.where(np.isfinite(loss), loss, BROKEN_LOSS)
    return Outcomes(cured, objective, loss, start, tumour, harm, peaks, dose, batch.failed)
