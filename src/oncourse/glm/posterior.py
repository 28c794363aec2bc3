"""A surface's posterior mean and draws, for intervals that allow for doubt about which terms belong in it."""

from dataclasses import dataclass

import numpy as np

from oncourse.arrays import Floats, Ints
from oncourse.glm.design import Design
from oncourse.glm.families import Family
from oncourse.glm.fitting import fit_glm
from oncourse.glm.normal import Dictionary

SWEEPS = 20
"""A term that the data do not rule out must have time to be drawn."""
UNSEEN = np.array([0.1, 1.2])
"""What the shared and the tailoring terms that were not found may add up to, in squared large effects.

Fewer than a hundred events cannot show even a large tailoring effect with an odd shape, so its prior must.
"""
MOST_TERMS = 300
"""Those with the most prior variance are drawn."""


@dataclass(frozen=True)
class Posterior:
    basis: Floats
    coef: Floats
    """(replicates, options, basis functions). Replicate 0 is the mean, and the others are draws."""
    eta: Floats


def fit_posterior(
    design: Design,
    family: Family,
    replicates: int,
    rng: np.random.Generator,
    units: Ints | None,
    bends: bool = True,
    shared: bool = True,
) -> Posterior:
    """Each term gets a normal prior with its mean square under the spike-and-slab posterior.

    So a step that may lie at any of several knots is drawn at all of them. With clusters (`units`), the draws are
    widened in each direction in which the sandwich variance is larger. Without `shared`, another fit has
    allowed for the weak terms that all options share.
    """
    glm = fit_glm(design, family, bends)
    dictionary = Dictionary(glm.offered, design)
    score, information = family.working(glm.eta, glm.used)
    equations = dictionary.equations(information, information * (glm.eta - family.start) + score)
    mean, variance, _ = dictionary.sample(equations, glm.slab, SWEEPS, seed=1)
    coef = np.tile(mean, (replicates, 1, 1))
    if replicates > 1:
        for dense in dictionary.dense_roles[not shared :]:
            offered = dictionary.offered[dense]
            variance[dense] += offered * UNSEEN[min(dense, 1)] * family.spread**2 / max(offered.sum(), 1)
        variance[: 1 + design.options, 0] = family.spread**2
        variance[variance < np.sort(variance, axis=None)[-MOST_TERMS:][0]] = 0
        role, function = np.nonzero(variance)
        root = np.linalg.inv(np.linalg.cholesky(dictionary.precision(equations, variance))).T
        if units is not None:
            totals = np.zeros((units.max() + 1, len(role)))
            columns = dictionary.values[function] * dictionary.roles[role][:, design.action]
            np.add.at(totals, units, (columns * score).T)
            power, axes = np.linalg.eigh((totals @ root).T @ (totals @ root))
            root = root @ axes * np.sqrt(np.maximum(power, 1))
        coef[1:, role, function] += rng.standard_normal((replicates - 1, len(role))) @ root.T
    plain = np.array([dictionary.plain(each) for each in coef])
    plain[:, :, 0] += family.start
    used = plain.any(axis=(0, 1)) | (np.arange(plain.shape[2]) == 0)
    eta = family.start + (dictionary.predict(mean) * design.given).sum(axis=1)
    return Posterior(dictionary.basis[used], plain[:, :, used], eta)
