"""Whole courses of a few patients, for drawing."""

from typing import Any

import numpy as np

from oncourse.dosing.model.model import Model
from oncourse.dosing.model.system import Columns
from oncourse.dosing.population import TRIAL, stream
from oncourse.dosing.schedules import Schedules
from oncourse.dosing.trials.arms import Arm, treat

POINTS = 120


def courses(
    model: Model, arms: dict[str, Arm], columns: Columns, labels: list[str], error: float, seed: int
) -> list[dict[str, Any]]:
    """For each labelled patient and each arm: the doses, the tumour's curve, and one further curve."""
    from oncourse.dosing.solver.batch import Batch

    goal, count, rows = model.spec.objective, len(labels), []
    assert goal is not None
    # More points early on, where the doses are.
    days = np.unique((model.total_days * np.linspace(0, 1, POINTS) ** 2).round(4).clip(0, model.total_days))
    shown = {"tumour": model.tumour}
    if goal.peaks or goal.harm:
        shown["second"] = model.watched[-len(goal.peaks)]
    for name, arm in arms.items():
        outcomes, schedules = treat(model, arm, columns, count, error, stream(seed, TRIAL, 4))
        batch = Batch(model, columns, count)
        states = batch.advance(schedules, days)
        values = model.at(batch.day_zero, days[:, None], states.transpose(2, 1, 0))
        curves = {key: np.broadcast_to(it(values), (len(days), count)) for key, it in shown.items()}
        for p, label in enumerate(labels):
            drawn = {key: [_brief(it) for it in curve[:, p]] for key, curve in curves.items()}
            course = {"patient": label, "arm": name, "cured": bool(outcomes.cured[p]), "days": days.tolist()}
            rows.append(course | drawn | {"doses": doses_of(model, schedules, p)})
    return rows


def doses_of(model: Model, schedules: Schedules, p: int) -> list[dict[str, Any]]:
    return [
        {"hour": float(schedules.hours[row]), "drug": drug, "dose": float(dose)}
        for row in range(*schedules.spans[p])
        for drug, dose in zip(model.drugs, schedules.doses[row], strict=True)
        if dose > 0
    ]


def _brief(value: float) -> float | None:
    return float(f"{value:.4g}") if np.isfinite(value) else None
