"""Sequentially doubly robust scores: one number for each patient and policy, whose mean is the value.

Going backwards, with V the model's value of the policy's option and g its chance under usual care,

    φ_k = V + 1{A = π(H)} / g × (ψ_k - V)
    ψ_k = Z + ∫ (Z - e(u)) d(1 / G(u))

Z is φ of the patient's next stage, or the outcome, or e(c) for a patient censored at c. e(u) is the
expected Z of a patient still in the stage at u, and G is the chance of not being censored by then.
"""

from dataclasses import dataclass

import numpy as np

from oncourse.arrays import Bools, Floats, Ints
from oncourse.glm.families import Location
from oncourse.glm.fitting import fit_glm
from oncourse.glm.terms import Terms, linear_terms
from oncourse.nuisance.censoring import LEAST_UNCENSORED
from oncourse.nuisance.imputation import Bases, expect, fit_restricted_mean
from oncourse.nuisance.models import Nuisances
from oncourse.nuisance.segment import PRELUDE, Segment
from oncourse.survival.buckley_james import solve

USUAL = 0
"""Usual care is the first policy of every list."""
# e(u) is constant between this many quantiles of the times of censoring.
INTEGRAL_STEPS = 10
# Earlier stages' models are fitted to scores whose weights are capped here, which keeps them steady.
TRAINING_CAP = 5.0


@dataclass(frozen=True)
class Scores:
    """Each is (policies, patients)."""

    score: Floats
    weight: Floats
    """1 / P(the options given), or 0 for a patient who departed from the policy."""
    complete: Floats
    """The same over P(not censored), or 0 for a patient who was."""
    departed: Floats
    """1 for a patient who was given another option than the policy's."""
    truncated: Floats
    """1 where a weight was capped."""
    unsupported: Floats
    """Its mean is the share of patients whom the policy would send to an option that is not open."""


def weight_cap(patients: int) -> float:
    """√n log(n) / 5 (Gruber et al. 2022), which trades bias for variance at a rate that keeps both small."""
    return max(20.0, float(np.sqrt(patients) * np.log(patients) / 5))


class _Stage:
    """One segment of the whole cohort, under the models that were fitted to its training patients."""

    def __init__(self, segment: Segment, known: Nuisances, choices: Ints, train: Bools) -> None:
        self.segment, self.known, self.size = segment, known, len(segment.rows)
        self.everyone = np.append(segment.rows, segment.undecided)
        self.values = segment.cohort.values[self.everyone] if len(segment.undecided) else segment.values
        self.start = np.append(segment.start, segment.cohort.start[segment.undecided, segment.stage])
        self.train, self.action = train[segment.rows], known.rank[segment.action]
        self.features = known.view().encoder.transform(self.values)
        self.weight = self.train * segment.cohort.weight[segment.rows]
        self.steering = known.propensity.encoder.transform(self.values)
        self.chance, self.open = known.propensity.predict(self.values, self.steering)
        self.choice = known.rank[choices[:, segment.stage, self.everyone] * (segment.stage != PRELUDE)]

        given = np.maximum(self.chance[np.arange(self.size), self.action], 1e-9)
        self.factor = (self.choice[:, : self.size] == self.action) / given
        self.factor[USUAL] = 1.0
        self.factor /= known.decides(self.features[: self.size])
        # The grid owes nothing to a patient's own end, or the integral would be no martingale where times are tied.
        times = known.segment.end[known.segment.lost]
        cuts = (
            np.quantile(times, np.linspace(0, 1, 2 * INTEGRAL_STEPS + 1), method="lower")
            if len(times)
            else np.zeros(2)
        )
        edges, first = np.unique(cuts[:-1:2], return_index=True)
        self.middles = cuts[1::2][first]
        self.grid = np.clip(np.r_[0, edges[1:], np.inf][:, None], segment.start, segment.until)
        self.lost_in = np.where(segment.lost, np.searchsorted(edges[1:], segment.end, side="right"), -1)
        self.inverse = np.ones(self.grid.shape)
        if len(times):
            self.inverse = 1 / known.censoring_survival(segment, self.features[: self.size], self.grid)

    def back(self, target: Floats, score: Floats, reward: Floats, cap: float) -> tuple[Floats, Floats]:
        """φ - reward for `everyone`, from the same at each row's next stage.

        It is carried twice: as the `score`, and as the regressions' `target`, whose weights stop at `cap`.
        """
        segment, size = self.segment, self.size
        offset = reward[self.everyone] - segment.goal.secured(self.values, segment.stage, self.start)
        plug_in = np.zeros((len(self.known.order), len(target), len(self.everyone)))
        terms = linear_terms(np.zeros(0, bool), len(self.known.order))
        if self.known.segment.timed.any():
            terms = self._through_censoring(target, score, plug_in)
        q = self._regress(target + offset[:size], plug_in, terms)
        value = np.take_along_axis(q, self.choice[None], axis=0)[0]
        value[USUAL] = (q[:, USUAL] * self.chance.T).sum(axis=0)
        value -= offset
        steady, exact = value.copy(), value.copy()
        steady[:, :size] += np.minimum(self.factor, cap) * (target - value[:, :size])
        exact[:, :size] += self.factor * (score - value[:, :size])
        return steady, exact

    def _through_censoring(self, target: Floats, score: Floats, plug_in: Floats) -> Terms:
        """Impute `target`, turn `score` into ψ, fill `plug_in` with the exit models' own Q, and name their terms."""
        segment, known, goal = self.segment, self.known, self.segment.goal
        future = segment.future(target)
        terms = known.death.terms, known.progress.terms, known.future(future[USUAL, self.train])
        given = Bases.of(terms, self.features[: self.size], self.action)
        restricted_mean = fit_restricted_mean(segment, given, future, self.weight[None])
        for option, q in enumerate(plug_in):
            columns = Bases.of(terms, self.features, np.full(len(self.start), option)).columns()
            q += goal.full * restricted_mean.expect(columns, np.zeros(len(self.start)), goal.left(self.start))

        target[:, segment.lost] = expect(restricted_mean, segment, given, segment.end, segment.lost)
        score *= self.inverse[-1] * ~segment.lost
        for j, middle in enumerate(self.middles):
            # dM / G, for the martingale M of censoring.
            change = (self.lost_in == j) * self.inverse[-1] - (self.inverse[j + 1] - self.inverse[j])
            rows = change != 0
            score[:, rows] += change[rows] * expect(
                restricted_mean, segment, given, np.maximum(middle, segment.start), rows
            )
        return terms[0] + terms[2]

    def _regress(self, target: Floats, plug_in: Floats, terms: Terms) -> Floats:
        """Q as (options, policies, everyone): the plug-in, and a regression on what it leaves."""
        view, features = self.known.view("outcome_formula"), self.features
        design = view.design
        if view.by_formula:
            features, plug_in = view.encoder.transform(self.values), 0 * plug_in
        left = target - plug_in[self.action, :, np.arange(self.size)].T
        if view.by_formula:
            terms = linear_terms(design.tailoring, design.options)
        else:
            # Whatever steers treatment is adjusted for too, however weakly it seems to bear on the outcome.
            propensity = self.known.propensity
            steering = propensity.model.basis[1:] + design.features.shape[1] * np.array([1, 0, 0, 1, 0, 0])
            features = np.hstack([features, self.steering])
            terms += Terms(steering, np.ones((len(steering), design.options)), np.ones(len(steering)))
            terms += fit_glm(design, Location(left[USUAL, self.train], self.known.weight)).terms
        fit = solve(
            terms.columns(features[: self.size], self.action), left, None, self.weight, ridge=terms.ridge
        )
        for option, q in enumerate(plug_in):
            q += fit.coef @ terms.columns(features, np.full(len(features), option)).T + fit.intercept[:, None]
        return plug_in


