"""The second half of training: evolution strategies on the true loss, through rounding, limits and noise.

Each pair of networks, w + σε and w - σε, treats the same patients with the same noise, so that the
difference of their losses is a gradient along ε (Salimans and others, 2017).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from oncourse.arrays import Floats
from oncourse.dosing.control.controller import Controller
from oncourse.dosing.control.rollout import closed_loop
from oncourse.dosing.population import draw
from oncourse.parallel import Workers

TASKS = 2  # fixed, so that the result is the same on any number of cores


@dataclass(frozen=True)
class Strategy:
    generations: int
    pairs: int = 64  # in each task
    patients: int = 16  # for each pair
    noise: float = 0.015
    rate: float = 0.002


def evolve(
    controller: Controller,
    strategy: Strategy,
    rng: np.random.Generator,
    workers: Workers,
    after_generation: Callable[[int, Controller], None],
) -> Controller:
    weights = controller.weights.astype(float)
    mean, square = np.zeros(len(weights)), 0.0
    for generation in range(strategy.generations):
        left = 1 - generation / strategy.generations
        shared = controller, replace(strategy, noise=strategy.noise * (0.3 + 0.7 * left))
        gradient = np.mean(workers.map(_gradient, shared, rng.spawn(TASKS), threads=True), axis=0)
        mean, square = 0.8 * mean + 0.2 * gradient, 0.95 * square + 0.05 * np.mean(gradient**2)
        size = np.sqrt(square / (1 - 0.95 ** (generation + 1))) + 1e-12
        weights -= strategy.rate * (0.05 + 0.95 * left) * mean / size
        controller = replace(controller, weights=weights.astype(np.float32))
        after_generation(generation + 1, controller)
    return controller


def _gradient(shared: tuple[Controller, Strategy], rng: np.random.Generator) -> Floats:
    controller, strategy = shared
    directions = rng.standard_normal((strategy.pairs, len(controller.weights)), np.float32)
    networks = controller.weights + strategy.noise * np.concatenate([directions, -directions])
    count = strategy.pairs * strategy.patients
    columns = {name: np.tile(column, 2) for name, column in draw(controller.model, count, rng).items()}
    crowd, error = replace(controller, weights=networks), controller.design.error
    losses = closed_loop(crowd, columns, 2 * count, error, rng, rough=True, twins=2).outcomes.loss
    plus, minus = losses.reshape(2, strategy.pairs, -1).mean(axis=2)
    return np.asarray((plus - minus) @ directions / (2 * strategy.noise * strategy.pairs))
