"""How a trial's findings move with the measurement error, the weights and each parameter."""

from dataclasses import replace
from typing import Any

import numpy as np

from oncourse.dosing.control.model_error import adjustable, scaled
from oncourse.dosing.model.loading import reweigh
from oncourse.dosing.planning.planner import Planner
from oncourse.dosing.population import TRIAL, stream
from oncourse.dosing.schedules import Schedules
from oncourse.dosing.summary import score, worth
from oncourse.dosing.trials.arms import Arm, Enrolment, planned_arms, treat
from oncourse.parallel import Workers

ERRORS = (0.0, 0.1, 0.2, 0.4)
DOSE_PRICES = (0.25, 1.0, 2.0, 3.0)
CHANGE = 0.2
# Patients for each point: where each needs a new plan, and elsewhere.
REPLANNED, TREATED, PER_PARAMETER = 100, 1000, 200


def to_error(
    trial: Enrolment, arms: dict[str, Arm], planner: Planner | None, size: int, workers: Workers
) -> list[dict[str, Any]]:
    """Results when the readings are better or worse than the arms were made for."""
    actual, rows = [replace(trial, error=error) for error in sorted({*ERRORS, trial.error})], []
    for name, arm in arms.items():
        count, each = min(_treated(arm, size), REPLANNED if name == "plan" else TREATED), dict[float, Arm]()
        if name == "plan" and planner:
            others = [it for it in actual if it.error != trial.error]
            groups = [(planner, it.baseline(count)) for it in others]
            plans = planned_arms(groups, trial.error, workers, "Varying the error")
            each |= zip((it.error for it in others), plans, strict=True)
        for it in actual if name == "plan" or not isinstance(arm, Schedules) else ():
            outcomes = it.outcomes(each.get(it.error, arm), count, Workers())
            rows.append({"arm": name, "error": it.error, **score(trial.model, outcomes)})
    return rows


def to_weights(trial: Enrolment, arms: dict[str, Arm], size: int, workers: Workers) -> list[dict[str, Any]]:
    """Success against dose for `fixed` and `plan`, as the weight of every drug is multiplied."""
    model, rows = trial.model, []
    # Where the goal is no tumour, the weight of dose only settles ties.
    names = [name for name in ("fixed", "plan") if name in arms and model.goal.kind == "tumour"]
    prices = [it for it in DOSE_PRICES if it != 1 and names]
    planners = Workers(workers.jobs).map(_dearer, (trial, "fixed" in names), prices, threads=True)
    for name in names:
        count = min(_treated(arms[name], size), REPLANNED if name == "plan" else TREATED)
        if name == "plan":
            groups = [(it, trial.baseline(count)) for it in planners]
            made = planned_arms(groups, trial.error, workers, "Varying the weights")
        else:
            made = [it.fixed for it in planners]
        each: dict[float, Arm] = dict(zip(prices, made, strict=True))
        for price in DOSE_PRICES:
            outcomes = trial.outcomes(each.get(price, arms[name]), count, Workers())
            dose = dict(zip(model.drugs, outcomes.dose.mean(axis=0).tolist(), strict=True))
            rows.append({"arm": name, "price": price, "dose": dose, **score(model, outcomes)})
    return rows


def _dearer(shared: tuple[Enrolment, bool], price: float) -> Planner:
    (trial, with_fixed), model = shared, shared[0].model
    weights = dict(zip(model.drugs, (price * model.goal.dose_weights).tolist(), strict=True))
    planner = Planner(reweigh(model, dose=weights), trial.seed)
    if with_fixed:
        _ = planner.fixed  # it is kept, and is best worked out on this thread
    return planner


def to_parameters(trial: Enrolment, arms: dict[str, Arm], size: int, workers: Workers) -> dict[str, Any]:
    """Success when one parameter is truly lower or higher in every patient than the arms were made for."""
    count = min(PER_PARAMETER, *(_treated(arm, size) for arm in arms.values()))
    names = adjustable(trial.model)
    changes = [(None, 1.0), *((name, 1 + sign * CHANGE) for name in names for sign in (-1, 1))]
    (base, base_breach), *moved = workers.map(
        _changed, (trial, arms, count), changes, "Varying each parameter", threads=True
    )
    rows = [
        {"parameter": name, "low": low[0], "high": high[0], "breach": {"low": low[1], "high": high[1]}}
        for name, low, high in zip(names, moved[::2], moved[1::2], strict=True)
    ]
    return {"change": CHANGE, "patients": count, "base": base, "base_breach": base_breach, "rows": rows}


def _treated(arm: Arm, size: int) -> int:
    """How many patients an arm can treat: schedules that were made one by one run out."""
    return len(arm.spans) if isinstance(arm, Schedules) and len(arm.spans) > 1 else size


def _changed(
    shared: tuple[Enrolment, dict[str, Arm], int], change: tuple[str | None, float]
) -> tuple[dict[str, float], dict[str, float]]:
    """Each arm's mean result in the goal's terms, and its share of breaches."""
    (trial, arms, count), (name, factor) = shared, change
    model, columns, results, breaches = trial.model, trial.first(count), {}, {}
    if name is not None:
        columns = scaled(model, columns, name, np.full(count, factor))
    for label, arm in arms.items():
        outcomes, _ = treat(model, arm, columns, count, trial.error, stream(trial.seed, TRIAL, 3))
        results[label] = float(np.nan_to_num(worth(model, outcomes)).mean())
        breaches[label] = float(outcomes.breach.mean())
    return results, breaches