def shares_throughout(nuisances: list[Nuisances], choices: Ints) -> list[Floats]:
    """Each stage's options, as shares of those who would come to it had the policy been followed from the start.

    Patients who followed it so far stand for the rest, by the inverse of their chance of having done so.
    """
    cohort, shares = nuisances[0].segment.cohort, []
    weight, cap = np.ones(len(cohort)), weight_cap(len(cohort))
    for known in nuisances:
        segment = known.segment
        stage = _Stage(segment, known, np.array([choices, choices]), np.ones(len(cohort), bool))
        totals = np.bincount(stage.choice[-1], (weight * cohort.weight)[stage.everyone], len(known.order))
        shares.append(totals[known.rank] / (totals.sum() or np.nan))
        weight[segment.rows] = np.minimum(weight[segment.rows] * stage.factor[-1] * stage.inverse[-1], cap)
    return shares


def score(
    segments: list[Segment], nuisances: list[Nuisances], choices: Ints, reward: Floats, train: Bools
) -> Scores:
    """Score every patient. Only those outside `train` are cross-fitted.

    `choices` is (policies, stages, patients), and `nuisances` are fitted to the `train` patients. If
    that is everyone, this is the textbook estimator: each regression sees only the later one's fit.
    """
    cohort, goal = segments[0].cohort, segments[0].goal
    stages = [
        _Stage(segment, known, choices, train) for segment, known in zip(segments, nuisances, strict=True)
    ]
    shape, cap = (len(choices), len(cohort)), weight_cap(len(cohort))
    weight, censoring_survival = np.ones(shape), np.ones(len(cohort))
    departed, truncated, unsupported = np.zeros((3, *shape), np.float32)
    for stage in stages:
        segment, rows = stage.segment, stage.segment.rows
        closed = ~stage.open[np.arange(len(stage.everyone)), stage.choice]
        closed[USUAL] = False
        unsupported[:, stage.everyone] += (
            weight[:, stage.everyone] * closed * (unsupported[:, stage.everyone] == 0)
        )
        before = weight[:, rows]
        after = before * stage.factor
        departed[:, rows] = after == 0
        starved = (after > 0) & (stage.inverse[-1] >= 1 / LEAST_UNCENSORED)
        truncated[:, rows] = np.maximum(truncated[:, rows], (after > cap) | starved)
        stage.factor = np.minimum(stage.factor, cap / np.maximum(before, 1.0))
        weight[:, rows], weight[:, segment.undecided] = before * stage.factor, 0.0
        censoring_survival[rows] *= ~segment.lost * stage.inverse[-1]

    target = np.tile(goal.earned(cohort.time, cohort.event), (len(choices), 1))
    total, steadying = target.copy(), 0.0 if train.all() else TRAINING_CAP
    for stage in reversed(stages):
        rows, everyone = stage.segment.rows, stage.everyone
        target[:, everyone], total[:, everyone] = stage.back(
            target[:, rows], total[:, rows], reward, steadying
        )
    return Scores(total + reward, weight, weight * censoring_survival, departed, truncated, unsupported)
