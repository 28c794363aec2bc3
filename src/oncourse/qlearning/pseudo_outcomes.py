"""What each stage is regressed on, given censoring, and what it hands back to the stage before."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oncourse.arrays import Arrays, Bools, Floats
from oncourse.glm.terms import linear_terms
from oncourse.nuisance.censoring import LEAST_UNCENSORED
from oncourse.nuisance.imputation import Bases, expect, fit_restricted_mean
from oncourse.nuisance.models import Nuisances
from oncourse.qlearning.base import Learner, Problem
from oncourse.qlearning.link import tabulate
from oncourse.qlearning.model import StageModel, scale_of_shares, summarise
from oncourse.survival.restricted_mean import RestrictedMean


@dataclass
class Step:
    """All that the replicates share at one stage. Replicate 0 fills in `model`, `bases` and `restricted_mean`."""

    nuisances: Nuisances
    model: StageModel
    features: Floats
    start: Floats
    usable: Bools
    """These three cover the segment's rows, and then its undecided patients."""
    bases: Bases | None = None
    restricted_mean: RestrictedMean | None = None

    @classmethod
    def of(cls, nuisances: Nuisances, learner: Learner) -> "Step":
        segment, view = nuisances.segment, nuisances.view("formula", learner.scaling)
        features, values = view.design.features, segment.values
        about = segment.cohort.schema, segment.stage, learner, nuisances.order
        model = StageModel(*about, view.encoder, nuisances.propensity, summarise(features), {})
        if len(segment.undecided):
            waiting = segment.cohort.values[segment.undecided]
            features, values = (
                np.vstack([features, view.encoder.transform(waiting)]),
                np.vstack([values, waiting]),
            )
        start = np.append(segment.start, segment.cohort.start[segment.undecided, segment.stage])
        return cls(nuisances, model, features, start, model.choices(values, features).usable)

    def problem(
        self, target: Floats, weight: Floats, seeds: np.ndarray, event: Bools | None = None
    ) -> Problem:
        known, design = self.nuisances, self.nuisances.view("formula", self.model.learner.scaling).design
        where = known.segment.stage, known.decision
        first, usable = self.model.fitted or None, self.usable[: len(design.action)]
        return Problem(design, target, weight, seeds, *where, event, first, usable, known)

    def given_and_best(self, q: Floats) -> tuple[Floats, Floats]:
        """Q of the option given, for the segment's rows, and of the best usable one, for all."""
        action = self.nuisances.rank[self.nuisances.segment.action]
        given, best = np.empty((len(q), len(action))), np.full(q.shape[:2], -np.inf)
        for option in range(q.shape[2]):
            np.copyto(given, q[:, : len(action), option], where=action == option)
            np.maximum(best, q[:, :, option] + np.where(self.usable[:, option], 0, -np.inf), out=best)
        return given, best

    @cached_property
    def censoring_weight(self) -> Floats:
        known, segment = self.nuisances, self.nuisances.segment
        return ~segment.lost / known.censoring_survival(segment, known.view().design.features, segment.until)

    @cached_property
    def death_weight(self) -> Floats:
        """1 / P(seen to die | history) for those who were, at this stage or a later one."""
        segment = self.nuisances.segment
        return np.asarray(
            segment.cohort.event[segment.rows] / np.maximum(self.nuisances.seen_to_die, LEAST_UNCENSORED)
        )


class PseudoOutcomes(ABC):
    """The state of one pass backwards, for some replicates."""

    def __init__(self, steps: list[Step], reward: Floats, weights: Floats, seeds: np.ndarray) -> None:
        self.reward, self.weights, self.seeds = reward, weights, seeds
        segment = steps[0].nuisances.segment
        self.goal, self.cohort, self.learner = segment.goal, segment.cohort, steps[0].model.learner

    @abstractmethod
    def regress(self, step: Step) -> Arrays:
        """Fit one stage, and hand its value back."""

    def _fit(
        self, step: Step, target: Floats, weight: Floats, event: Bools | None = None
    ) -> tuple[Arrays, StageModel]:
        seeds = (self.seeds + 7919 * step.model.stage) % 2**31
        fitted = self.learner.fit(step.problem(target, weight, seeds, event))
        return fitted, replace(step.model, fitted=step.model.fitted | fitted)


