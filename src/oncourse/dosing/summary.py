"""The figures of one arm, as they stand in result.json."""

import math
from typing import Any

import numpy as np

from oncourse.arrays import Bools, Floats
from oncourse.dosing.model.model import Model
from oncourse.dosing.outcomes import Outcomes
from oncourse.dosing.simulation import failure

Z = 1.959964


def about(model: Model) -> dict[str, Any]:
    """What a report needs to know of the model."""
    tables = {"course", "objective", "success", "limits", "population", "observation"}
    settings = model.spec.model_dump(mode="json", include=tables, exclude_none=True)
    return {
        "model": model.name,
        "caveat": model.spec.caveat,
        "drugs": list(model.drugs),
        "settings": settings,
    }


def share(cured: Bools) -> dict[str, Any]:
    """The share cured, with Wilson's 95% interval."""
    n, p = len(cured), float(cured.mean())
    middle, half = p + Z**2 / (2 * n), Z * math.sqrt(p * (1 - p) / n + Z**2 / (4 * n**2))
    lower, upper = ((middle + sign * half) / (1 + Z**2 / n) for sign in (-1, 1))
    return {"success": p, "lower": max(0.0, min(p, lower)), "upper": min(1.0, max(p, upper)), "patients": n}


def gain(cured: Bools, baseline: Bools) -> dict[str, float]:
    """The difference in success on the same patients, with Bonett and Price's (2012) 95% interval."""
    n, baseline = len(cured), baseline[: len(cured)]
    won, lost = int((cured & ~baseline).sum()), int((baseline & ~cured).sum())
    a, b = (won + 1) / (n + 2), (lost + 1) / (n + 2)
    half = Z * math.sqrt((a + b - (a - b) ** 2) / (n + 2))
    return {"estimate": (won - lost) / n, "lower": max(-1, a - b - half), "upper": min(1, a - b + half)}


def summarise(model: Model, outcomes: Outcomes) -> dict[str, Any]:
    """Means are over the patients whose solves succeeded. The others count as not cured."""
    sound = np.isfinite(outcomes.objective)
    broke = np.flatnonzero(~sound)
    days = np.minimum(outcomes.failed[broke], model.total_days)
    if len(broke) > sound.sum():
        model.fail(failure(broke[0] + 1, days[0]))
    with np.errstate(all="ignore"):
        left = np.where(outcomes.tumour_start > 0, outcomes.tumour / outcomes.tumour_start, 0)

    def by_name(names: Any, figures: Floats) -> dict[str, float]:
        return dict(zip(names, figures.round(9).tolist(), strict=True))

    spreads = {
        "objective": outcomes.objective[sound],
        "tumour_left": left[sound],
        "harm": outcomes.harm[sound],
    }
    labels = model.spec.objective.peaks if model.spec.objective else {}
    return {
        **share(outcomes.cured),
        "dose": by_name(model.drugs, outcomes.dose.mean(axis=0)),
        "dose_sd": by_name(model.drugs, outcomes.dose.std(axis=0)),
        **{name: float(values.mean()) for name, values in spreads.items()},
        **{f"{name}_sd": float(values.std()) for name, values in spreads.items()},
        "peaks": by_name(labels, np.nan_to_num(outcomes.peaks[sound]).mean(axis=0)),
        "failed_solves": len(broke),
        "failures": [
            {"patient": int(p) + 1, "day": float(day)} for p, day in zip(broke[:20], days, strict=False)
        ],
    }
