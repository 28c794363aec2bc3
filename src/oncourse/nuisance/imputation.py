"""The exit models of `survival.restricted_mean`, fitted to a segment of follow-up."""

from typing import NamedTuple

from oncourse.arrays import Bools, Floats, Ints
from oncourse.glm.terms import Terms
from oncourse.nuisance.segment import Segment
from oncourse.survival.restricted_mean import Regressors, RestrictedMean, fit_cause, fit_future


class Bases(NamedTuple):
    death: Regressors
    progress: Regressors
    future: Regressors

    @classmethod
    def of(cls, terms: tuple[Terms, Terms, Terms], features: Floats, action: Ints) -> "Bases":
        return cls(*(Regressors(each.columns(features, action), each.ridge) for each in terms))

    def columns(self, rows: Bools | slice = slice(None)) -> tuple[Floats, Floats, Floats]:
        return self.death.columns[rows], self.progress.columns[rows], self.future.columns[rows]


def fit_restricted_mean(
    segment: Segment, bases: Bases, future: Floats, weight: Floats, near: RestrictedMean | None = None
) -> RestrictedMean:
    """`future` and `weight` are (replicates, patients), and either may have one replicate that serves all."""
    goal, moved, timed = segment.goal, segment.moved, weight * segment.timed
    death = fit_cause(bases.death, segment.log_length, segment.died, timed, near.death if near else None)
    progressed = segment.progressed & segment.timed
    progress = fit_cause(
        bases.progress, segment.log_length, progressed, timed, near.progress if near else None
    )
    after = fit_future(
        Regressors(bases.future.columns[moved], bases.future.ridge),
        future[:, moved],
        segment.length[moved],
        segment.left[moved],
        weight[:, moved],
        tapered=not goal.alive and not goal.rewarded,
    )
    return RestrictedMean(death, progress, after, goal.alive)


def expect(
    restricted_mean: RestrictedMean,
    segment: Segment,
    bases: Bases,
    time: Floats,
    rows: Bools | slice = slice(None),
) -> Floats:
    """The whole goal of survival that those `rows` can expect, if still in the segment at `time`."""
    goal, start = segment.goal, segment.start[rows]
    share = restricted_mean.expect(
        bases.columns(rows), (time[rows] - start) / goal.horizon, segment.left[rows]
    )
    return goal.full * (1 + share) - goal.ceiling(start)
