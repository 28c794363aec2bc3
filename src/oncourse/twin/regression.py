"""Shrunk regressions on the history, each with draws from its posterior.

Replicate 0 is the estimate and the others are the draws, from which intervals come.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oncourse.arrays import Bools, Floats, Ints
from oncourse.twin.parts import Array, Stored

CERTAIN = 40.0
"""The log-odds of what always happens."""
UNIT = 1.2
"""The log-odds that stand for one standard deviation of noise, which sets the scale of the prior."""
FEW = 5
"""With fewer patients than this in a class, its chance is the same for everyone."""


class Linear(Stored):
    """A score: the features times slopes, plus each gate (an option given) times slopes of its own."""

    levels: Array
    """(replicates, intercepts)"""
    used: Array
    gates: Array
    slopes: Array
    """(used, 1 + gates, replicates)"""

    @cached_property
    def _columns(self) -> slice | Ints:
        return slice(len(self.used)) if len(self.used) and self.used[-1] == len(self.used) - 1 else self.used

    def score(self, features: Floats, replicates: int) -> Floats:
        """(patients, replicates), without the intercept."""
        slopes = self.slopes[:, :, :replicates].astype(float)
        inputs = features[:, self._columns]
        score: Floats = inputs @ slopes[:, 0]
        for place, gate in enumerate(self.gates, 1):
            score += features[:, gate, None] * (inputs @ slopes[:, place])
        return score

    def value(self, features: Floats, replicates: int) -> Floats:
        value: Floats = self.score(features, replicates) + self.levels[:replicates, 0]
        return value


@dataclass(frozen=True)
class Inputs:
    """What a model may use."""

    features: Floats
    options: list[tuple[int, int]]
    """For each feature that codes an option: its place, and how many features come before its decision."""
    tailoring: int
    """Up to this many option × history terms are all fitted. Of more, only those that stand out."""
    replicates: int
    rng: np.random.Generator
    weight: Floats
    units: Ints | None
    """Each patient's cluster, where some are dependent."""


def sigmoid(score: Floats) -> Floats:
    chance: Floats = 1 / (1 + np.exp(np.minimum(-score, 700)))
    return chance


def fit_chances(inputs: Inputs, events: Floats, trials: Floats) -> Linear:
    """Logistic regression of (patients, intervals) outcomes, with an intercept for each interval."""
    from oncourse.shrinkage import shrunk_fit

    events, trials = events * inputs.weight[:, None], trials * inputs.weight[:, None]
    happened, tried = events.sum(axis=0), trials.sum(axis=0)
    live: Bools = (happened > 0) & (tried - happened > 1e-9)
    offset = np.where(happened > 0, CERTAIN, -CERTAIN)
    offset[live] = np.log(happened[live] / (tried - happened)[live])
    rows = np.flatnonzero(trials[:, live].any(axis=1))
    events, trials = events[rows][:, live], trials[rows][:, live]
    enough = min(events.sum(), (trials - events).sum()) >= FEW
    terms = _Terms(
        inputs, rows, (events - trials * sigmoid(offset[live])).sum(axis=1), int(live.sum()), enough
    )
    x, count = terms.matrix, int(live.sum())

    def expand(mean: Floats) -> tuple[Floats, Floats]:
        chance = sigmoid(offset[live] + mean[:count] + (x @ mean[count:])[:, None])
        error, weight = events - trials * chance, trials * chance * (1 - chance)
        root = x * np.sqrt(weight.sum(axis=1))[:, None]
        information = np.zeros((len(mean), len(mean)))
        information[:count, :count] = np.diag(weight.sum(axis=0))
        information[count:, :count] = x.T @ weight
        information[:count, count:] = information[count:, :count].T
        information[count:, count:] = root.T @ root
        return np.concatenate([error.sum(axis=0), error.sum(axis=1) @ x]), information

    def step(move: Floats) -> float:
        """Newton's method overshoots where an event is rare."""
        return float(3 / max(np.abs(x @ move[count:]).max(initial=0), 3))

    draws: Floats = np.zeros((inputs.replicates, 0))
    if count:
        mean, covariance = shrunk_fit(expand, terms.groups, UNIT, step)
        error = events - trials * sigmoid(offset[live] + mean[:count] + (x @ mean[count:])[:, None])
        draws = _draws(
            inputs, rows, mean, covariance, lambda: np.hstack([error, error.sum(axis=1)[:, None] * x])
        )
    levels = np.tile(offset, (inputs.replicates, 1))
    levels[:, live] += draws[:, :count]
    return terms.linear(levels, draws[:, count:])


