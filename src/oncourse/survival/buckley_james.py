"""Weighted, penalised Buckley-James regression, for many sets of case weights at once.

Buckley and James (1979), Linear regression with censored data, Biometrika 66, 429-436.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from oncourse.arrays import Bools, Floats, Ints
from oncourse.compiled import kernel
from oncourse.survival.fixed_point import extrapolate, period
from oncourse.survival.kaplan_meier import TIE
from oncourse.survival.least_squares import descend, dot, factorise, substitute
from oncourse.survival.ordering import sort_by_key

# Iterations without a new shortest step, after which extrapolation stops, and after which all does.
HURRY, PATIENCE = 2, 8
# Scratch numbers for each patient, beside their row of the design.
WORK = 6


class Status(IntEnum):
    """How an iteration ended. Each gives an estimate."""

    CONVERGED = 0
    CYCLE = 1
    """It came back to an earlier point, and the estimate is the mean over that cycle."""
    OSCILLATING = 2
    """Its steps stopped shrinking, and the estimate is the mean of the last few."""
    MAX_ITER = 3


@dataclass(frozen=True)
class Solution:
    """Every array has the replicates on its first axis."""

    coef: Floats
    intercept: Floats
    linear: Floats
    """(replicates, patients): intercept + X coef, also for patients of weight 0."""
    status: Ints
    iterations: Ints


def solve(
    X: Floats,
    y: Floats,
    event: Bools | None,
    weight: Floats,
    *,
    ridge: ArrayLike = 0.0,
    lasso: ArrayLike = 0.0,
    start: Floats | None = None,
    tol: float = 0.01,
    max_iter: int = 200,
) -> Solution:
    """Minimise Σ weight (y* - a - X b)²/2 + Σ ridge b²/2 + Σ lasso |b|, where y* is y with censoring imputed.

    `X` is finite, (patients, p), and has no intercept column. `y` is on the link scale, and may be NaN
    where the weight is 0. `y` and `weight` are (patients,) or (replicates, patients). `ridge`, `lasso`
    and `start` are scalars, (p,) or (replicates, p). With `event=None` nothing is censored.

    The iteration stops when the fitted values are within about `tol` standard errors of their limit:
    0.1 is enough for bootstrap refits. A column that is constant, or that earlier ones determine, gets 0.
    """
    X = np.require(X, float, ["C", "A", "W"])
    rows, size = X.shape
    y, weight = _by_replicate(y, rows), _by_replicate(weight, rows)
    ridge, lasso = _by_replicate(ridge, size), _by_replicate(lasso, size)
    first = _by_replicate(0.0 if start is None else start, size)
    [replicates] = np.broadcast_shapes(*{a.shape[:1] for a in (y, weight, ridge, lasso, first)})
    coef = np.empty((replicates, size))
    coef[:] = first
    censored = np.zeros(rows, bool) if event is None else ~np.asarray(event, bool)
    if censored.shape != (rows,):
        raise ValueError(f"event has shape {censored.shape}, and X has {rows} rows.")
    intercept, status, iterations = np.zeros(replicates), np.zeros(replicates, int), np.zeros(replicates, int)
    # Censored patients come first, since only they change from one iteration to the next.
    ranking = np.concatenate([np.flatnonzero(censored), np.flatnonzero(~censored)])
    settings = start is not None, float(tol), max(1, int(max_iter))
    # NumPy asks for huge pages and Numba does not, which halves the time of a large fit.
    room = np.empty((size + WORK) * rows)
    _solve(
        X, y, censored, ranking, weight, ridge, lasso, *settings, room, coef, intercept, status, iterations
    )
    linear = coef @ X.T
    linear += intercept[:, None]
    return Solution(coef, intercept, linear, status, iterations)


def _by_replicate(values: ArrayLike, size: int) -> Floats:
    """A (1 or replicates, size) array of the one type that the kernel is compiled for."""
    array = np.asarray(values, float)
    if array.ndim == 0:
        return np.full((1, size), array)
    if array.ndim > 2 or array.shape[-1] != size:
        raise ValueError(f"An array of shape {array.shape} should have {size} entries for each member.")
    array = np.ascontiguousarray(array if array.ndim == 2 else array[None])
    return array if array.flags.writeable else array.copy()


@kernel
def _solve(
    X: Floats,
    y: Floats,
    censored: Bools,
    ranking: Ints,
    weight: Floats,
    ridge: Floats,
    lasso: Floats,
    warm: bool,
    tol: float,
    max_iter: int,
    room: Floats,
    coef: Floats,
    intercept: Floats,
    status: Ints,
    iterations: Ints,
) -> None:
    patients, size = X.shape
    rows, means = np.empty(patients, np.int64), np.empty(size)
    for replicate in range(len(coef)):
        w, target = weight[replicate % len(weight)], y[replicate % len(y)]
        held, hidden, total, centre = 0, 0, 0.0, 0.0
        for i in ranking:
            rows[held] = i
            held += w[i] > 0
            hidden += (w[i] > 0) & censored[i]
        if held == 0:
            coef[replicate] = 0.0
            continue
        Z = room[: size * held].reshape(size, held)
        work = room[size * held : (size + WORK) * held].reshape(WORK, held)
        response, mass, root = work[0], work[1], work[2]
        for k in range(held):
            mass[k], response[k] = w[rows[k]], target[rows[k]]
        for k in range(held):
            root[k] = np.sqrt(mass[k])
            total += mass[k]
            centre += mass[k] * response[k]
        centre /= total
        for k in range(held):
            response[k] -= centre
        if replicate == 0 or len(weight) > 1 or len(ridge) > 1:
            gram = _normal_matrix(X, rows, root, total, ridge[replicate % len(ridge)], Z, means)
        penalty = lasso[replicate % len(lasso)]
        # Without int(), Numba would also compile the callee for the constant 0.
        shift, status[replicate], iterations[replicate] = _iterate(
            Z, gram, work, int(hidden), penalty, coef[replicate], warm, tol, max_iter
        )
        intercept[replicate] = centre + shift - dot(means, coef[replicate], size)


@kernel
def _normal_matrix(
    X: Floats, rows: Ints, root: Floats, total: float, ridge: Floats, Z: Floats, means: Floats
) -> Floats:
    """Fill `Z` with √weight (X - means), a column of X in each row, and return Z Z' + ridge."""
    size, held = Z.shape
    if size == 0:
        return np.zeros((0, 0))
    # Measuring from one patient makes a constant column exactly 0.
    origin = X[rows[0]]
    means[:] = 0.0
    for block in range(0, held, 128):
        some, roots = rows[block : block + 128], root[block : block + 128]
        for j in range(size):
            into, zero, part = Z[j, block : block + 128], origin[j], 0.0
            for k in range(len(into)):
                into[k] = X[np.uint64(some[k]), j] - zero
            for k in range(len(into)):
                part += roots[k] * roots[k] * into[k]
            means[j] += part
    for j in range(size):
        column, mean = Z[j], means[j] / total
        for k in range(held):
            column[k] = root[k] * (column[k] - mean)
        means[j] = origin[j] + mean
    gram: Floats = np.dot(Z, Z.T)
    for j in range(size):
        gram[j, j] += ridge[j]
    return gram


