"""The models of one stage that are no part of Q: who got which option, who was censored, and how stages end.

Each is fitted when first asked for, and then serves the learner, its bootstrap and the evaluation.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from oncourse.arrays import Bools, Floats, Ints
from oncourse.cohort.features import Encoder, commonest_first
from oncourse.cohort.formula import parse_formula
from oncourse.errors import InputError
from oncourse.glm.design import Design
from oncourse.glm.pilot import Pilot, fit_pilot, fit_terms
from oncourse.glm.scales import Hazard, Location, Logit, Scale, sigmoid
from oncourse.glm.terms import Terms, linear_terms
from oncourse.nuisance.propensity import Practice
from oncourse.nuisance.segment import PRELUDE, Segment

# No patient counts for more than 20 through censoring alone.
LEAST_FOLLOWED = 0.05


@dataclass(frozen=True)
class View:
    """A stage's histories as one model sees them."""

    encoder: Encoder
    design: Design
    by_formula: bool

    def fit(self, design: Design, scale: Scale) -> Pilot:
        """A formula is fitted as written. Without one, the data choose the terms."""
        if self.by_formula and not scale.empty:
            return fit_terms(design, scale, linear_terms(design.tailoring, design.options))
        return fit_pilot(design, scale)


class Nuisances:
    def __init__(self, segment: Segment) -> None:
        self.segment, self.schema = segment, segment.cohort.schema
        self.decision, self.history, options = "", self.schema.stages[0].history, 1
        if segment.stage != PRELUDE:
            stage = self.schema.stages[segment.stage]
            self.decision, self.history, options = stage.decision, stage.history, len(stage.options)
            if len(segment.rows) < 2:
                raise InputError(
                    f"Hardly any patient took the decision {stage.decision!r} before the horizon. "
                    "Raise outcome.horizon, or remove that stage."
                )
        seen = commonest_first(segment.action.astype(float))
        self.order: Ints = np.array(seen + [option for option in range(options) if option not in seen])
        """The study's option for each of the models' options."""
        self.rank: Ints = np.argsort(self.order)
        self.ones = np.ones(len(segment.rows))
        self._views: dict[tuple[str | None, str], View] = {}
        self._future: Pilot | None = None

    def view(self, key: str | None = None, scaling: Literal["standard", "range"] = "standard") -> View:
        """The whole history, or the terms of the formula that the stage gives under `key`."""
        stage = self.segment.stage
        formula = getattr(self.schema.study.stages[stage], key) if key and stage != PRELUDE else None
        if (formula, scaling) not in self._views:
            terms = None if formula is None else parse_formula(formula, self.decision, self.history)
            encoder = Encoder.fit(self.schema, self.segment.values, self.history, scaling, terms)
            untailored = np.flatnonzero(np.logical_not(encoder.tailoring))
            features = encoder.transform(self.segment.values)
            design = Design(features, self.rank[self.segment.action], len(self.order), untailored)
            self._views[formula, scaling] = View(encoder, design, formula is not None)
        return self._views[formula, scaling]

    @cached_property
    def practice(self) -> Practice:
        view, settings = self.view("treatment_formula"), self.schema.study.overlap
        design = view.design
        counts = design.given.sum(axis=0)
        least = np.where(counts >= settings.min_patients, settings.min_probability, np.inf)
        unbounded = np.full((design.options, design.features.shape[1]), np.inf)
        stage = self.segment.stage
        if stage != PRELUDE and (known := self.schema.study.stages[stage].probabilities):
            shares = [known.get(self.schema.stages[stage].options[option], 1e-12) for option in self.order]
            return Practice(np.zeros((1, 6)), np.log(shares)[:, None], -unbounded, unbounded, least)

        # Each option in turn against all the others, which climbs the multinomial likelihood.
        odds = np.tile(np.log(counts + 0.5), (len(design.action), 1))
        pilots: dict[int, Pilot] = {}
        for option in [*range(1, design.options)] * (1 if design.options == 2 else 3):
            offset = -np.logaddexp.reduce(np.delete(odds, option, axis=1), axis=1)
            pilots[option] = view.fit(
                design.without_options, Logit(design.given[:, option], self.ones, offset)
            )
            odds[:, option] = pilots[option].eta
        atoms = np.vstack([np.zeros((1, 6)), *(pilot.terms.atoms for pilot in pilots.values())])
        coef, place = np.zeros((design.options, len(atoms))), 1
        coef[0, 0] = odds[0, 0] if len(odds) else 0.0
        for option, pilot in pilots.items():
            coef[option, 0], coef[option, place : place + len(pilot.coef)] = pilot.intercept, pilot.coef
            place += len(pilot.coef)
        return Practice(atoms, coef, -_reach(design, -1), _reach(design, 1), least)

    @cached_property
    def chance(self) -> Floats:
        """(patients, options): the chance of each option under usual care."""
        return self.practice.chance(self.view("treatment_formula").design.features)

    def decides(self, values: Floats) -> Floats:
        """The chance that a patient who comes to the decision is not censored at it."""
        if not len(self.segment.undecided):
            return np.ones(len(values))
        eta = self._deciding.predict(self.view().encoder.transform(values))[:, 0]
        return np.maximum(sigmoid(eta), LEAST_FOLLOWED)

    @cached_property
    def _deciding(self) -> Pilot:
        view, undecided = self.view(), self.segment.cohort.values[self.segment.undecided]
        features = np.vstack([view.design.features, view.encoder.transform(undecided)])
        decided = np.append(self.ones, np.zeros(len(undecided)))
        return fit_pilot(
            Design(features, np.zeros(len(decided), int), 1), Logit(decided, np.ones(len(decided)))
        )

    def followed(self, segment: Segment, features: Floats, until: Floats) -> Floats:
        """The chance of not being censored in the stage before `until` (..., patients), for any cohort's segment."""
        pilot, times, baseline = self._censoring
        eta = pilot.predict(features)[np.arange(len(features)), self.rank[segment.action]] - pilot.eta.mean()
        hazard = baseline[np.searchsorted(times, until)] - baseline[np.searchsorted(times, segment.start)]
        chance: Floats = np.exp(-np.maximum(hazard, 0) * np.exp(np.clip(eta, -10, 10)))
        return np.maximum(chance, LEAST_FOLLOWED)

    @cached_property
    def _censoring(self) -> tuple[Pilot, Floats, Floats]:
        segment = self.segment
        leave = np.maximum(np.minimum(segment.end, segment.goal.horizon), segment.start)
        scale = Hazard(segment.start, leave, segment.lost, self.ones)
        pilot = fit_pilot(self.view().design, scale)
        steps = np.diff(scale.baseline(np.clip(pilot.eta - pilot.eta.mean(), -10, 10)))
        # The product-limit form, which matters where many patients are censored at one time.
        return pilot, scale.times, np.append(0.0, np.cumsum(-np.log1p(-np.minimum(steps, 0.95))))

    @cached_property
    def death(self) -> Pilot:
        return self._lengths(self.segment.died)

    @cached_property
    def progress(self) -> Pilot:
        return self._lengths(self.segment.progressed)

    def future(self, future: Floats) -> Terms:
        """Terms for what follows a move to a later stage. The first `future` that is given chooses them."""
        segment = self.segment
        if self._future is None:
            weight = 1.0 * segment.moved
            if not segment.goal.alive and not segment.goal.rewarded:
                remaining = np.where(segment.moved, segment.left - segment.length, 1.0)
                future, weight = future / remaining, weight * remaining**2
            self._future = self._pilot(np.where(segment.moved, future, 0.0), weight)
        return self._future.terms + self.progress.terms

    def _lengths(self, event: Bools) -> Pilot:
        return self._pilot(self.segment.log_length, 1.0 * self.segment.timed, event & self.segment.timed)

    def _pilot(self, y: Floats, weight: Floats, event: Bools | None = None) -> Pilot:
        if (weight > 0).sum() < 3:
            y, weight = np.zeros(len(y)), self.ones
        return fit_pilot(self.view().design, Location(y, weight / weight[weight > 0].mean(), event))


def _reach(design: Design, side: int) -> Floats:
    """(options, features): how far, times `side`, each option was seen, where its absence beyond is no accident."""
    x = side * design.features
    reach = np.full((design.options, x.shape[1]), np.inf)
    for option in np.unique(design.action):
        given = design.action == option
        furthest = x[given].max(axis=0)
        beyond = x > furthest
        # The chance that none of those beyond got it, were it given at random, against the number of looks.
        telling = beyond.sum(axis=0) * -np.log1p(-min(given.mean(), 0.999)) > 3 + np.log(2 * reach.size + 1)
        nearest = np.where(beyond[:, telling], x[:, telling], np.inf).min(axis=0)
        reach[option, telling] = (furthest[telling] + nearest) / 2
    return reach
