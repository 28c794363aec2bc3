"""The second half of training: evolution strategies on the true loss, through rounding, limits and noise.

Each pair of networks, w + σε and w - σε, treats the same patients with the same noise, so that the
difference of their losses is a gradient along ε (Salimans and others, 2017). The risk of a breach enters
through a Lagrange multiplier, which rises for as long as breaches are too many.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from oncourse.arrays import Floats
from oncourse.dosing.control.controller import Controller
from oncourse.dosing.control.model_error import ModelError
from oncourse.dosing.control.rollout import closed_loop
from oncourse.dosing.model.model import Model
from oncourse.dosing.outcomes import BROKEN_LOSS, Outcomes
from oncourse.dosing.safety import check_for_all
from oncourse.parallel import Workers

TASKS = 2  # fixed, so that the result is the same on any number of cores
# The multiplier starts here, moves by at most this share in a generation, and stops here.
MULTIPLIER, MULTIPLIER_RATE, MOST_MULTIPLIER = 1.0, 0.1, 30.0
# Where a condition binds, both cliffs are blurred by these shares, so that near misses give a gradient too.
GOAL_BLUR, BREACH_BLUR = 0.03, 0.01


@dataclass(frozen=True)
class Strategy:
    generations: int
    pairs: int = 64  # in each task
    patients: int = 16  # for each pair
    noise: float = 0.015
    rate: float = 0.002
    binding: bool = False  # whether a condition limits the doses


def evolve(
    controller: Controller,
    patients: ModelError,
    strategy: Strategy,
    rng: np.random.Generator,
    workers: Workers,
    after_generation: Callable[[int, Controller], None],
) -> Controller:
    weights, aim = controller.weights.astype(float), check_for_all(controller.model).aim
    mean, square, multiplier = np.zeros(len(weights)), 0.0, MULTIPLIER
    for generation in range(strategy.generations):
        left = 1 - generation / strategy.generations
        shared = (
            controller,
            patients,
            replace(strategy, noise=strategy.noise * (0.3 + 0.7 * left)),
            multiplier,
        )
        gradients, breaches = zip(
            *workers.map(_gradient, shared, rng.spawn(TASKS), threads=True), strict=True
        )
        excess = np.clip(np.mean(breaches) / aim - 1, -1, 1)
        multiplier = float(np.clip(multiplier * (1 + MULTIPLIER_RATE * excess), 0.01, MOST_MULTIPLIER))
        gradient = np.mean(gradients, axis=0)
        mean, square = 0.8 * mean + 0.2 * gradient, 0.95 * square + 0.05 * np.mean(gradient**2)
        size = np.sqrt(square / (1 - 0.95 ** (generation + 1))) + 1e-12
        weights -= strategy.rate * (0.05 + 0.95 * left) * mean / size
        controller = replace(controller, weights=weights.astype(np.float32))
        after_generation(generation + 1, controller)
    return controller


def lagrangian(model: Model, outcomes: Outcomes, multiplier: float, *, blurred: bool = False) -> Floats:
    """Each patient's loss, plus the multiplier for a breach, and up to as much again for an early one."""
    loss, breach = outcomes.loss, outcomes.breach.astype(float)
    if blurred:
        breach = 0.5 + 0.5 * np.tanh(outcomes.overstep / BREACH_BLUR / 2)
        reached = 0.5 - 0.5 * np.tanh(outcomes.shortfall / GOAL_BLUR / 2)
        loss = outcomes.objective + model.goal.weights.failure * (1 - reached * (1 - breach))
    early = 1 - np.minimum(outcomes.broken_on.min(axis=1, initial=np.inf) / model.total_days, 1)
    total = loss + multiplier * (breach + early * (outcomes.breach.mean() > 2 * model.goal.risk))
    return np.where(np.isfinite(total), total, BROKEN_LOSS + 2 * multiplier)


def _gradient(
    shared: tuple[Controller, ModelError, Strategy, float], rng: np.random.Generator
) -> tuple[Floats, float]:
    controller, patients, strategy, multiplier = shared
    directions = rng.standard_normal((strategy.pairs, len(controller.weights)), np.float32)
    networks = controller.weights + strategy.noise * np.concatenate([directions, -directions])
    model, count = controller.model, strategy.pairs * strategy.patients
    columns = {name: np.tile(column, 2) for name, column in patients.draw(count, rng).items()}
    crowd, error = replace(controller, weights=networks), controller.design.error
    outcomes = closed_loop(model, crowd, columns, 2 * count, error, rng, rough=True, twins=2).outcomes
    losses = lagrangian(model, outcomes, multiplier, blurred=strategy.binding)
    plus, minus = losses.reshape(2, strategy.pairs, -1).mean(axis=2)
    return (plus - minus) @ directions / (2 * strategy.noise * strategy.pairs), float(outcomes.breach.mean())
