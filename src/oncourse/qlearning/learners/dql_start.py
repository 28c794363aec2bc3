"""What is settled before a network trains: its linear path, and which features it takes as inputs."""

import numpy as np

from oncourse.arrays import Floats, Ints
from oncourse.glm.design import Design
from oncourse.shrinkage import Group, screen, shrunk_least_squares

PAIRED_AT_MOST = 80
MAIN_EFFECT = 0.4
"""An input needs a z² past the Bonferroni bound. Contrasts decide, so a main effect's counts less."""


def linear_path(design: Design, features: Floats, target: Floats, weight: Floats) -> Floats:
    """(1 + features, options): each option's intercept and slopes."""
    coefficients = np.zeros((1 + features.shape[1], design.options))
    rows = np.flatnonzero(weight)
    if not len(rows):
        return coefficients
    features, given, weight = features[rows], design.given[rows], weight[rows]
    centre = np.average(target[rows], weights=weight)
    target = target[rows] - centre
    # Row a holds option a's value in each contrast column. Centring keeps contrasts apart from main effects.
    coding = (np.eye(design.options) - np.average(given, axis=0, weights=weight))[:, 1:]
    contrasts = given @ coding
    main = screen(features, weight * target)
    tailoring = np.flatnonzero(design.tailoring)
    tailored = [tailoring[screen(features[:, tailoring], weight * target * c)] for c in contrasts.T]
    blocks = [np.ones((len(rows), 1)), features[:, main], contrasts]
    blocks += [features[:, columns] * c[:, None] for columns, c in zip(tailored, contrasts.T, strict=True)]
    sizes = [block.shape[1] for block in blocks]
    groups = np.repeat([Group.LEVEL, Group.HISTORY, Group.OPTION] + [Group.TAILORING] * len(tailored), sizes)
    mean, _ = shrunk_least_squares(np.hstack(blocks), target, weight, groups)
    level, slopes, effects, *interactions = np.split(mean, np.cumsum(sizes)[:-1])
    coefficients[0] = centre + level + coding @ effects
    coefficients[1 + main] = slopes[:, None]
    for columns, interaction, code in zip(tailored, interactions, coding.T, strict=True):
        coefficients[1 + columns] += np.outer(interaction, code)
    return coefficients


def choose_inputs(
    features: Floats, given: Floats, residual: Floats, weight: Floats, slopes: Floats, most: int
) -> Ints:
    """The features that tailor alone, or show curvature or act in pairs in what the linear path leaves.

    On a few hundred patients, gradient descent overfits dozens of inputs long before it finds the two
    that interact. `residual` and `slopes`, which is (features, options), are in units of the noise.
    """
    width = features.shape[1]
    contrasts = (given - np.average(given, axis=0, weights=weight))[:, 1:]
    signals = (weight * residual)[:, None] * np.column_stack([np.ones(len(given)), contrasts])
    worth = np.append(MAIN_EFFECT, np.ones(contrasts.shape[1]))
    patients = weight.sum() ** 2 / (weight @ weight)
    bend = np.abs(features)
    bend -= bend.mean(axis=0)
    curved = (worth[:, None] * (signals.T @ bend) ** 2 / ((signals**2).T @ bend**2 + 1e-9)).max(axis=0)
    straight = patients * slopes.var(axis=1)
    score = np.maximum(curved, straight) - 2 * np.log(2 * width)

    paired = np.argsort(-score, kind="stable")[:PAIRED_AT_MOST]
    side = np.tanh(1.5 * features[:, paired])
    side -= side.mean(axis=0)
    for signal, share in zip(signals.T, worth, strict=True):
        product = side * signal[:, None]
        joint = share * (product.T @ side) ** 2 / ((product**2).T @ side**2 + 1e-9)
        score[paired] = np.maximum(score[paired], joint.max(axis=0) - 4 * np.log(len(paired) + 1))
    best = np.argsort(-score, kind="stable")[:most]
    return best[: max(2, int((score[best] > 0).sum()))]
