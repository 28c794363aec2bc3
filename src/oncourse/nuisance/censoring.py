"""The censoring survival G(t | history, option) within a stage: Cox models, checked against the counts."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from oncourse.arrays import Bools, Floats, Ints
from oncourse.glm.design import Design
from oncourse.glm.families import Hazard
from oncourse.glm.fitting import GLM, fit_glm, fit_terms
from oncourse.glm.strata import ALPHA, Misfit, Strata
from oncourse.glm.terms import Terms
from oncourse.nuisance.custom import PooledClassifier

LEAST_UNCENSORED = 0.05
"""No patient counts for more than 20 through censoring alone."""
FEWEST_TO_SPLIT = 40
SPLITS = 3
"""Follow-up is halved at most this often, where a stratum is censored earlier or later than the model says."""
SPLIT_ALPHA = 1e-3
"""Stricter than for a step, since a split halves the events behind every coefficient."""
LARGE_STEP = 0.02
"""From this jump on, tied censorings get the product-limit form and not the exponential one."""
MOST_CENSORED = 0.95


@dataclass(frozen=True)
class Period:
    """A stretch of follow-up over which the hazards of censoring are proportional."""

    fit: GLM
    times: Floats
    baseline: Floats
    """The cumulative hazard before `times[0]`, and from each of `times` on."""
    tied: Ints
    """The places among `times` at which many are censored at once."""

    def log_survival(self, features: Floats, action: Ints, start: Floats, until: Floats) -> Floats:
        patients = np.arange(len(action))
        risk = np.exp(np.clip(self.fit.predict(features)[patients, action] - self.fit.eta.mean(), -10, 10))
        first, last = np.searchsorted(self.times, start), np.searchsorted(self.times, until)
        total: Floats = -np.maximum(self.baseline[last] - self.baseline[first], 0) * risk
        for place in self.tied:
            jump = (self.baseline[place + 1] - self.baseline[place]) * risk
            total += ((first <= place) & (place < last)) * (jump + np.log1p(-np.minimum(jump, MOST_CENSORED)))
        return total


@dataclass(frozen=True)
class Censoring:
    periods: tuple[Period, ...]

    @classmethod
    def fit(cls, design: Design, strata: Strata, entry: Floats, leave: Floats, lost: Bools) -> Self:
        """At a tie, whoever leaves otherwise does so before the censored."""
        return cls(tuple(_periods(design, strata, Hazard(entry, leave, lost, strata.weight), SPLITS)))

    def survival(self, features: Floats, action: Ints, start: Floats, until: Floats) -> Floats:
        """The chance of not being censored from `start` to just before `until`, which is (..., patients)."""
        total = sum(period.log_survival(features, action, start, until) for period in self.periods)
        return np.asarray(np.maximum(np.exp(total), LEAST_UNCENSORED))


@dataclass(frozen=True)
class CustomCensoring:
    """The same from a user's classifier, which sees the features and the option."""

    classifier: PooledClassifier
    options: int

    @classmethod
    def fit(
        cls, estimator: Any, design: Design, entry: Floats, leave: Floats, lost: Bools, weight: Floats
    ) -> Self:
        features = np.hstack([design.features, design.given])
        return cls(PooledClassifier.of_times(estimator, features, entry, leave, lost, weight), design.options)

    def survival(self, features: Floats, action: Ints, start: Floats, until: Floats) -> Floats:
        features = np.hstack([features, np.eye(self.options)[action]])
        return np.maximum(self.classifier.survival(features, start, until), LEAST_UNCENSORED)


def _periods(design: Design, strata: Strata, hazard: Hazard, splits: int) -> Iterator[Period]:
    fit = fit_glm(design, hazard)
    for attempt in itertools.count():
        eta = np.clip(fit.eta - fit.eta.mean(), -10, 10)
        if hazard.empty or not (misfits := _misfits(design, strata, hazard.event, hazard.expected(eta))):
            break
        codes = np.vstack([np.ones(design.options), np.eye(design.options)])
        steps = strata.repairs(misfits, attempt, codes)
        effects = Terms(
            np.zeros((design.options, 6)), codes[1:], np.full(design.options, steps.ridge.min(initial=0.01))
        )
        added = steps + effects
        fit = fit_terms(
            design, hazard, fit.terms + replace(added, ridge=added.ridge / fit.information), fit.information
        )

    times = hazard.leave[hazard.event]
    if splits and len(times) >= FEWEST_TO_SPLIT and len(hazard.times) > 1:
        middle = float(max(np.median(times), hazard.times[1]))
        early = hazard.event & (hazard.leave < middle)
        if _misfits(design, strata, early, hazard.expected(eta, middle), SPLIT_ALPHA):
            for events in early, hazard.event & ~early:
                yield from _periods(
                    design, strata, Hazard(hazard.entry, hazard.leave, events, hazard.weight), splits - 1
                )
            return
    baseline = hazard.baseline(eta)
    several = np.unique(times, return_counts=True)[1] > 1
    yield Period(fit, hazard.times, baseline, np.flatnonzero(several & (np.diff(baseline) > LARGE_STEP)))


def _misfits(
    design: Design, strata: Strata, event: Bools, expected: Floats, alpha: float = ALPHA
) -> list[Misfit]:
    """Outcome 0 is every patient's censoring, and the others are that under each option."""
    within = np.column_stack([np.ones(len(event)), design.given])[
        :, : 1 + design.options * (design.options > 1)
    ]
    return strata.misfits(within * event[:, None], within * expected[:, None], alpha, trials=False)
