"""The model of one column given all that came before it: a covariate, a decision or an outcome."""

from typing import Self

import numpy as np

from oncourse.arrays import Floats, Ints
from oncourse.cohort.features import commonest_first
from oncourse.cohort.schema import Column
from oncourse.glm.basis import sigmoid
from oncourse.twin.exclusions import Exclusion, possible
from oncourse.twin.parts import Array, Stored
from oncourse.twin.regression import Inputs, Linear, fit_chances, fit_mean

FREE = np.inf
"""The state of a number that is neither blank nor at a value that many patients share."""
DISCRETE_UP_TO = 6
ATOM_SHARE = 0.15
LIMIT = 4.0
"""Features are cut off here, so that a wild value is not extrapolated."""
INDICATOR_SCALE = 2.5


class States(Stored):
    """A column's possible states, commonest first, and how it is coded as features."""

    values: Array
    """A level's index or a number, or NaN for a blank, or FREE."""
    shares: Array
    flagged: Array
    """The states that get an indicator."""
    centre: float
    scale: float
    """Of the column as a number. 0 where it has no order."""

    @classmethod
    def of(cls, column: Column, cells: Floats, atoms: bool = True) -> Self:
        known = cells[~np.isnan(cells)]
        distinct, counts = np.unique(known, return_counts=True)
        if column.kind == "numeric" and len(distinct) > (DISCRETE_UP_TO if atoms else 2):
            common = distinct[(counts >= max(ATOM_SHARE * len(known), 10)) & atoms]
            cells = np.where(np.isin(cells, common) | np.isnan(cells), cells, FREE)
        values, index, counts = np.unique(cells, return_inverse=True, return_counts=True)
        order = commonest_first(index.astype(float))
        values, shares = values[order], counts[order] / len(cells)
        numeric = column.kind != "unordered" and len(distinct) > 2
        special = np.isnan(values) | (np.isfinite(values) & (FREE in values))
        flagged = np.flatnonzero(special) if numeric else np.arange(1, len(values))
        centre, scale = (known.mean(), known.std()) if numeric else (0.0, 0.0)
        return cls(values=values, shares=shares, flagged=flagged, centre=centre, scale=scale)

    @property
    def width(self) -> int:
        return len(self.flagged) + (self.scale > 0)

    def index(self, cells: Floats) -> Ints:
        """Each cell's state, or -1 if it was never seen."""
        index = np.full(len(cells), -1)
        for state in np.argsort(self.values != FREE, kind="stable"):
            value = self.values[state]
            index[
                np.isnan(cells)
                if np.isnan(value)
                else np.isfinite(cells)
                if value == FREE
                else cells == value
            ] = state
        return index

    def code(self, cells: Floats) -> Floats:
        """(patients, width), centred, so that 0 stands for what is unknown."""
        index = self.index(cells)[:, None]
        codes: Floats = INDICATOR_SCALE * ((index == self.flagged) - self.shares[self.flagged]) * (index >= 0)
        if not self.scale:
            return codes
        return np.column_stack([codes, np.nan_to_num((cells - self.centre) / self.scale).clip(-LIMIT, LIMIT)])