def fit_mean(inputs: Inputs, rows: Ints, amounts: Floats) -> Linear:
    from oncourse.shrinkage import shrunk_least_squares

    weight = inputs.weight[rows]
    centred = amounts - (level := np.average(amounts, weights=weight))
    terms = _Terms(inputs, rows, centred, 1, len(rows) >= 2 * FEW)
    matrix = np.column_stack([np.ones(len(rows)), terms.matrix])
    mean, covariance = shrunk_least_squares(matrix, centred, weight, terms.groups)
    error = centred - matrix @ mean
    scores = weight * error / max(np.average(error**2, weights=weight), 1e-300)
    draws = _draws(inputs, rows, mean, covariance, lambda: scores[:, None] * matrix)
    return terms.linear(level + draws[:, :1], draws[:, 1:])


class _Terms:
    """The centred columns of one model: those that vary among its patients, screened if there are many."""

    def __init__(self, inputs: Inputs, rows: Ints, residual: Floats, intercepts: int, enough: bool) -> None:
        from oncourse.shrinkage import Group, screen

        x = inputs.features[rows] if enough else np.zeros((len(rows), 0))
        varies = (x != x[:1]).any(axis=0)
        options = [(place, before) for place, before in inputs.options if enough and varies[place]]
        places = [place for place, _ in options]
        history = np.setdiff1d(np.flatnonzero(varies), places)
        self.main = np.concatenate([history[screen(x[:, history], residual)], places]).astype(int)
        self.tailored: dict[int, Ints] = {}
        for place, before in options:
            earlier = np.flatnonzero(varies[:before])
            signal = residual * (x[:, place] - x[:, place].mean())
            if len(
                kept := earlier[screen(x[:, earlier], signal, min(inputs.tailoring // len(options), 100))]
            ):
                self.tailored[place] = kept
        self.matrix = np.hstack(
            [x[:, self.main], *(x[:, [g]] * x[:, kept] for g, kept in self.tailored.items())]
        )
        self.centre = self.matrix.sum(axis=0) / max(len(rows), 1)
        self.matrix -= self.centre
        sizes = [intercepts, len(self.main) - len(places), len(places), self.matrix.shape[1] - len(self.main)]
        self.groups = np.repeat([Group.LEVEL, Group.HISTORY, Group.OPTION, Group.TAILORING], sizes)

    def linear(self, levels: Floats, draws: Floats) -> Linear:
        blocks = [self.main, *self.tailored.values()]
        used = np.unique(np.concatenate(blocks))
        if len(used) and used[-1] < 2 * len(used):
            used = np.arange(used[-1] + 1)  # a slice of the features is read without copying
        slopes = np.zeros((len(used), len(blocks), len(draws)), np.float32)
        parts = np.split(draws.T, np.cumsum([len(block) for block in blocks])[:-1])
        for place, (block, part) in enumerate(zip(blocks, parts, strict=True)):
            slopes[np.searchsorted(used, block), place] = part
        levels = levels - (draws @ self.centre)[:, None]
        return Linear(levels=levels, used=used, gates=np.array(list(self.tailored), int), slopes=slopes)


def _draws(
    inputs: Inputs, rows: Ints, mean: Floats, covariance: Floats, scores: Callable[[], Floats]
) -> Floats:
    """From the posterior, widened wherever the clusters' sandwich variance is larger."""
    draws = np.tile(mean, (inputs.replicates, 1))
    if inputs.replicates > 1 and inputs.units is not None:
        totals = np.zeros((inputs.units.max() + 1, len(mean)))
        np.add.at(totals, inputs.units[rows], scores())
        root = np.linalg.cholesky(covariance)
        power, axes = np.linalg.eigh((totals @ root).T @ (totals @ root))
        root = root @ axes * np.sqrt(np.maximum(power, 1))
        covariance = root @ root.T
    if inputs.replicates > 1:
        draws[1:] += (
            inputs.rng.standard_normal((inputs.replicates - 1, len(mean))) @ np.linalg.cholesky(covariance).T
        )
    return draws
