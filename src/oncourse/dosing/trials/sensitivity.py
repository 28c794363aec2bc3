"""How a trial's findings move with the measurement error, the weights and each parameter."""

from dataclasses import replace
from typing import Any

import numpy as np

from oncourse.dosing.control.controller import Controller
from oncourse.dosing.model.loading import reweigh
from oncourse.dosing.planning.planner import Planner
from oncourse.dosing.population import TRIAL, stream
from oncourse.dosing.schedules import Schedules
from oncourse.dosing.summary import share
from oncourse.dosing.trials.arms import Arm, Enrolment, treat
from oncourse.parallel import Workers

ERRORS = (0.0, 0.1, 0.2, 0.4)
DOSE_PRICES = (0.25, 1.0, 2.0, 3.0)
CHANGE = 0.2
# Patients for each point: where each needs a new plan, and elsewhere.
REPLANNED, TREATED, PER_PARAMETER = 100, 1000, 200


def to_error(
    trial: Enrolment, arms: dict[str, Arm], planner: Planner | None, size: int, workers: Workers
) -> list[dict[str, Any]]:
    """Success when the readings are better or worse than the arms were made for."""
    rows = []
    for error in sorted({*ERRORS, trial.error}):
        actual = replace(trial, error=error)
        for name, arm in arms.items():
            count = min(_treated(arm, size), REPLANNED if name == "plan" else TREATED)
            if name == "plan" and planner and error != trial.error:
                arm = actual.plans(planner, trial.first(count), trial.error, workers, f"Error {error:.0%}")
            if name == "plan" or isinstance(arm, Controller):
                rows.append(
                    {"arm": name, "error": error, **share(actual.outcomes(arm, count, Workers()).cured)}
                )
    return rows


def to_weights(trial: Enrolment, arms: dict[str, Arm], size: int, workers: Workers) -> list[dict[str, Any]]:
    """Success against dose for `fixed` and `plan`, as the weight of every drug is multiplied."""
    model, rows = trial.model, []
    assert model.spec.objective is not None
    weights = model.by_drug(model.spec.objective.weights.dose)
    names = [name for name in ("fixed", "plan") if name in arms]
    for price in DOSE_PRICES if names else ():
        dearer = dict(zip(model.drugs, (price * weights).tolist(), strict=True))
        planner = Planner(reweigh(model, dose=dearer), trial.seed)
        for name in names:
            count = min(_treated(arms[name], size), REPLANNED if name == "plan" else TREATED)
            if name == "plan":
                arm = trial.plans(
                    planner, trial.first(count), trial.error, workers, f"Dose weights ×{price:g}"
                )
            else:
                arm = Schedules.from_grid(planner.hours, planner.fixed[None])
            outcomes = trial.outcomes(arm, count, Workers())
            dose = dict(zip(model.drugs, outcomes.dose.mean(axis=0).tolist(), strict=True))
            rows.append({"arm": name, "price": price, "dose": dose, **share(outcomes.cured)})
    return rows


def to_parameters(trial: Enrolment, arms: dict[str, Arm], size: int, workers: Workers) -> dict[str, Any]:
    """Success when one parameter is truly lower or higher in every patient than the arms were made for."""
    count = min(PER_PARAMETER, *(_treated(arm, size) for arm in arms.values()))
    names = [name for name in trial.model.parameters if trial.model.typical[name] != 0]
    changes = [(None, 1.0), *((name, 1 + sign * CHANGE) for name in names for sign in (-1, 1))]
    base, *moved = workers.map(
        _changed, (trial, arms, count), changes, "Varying each parameter", threads=True
    )
    rows = [
        {"parameter": name, "low": moved[2 * j], "high": moved[2 * j + 1]} for j, name in enumerate(names)
    ]
    return {"change": CHANGE, "patients": count, "base": base, "rows": rows}


def _treated(arm: Arm, size: int) -> int:
    """How many patients an arm can treat: schedules that were made one by one run out."""
    return len(arm.spans) if isinstance(arm, Schedules) and len(arm.spans) > 1 else size


def _changed(
    shared: tuple[Enrolment, dict[str, Arm], int], change: tuple[str | None, float]
) -> dict[str, float]:
    (trial, arms, count), (name, factor) = shared, change
    columns = trial.first(count)
    if name is not None:
        columns[name] = np.broadcast_to(factor * trial.model.day_zero(columns)[name], count)
    return {
        label: float(
            treat(trial.model, arm, columns, count, trial.error, stream(trial.seed, TRIAL, 3))[0].cured.mean()
        )
        for label, arm in arms.items()
    }