class Amount(Stored):
    """A number: its mean, plus one of the quantiles of the residuals, within the usual range."""

    mean: Linear
    residuals: Array
    bounds: tuple[float, float]
    whole: bool

    @classmethod
    def fit(cls, inputs: Inputs, rows: Ints, amounts: Floats) -> Self:
        mean = fit_mean(inputs, rows, amounts)
        count = int(np.clip(len(rows) // 5, 1, 64))
        # Means of runs of sorted residuals keep the overall mean, and are no one patient's value.
        runs = np.array_split(np.sort(amounts - mean.value(inputs.features[rows], 1)[:, 0]), count)
        low, high = np.quantile(amounts, [0.001, 0.999])
        whole = bool((amounts == amounts.round()).all())
        return cls(mean=mean, residuals=[run.mean() for run in runs], bounds=(low, high), whole=whole)


class Variable(Stored):
    """States are tried from the rarest to the commonest, each by a logistic model among those still left."""

    column: int
    states: States
    exclusions: list[Exclusion]
    splits: list[Linear]
    """For each state but the first: its log-odds against all commoner states."""
    amount: Amount | None

    @classmethod
    def fit(
        cls,
        inputs: Inputs,
        record: Floats,
        column: int,
        states: States,
        exclusions: list[Exclusion] | None = None,
    ) -> Self:
        index = states.index(record[:, column])
        allowed = possible(record, exclusions or [], len(states.values))
        splits = []
        for state in range(1, len(states.values)):
            tried = (index >= 0) & (index <= state) & allowed[state] & allowed[:state].any(axis=0)
            splits.append(
                fit_chances(inputs, 1.0 * (tried & (index == state))[:, None], 1.0 * tried[:, None])
            )
        free = np.flatnonzero((index >= 0) & (states.values[index] == FREE))
        amount = Amount.fit(inputs, free, record[free, column]) if len(free) else None
        return cls(column=column, states=states, exclusions=exclusions or [], splits=splits, amount=amount)

    def chances(self, features: Floats, record: Floats, replicates: int = 1) -> Floats:
        """(states, patients, replicates)"""
        allowed = possible(record, self.exclusions, len(self.states.values))
        chances = np.ones((len(allowed), len(record), replicates))
        for state in range(len(self.splits), 0, -1):
            split = sigmoid(self.splits[state - 1].value(features, replicates))
            if self.exclusions:
                split = np.where(allowed[:state, :, None].any(axis=0), split, 1) * allowed[state, :, None]
            chances[state] = chances[0] * split
            chances[0] -= chances[state]
        return chances

    def expected(self, features: Floats, chances: Floats, level: float | None = None) -> Floats:
        """(patients, replicates): the chance of `level`, or else the mean, given that the cell is not blank."""
        values = self.states.values
        worth = values == level if level is not None else np.where(np.isfinite(values), values, 0)
        total: Floats = np.tensordot(1.0 * worth, chances, 1)
        if self.amount and level is None:
            mean = self.amount.mean.value(features, chances.shape[2]).clip(*self.amount.bounds)
            total += chances[np.argmax(values == FREE)] * mean
        total /= np.maximum(chances[~np.isnan(values)].sum(axis=0), 1e-12)
        return total

    def sample(
        self, features: Floats, record: Floats, uniforms: Floats, score_correction: Floats | None = None
    ) -> Floats:
        """A cell for each patient, from two rows of `uniforms`.

        `score_correction`, which is (patients, replicates), gains how much likelier
        each replicate finds that cell, in logs and
        to first order.
        """
        chances = self.chances(features, record)[:, :, 0]
        below = np.cumsum(chances, axis=0)
        index = (uniforms[0] * below[-1] >= below[:-1]).sum(axis=0)
        cells: Floats = self.states.values[index]
        for state, split in enumerate(self.splits if score_correction is not None else (), 1):
            surprise = (index <= state) * (
                (index == state) - chances[state] / np.maximum(below[state], 1e-300)
            )
            if score_correction is not None and np.abs(surprise).max(initial=0) > 1e-12:
                scores = split.value(features, score_correction.shape[1])
                score_correction += surprise[:, None] * (scores - scores[:, :1])
        if self.amount:
            free, residuals = cells == FREE, self.amount.residuals
            means = self.amount.mean.value(
                features, 1 if score_correction is None else score_correction.shape[1]
            )
            error = residuals[(uniforms[1] * len(residuals)).astype(int)]
            drawn = (means[:, 0] + error).clip(*self.amount.bounds)
            cells = np.where(free, drawn.round() if self.amount.whole else drawn, cells)
            if score_correction is not None and residuals.var() > 0:
                score_correction += (free * error / residuals.var())[:, None] * (means - means[:, :1])
        return cells
