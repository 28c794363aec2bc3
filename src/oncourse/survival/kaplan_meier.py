"""Kaplan-Meier estimates with case weights: of survival times, and of regression residuals."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from oncourse.arrays import Bools, Floats
from oncourse.compiled import kernel
from oncourse.survival.ordering import sort_by_key

# A censored residual is sorted as if larger by this share of the range. At a tie events then come first,
# also where rounding has split the tie.
TIE = 1e-10


@dataclass(frozen=True)
class Curve:
    """A survival curve, which is 1 before `times[0]` and `survival[j]` from `times[j]` on."""

    times: Floats
    survival: Floats
    at_risk: Floats

    def at(self, time: ArrayLike) -> Floats:
        """P(T > time)."""
        return np.append(1.0, self.survival)[np.searchsorted(self.times, time, side="right")]

    def restricted_mean(self, horizon: float) -> float:
        """The area under the curve from 0 to `horizon`."""
        edges = np.concatenate([[0.0], np.minimum(self.times, horizon), [horizon]])
        return float(np.diff(edges) @ np.append(1.0, self.survival))


def kaplan_meier(time: Floats, event: Bools, weight: Floats | None = None) -> Curve:
    """The product-limit curve at each distinct time. At a tie, events come before censorings."""
    weight = np.ones(len(time)) if weight is None else weight
    held = weight > 0
    times, index = np.unique(time[held], return_inverse=True)
    deaths = np.bincount(index, (weight * event)[held], len(times))
    at_risk = np.cumsum(np.bincount(index, weight[held], len(times))[::-1], dtype=float)[::-1]
    return Curve(times, np.cumprod(1 - deaths / at_risk), at_risk)


def censoring_curve(time: Floats, event: Bools, weight: Floats) -> Curve:
    """The reverse Kaplan-Meier curve, G. Events still come first at a tie, and are not at risk of censoring then."""
    return kaplan_meier(np.where(event, np.nextafter(time, -np.inf), time), ~event, weight)


@kernel
def residual_masses(residual: Floats, event: Bools, weight: Floats) -> tuple[Floats, Floats]:
    """The Kaplan-Meier law of the residuals: ascending values, and masses that sum to 1.

    Only events of positive weight get a mass, and the largest residual counts as one. With no
    positive weight both arrays are empty.
    """
    order = np.empty(len(residual), np.int32)
    size, at_risk, low, high = 0, 0.0, np.inf, -np.inf
    for i in range(len(residual)):
        if weight[i] > 0:
            order[size] = i
            size += 1
            at_risk += weight[i]
            low, high = min(low, residual[i]), max(high, residual[i])
    key = np.empty(size)
    for k in range(size):
        key[k] = residual[order[k]] + (0.0 if event[order[k]] else TIE * (high - low))
    sort_by_key(key, order[:size], size < 2)
    values, masses = np.empty(size), np.empty(size)
    count, survival = 0, 1.0
    for k in range(size):
        i = order[k]
        last = k == size - 1
        values[count] = residual[i]
        masses[count] = survival if last else survival * weight[i] / max(at_risk, weight[i])
        survival -= masses[count] * event[i]
        count += event[i] or last
        at_risk -= weight[i]
    return values[:count], masses[:count]