class GoalPseudoOutcomes(PseudoOutcomes):
    """Regress the goal itself. The censored are imputed or, for `ipcw`, stood in for by the others."""

    def __init__(self, steps: list[Step], reward: Floats, weights: Floats, seeds: np.ndarray) -> None:
        super().__init__(steps, reward, weights, seeds)
        # Each patient's whole goal, less the reward, had all decisions after this stage been the best.
        self.total = np.tile(self.goal.earned(self.cohort.time, self.cohort.event), (len(weights), 1))

    def regress(self, step: Step) -> Arrays:
        segment, goal, learner = step.nuisances.segment, self.goal, self.learner
        rows, size = segment.rows, len(segment.rows)
        total, weight = self.total.take(rows, axis=1), self.weights.take(rows, axis=1)
        inflation: Floats | float = 1.0
        if segment.lost.any() and learner.censoring == "weight":
            inflation = step.censoring_weight
            weight = weight * inflation
        elif segment.lost.any():
            total[:, segment.lost] = self._impute(step, total, weight)

        offset = self.reward[rows] - segment.secured
        target = total + offset
        unit = scale_of_shares(goal, segment.start) if learner.relative and not goal.rewarded else None
        fitted, model = self._fit(step, target if unit is None else target / unit, weight)
        step.model = step.model if step.model.fitted else model
        if segment.stage > 0:
            given, best = step.given_and_best(model.q(step.features, step.start))
            ahead = best[:, :size] + learner.residual_share * inflation * (target - given)
            self.total[:, rows] = learner.discount * ahead - offset
            waiting = segment.undecided
            secured = goal.secured(self.cohort.values[waiting], segment.stage, step.start[size:])
            self.total[:, waiting] = learner.discount * best[:, size:] + secured - self.reward[waiting]
        return fitted

    def _impute(self, step: Step, total: Floats, weight: Floats) -> Floats:
        known, segment = step.nuisances, step.nuisances.segment
        future = segment.future(total)
        if step.bases is None:
            design = known.view(None if self.learner.flexible else "formula").design
            if self.learner.flexible:
                terms = known.death.terms, known.progress.terms, known.future(future[0])
            else:
                # A light penalty, which fades as events accrue, keeps a stage with few of them finite.
                size = design.features.shape[1] * design.options
                terms = (linear_terms(design.tailoring, design.options, size / 4, size / 4),) * 3
            step.bases = Bases.of(terms, design.features, design.action)
        restricted_mean = fit_restricted_mean(segment, step.bases, future, weight, step.restricted_mean)
        step.restricted_mean = step.restricted_mean or restricted_mean
        return expect(restricted_mean, segment, step.bases, segment.end, segment.lost)


class LogTimePseudoOutcomes(PseudoOutcomes):
    """DWSurv's form: regress the log of the time still to live, among patients who were seen to die.

    Regret multiplies time. The horizon enters only afterwards, when Q is read from the residuals.
    """

    def __init__(self, steps: list[Step], reward: Floats, weights: Floats, seeds: np.ndarray) -> None:
        super().__init__(steps, reward, weights, seeds)
        self.time = np.tile(self.cohort.time, (len(weights), 1))

    def regress(self, step: Step) -> Arrays:
        segment, horizon = step.nuisances.segment, self.goal.horizon
        rows = segment.rows
        remaining = (self.time.take(rows, axis=1) - segment.start) / horizon
        target = np.log(np.maximum(remaining, np.exp(segment.log_length)))
        weight = self.weights.take(rows, axis=1) * step.death_weight
        fitted, model = self._fit(step, target, weight, self.cohort.event[rows])
        given, best = step.given_and_best(model.raw(step.features, step.start))
        if not step.model.fitted:
            order = np.argsort(residual := target[0] - given[0])
            step.model = replace(
                model, link=tabulate(residual[order], weight[0, order] + 1e-12, self.goal.alive)
            )
        ahead = best[:, : len(rows)] + self.learner.residual_share * (target - given)
        self.time[:, rows] = segment.start + self.learner.discount * horizon * np.exp(np.minimum(ahead, 50))
        return fitted