@kernel
def _iterate(
    Z: Floats,
    gram: Floats,
    work: Floats,
    hidden: int,
    lasso: Floats,
    coef: Floats,
    warm: bool,
    tol: float,
    max_iter: int,
) -> tuple[float, int, int]:
    """Fit `coef` in place to a centred y whose first `hidden` entries are censored.

    The rows of `work` are y, the weights, their square roots, and scratch.
    Returns the mean that imputing adds to y, the status and the number of iterations.
    """
    size, held = Z.shape
    y, weight, root, key, extra, residual = work[0], work[1], work[2], work[3], work[4], work[5]
    observed, right = np.empty(size), np.empty(size)
    total, spread = 0.0, 0.0
    for k in range(held):
        extra[k] = root[k] * y[k]
        total += weight[k]
        spread += extra[k] * extra[k]
    sparse = False
    for j in range(size):
        observed[j] = dot(Z[j], extra, held)
        sparse |= lasso[j] > 0
    lower = gram if sparse else factorise(gram)
    # The more is censored, the shorter each step is beside the way left to go. Stopping on the step
    # alone would leave bootstrap refits near their start, and their spread too small.
    pace = max(0.02, (1.0 - dot(root, root, hidden) / total) ** 2)
    # Times a sum of squared residuals, this is the squared length of a step of pace × tol standard errors.
    strictness = (pace * tol) ** 2 * max(size, 1) / max(total, held)
    if hidden == 0 or not warm:
        if sparse:
            descend(gram, observed, lasso, coef, 1e-3 * strictness * spread)
        else:
            substitute(lower, observed, coef)
    if hidden == 0:
        return 0.0, Status.CONVERGED.value, 1

    order = np.empty(held, np.int32)
    for k in range(held):
        order[k] = k
    images, steps, pulled = np.empty((max_iter, size)), np.empty((max_iter, size)), np.empty((max_iter, size))
    shifts = np.empty(max_iter)
    nudge = TIE * np.sqrt(spread / total)
    status, span, shortest, stalled, plain_since = Status.MAX_ITER.value, 1, np.inf, 0, max_iter
    length, squares, last = np.inf, 0.0, 0
    for last in range(max_iter):
        # A step moves a typical residual by about held √(length / squares) / 3 places.
        nearly_sorted = length * held * held < 4 * squares
        squares = _residuals(Z, coef, y, root, hidden, nudge, residual) + 1e-14 * spread
        for k in range(held):
            key[k] = residual[np.uint32(order[k])]
        sort_by_key(key, order, nearly_sorted)
        _excess(key, order, weight, hidden, extra)
        for k in range(hidden):
            extra[k] *= root[k]
        shifts[last] = dot(extra, root, hidden) / total
        image = images[last]
        for j in range(size):
            right[j] = observed[j] + dot(Z[j], extra, hidden)
            image[j] = coef[j]
        if sparse:
            descend(gram, right, lasso, image, 1e-3 * strictness * squares)
        else:
            substitute(lower, right, image)
        for j in range(size):
            steps[last, j] = image[j] - coef[j]
            coef[j] = image[j]
        for j in range(size):
            pulled[last, j] = dot(gram[j], steps[last], size)
        length = dot(steps[last], pulled[last], size)
        if length <= strictness * squares:
            status = Status.CONVERGED.value
            break
        stalled = 0 if length < 0.98 * shortest else stalled + 1
        shortest = min(shortest, length)
        if last < plain_since:
            if stalled < HURRY:
                extrapolate(images, steps, pulled, gram, last, coef)
            else:
                plain_since, stalled, shortest = last + 1, 0, length
            continue
        cycle = period(steps, pulled, plain_since, last, strictness * squares)
        if cycle > 0:
            status, span = Status.CYCLE.value, cycle
            break
        if stalled >= PATIENCE:
            status, span = Status.OSCILLATING.value, PATIENCE
            break
    shift = 0.0
    coef[:] = 0.0
    for k in range(last + 1 - span, last + 1):
        shift += shifts[k] / span
        for j in range(size):
            coef[j] += images[k, j] / span
    return shift, status, last + 1


