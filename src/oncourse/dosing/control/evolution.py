"""The second half of training: evolution strategies on the true loss, through rounding, limits and noise.

Each pair of networks, w + σε and w - σε, treats the same patients with the same noise, so that the
difference of their losses is a gradient along ε (Salimans and others, 2017).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from oncourse.arrays import Floats
from oncourse.dosing.control.controller import Controller
from oncourse.dosing.control.lagrangian import Lagrangian
from oncourse.dosing.control.model_error import ModelError
from oncourse.dosing.control.rollout import closed_loop
from oncourse.parallel import Workers

TASKS = 2  # fixed, so that the result is the same on any number of cores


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
    weights, loss = controller.weights.astype(float), Lagrangian(controller.model, blurred=strategy.binding)
    mean, square = np.zeros(len(weights)), 0.0
    for generation in range(strategy.generations):
        left = 1 - generation / strategy.generations
        shared = controller, patients, replace(strategy, noise=strategy.noise * (0.3 + 0.7 * left)), loss
        gradients, breaches = zip(
            *workers.map(_gradient, shared, rng.spawn(TASKS), threads=True), strict=True
        )
        loss = loss.after(float(np.mean(breaches)))
        gradient = np.mean(gradients, axis=0)
        mean, square = 0.8 * mean + 0.2 * gradient, 0.95 * square + 0.05 * np.mean(gradient**2)
        size = np.sqrt(square / (1 - 0.95 ** (generation + 1))) + 1e-12
        weights -= strategy.rate * (0.05 + 0.95 * left) * mean / size
        controller = replace(controller, weights=weights.astype(np.float32))
        after_generation(generation + 1, controller)
    return controller


def _gradient(
    shared: tuple[Controller, ModelError, Strategy, Lagrangian], rng: np.random.Generator
) -> tuple[Floats, float]:
    controller, patients, strategy, loss = shared
    directions = rng.standard_normal((strategy.pairs, len(controller.weights)), np.float32)
    networks = controller.weights + strategy.noise * np.concatenate([directions, -directions])
    model, count = controller.model, strategy.pairs * strategy.patients
    columns = {name: np.tile(column, 2) for name, column in patients.draw(count, rng).items()}
    crowd, error = replace(controller, weights=networks), controller.design.error
    outcomes = closed_loop(
        model, crowd, columns, 2 * count, error, rng, rough=True, twins=2, margin=patients.margin
    ).outcomes
    plus, minus = loss(outcomes).reshape(2, strategy.pairs, -1).mean(axis=2)
    return (plus - minus) @ directions / (2 * strategy.noise * strategy.pairs), float(outcomes.breach.mean())