@kernel
def _residuals(
    Z: Floats, coef: Floats, y: Floats, root: Floats, hidden: int, nudge: float, residual: Floats
) -> float:
    """Fill `residual`, and return its weighted sum of squares."""
    if len(coef):
        np.dot(coef, Z, residual)
    else:
        residual[:] = 0.0
    squares = 0.0
    for k in range(len(y)):
        value = y[k] - residual[k] / root[k]
        squares += (root[k] * value) ** 2
        residual[k] = value + nudge * (k < hidden)
    return squares


@kernel
def _excess(key: Floats, order: Ints, weight: Floats, hidden: int, extra: Floats) -> None:
    """E[e | e > key] - key under the Kaplan-Meier law of the ascending `key`, for each censored row.

    From the top down, the mean beyond a point is M ← M + h (e - M), where h is the hazard there.
    Starting M at the largest residual counts that one as an event. Events all write to the unused
    `extra[hidden]`, which costs less than a branch that cannot be predicted.
    """
    mean, at_risk = key[-1], 0.0
    for k in range(len(key) - 1, -1, -1):
        place = np.uint64(k)
        row = np.uint32(order[place])
        at_risk += weight[row]
        hazard = weight[row] * (row >= hidden) / at_risk
        extra[np.uint32(min(int(row), hidden))] = mean - key[place]
        mean += hazard * (key[place] - mean)
