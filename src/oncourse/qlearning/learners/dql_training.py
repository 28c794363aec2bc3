"""Training Q-networks in JAX. Importing this module loads JAX, so do it only when fitting.

Random draws are made beforehand in NumPy and arrays are padded to a few sizes, so one compiled
program serves every replicate, fold and similar cohort.
"""

import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from oncourse.arrays import Arrays
from oncourse.caches import cache_folder
from oncourse.qlearning.learners.dql_network import q_values

AVERAGING = 0.9
"""Networks are judged and kept as a moving average of their weights, which calms minibatch noise."""


class Schedule(NamedTuple):
    """What all replicates share."""

    shares: Any
    rate: float
    decay: float
    rounds: int
    patience: int


class Network(NamedTuple):
    weights: Arrays
    features: Any
    given: Any
    """(patients, options): 1 for the option given. For the paper's network, its ±1 codes."""
    target: Any
    case_weights: Any
    """Of the first patients, on whom training is stopped. For the paper's network, of all patients."""
    batches: Any = None
    """(rounds, steps, patients): the rows of each minibatch."""


Method = Callable[[Schedule, Network], tuple[Arrays, Any]]


@cache
def _compiled(method: Method, together: bool) -> Any:
    return jax.jit(jax.vmap(method, in_axes=(None, 0)) if together else method)


def train(method: Method, stage: Schedule, replicates: Sequence[Network]) -> list[tuple[Arrays, float]]:
    """Each replicate's weights and last loss. A GPU trains them together, and a CPU is faster one by one."""
    shared = jax.device_put(stage)
    if jax.default_backend() == "cpu":
        return [jax.device_get(_compiled(method, False)(shared, replicate)) for replicate in replicates]
    stacked = jax.tree.map(lambda *parts: np.stack(parts), *replicates)
    weights, losses = jax.device_get(_compiled(method, True)(shared, stacked))
    return [({name: array[m] for name, array in weights.items()}, loss) for m, loss in enumerate(losses)]


def stopped_early(stage: Schedule, replicate: Network) -> tuple[Arrays, Any]:
    """Minibatch AdamW. The weights kept are the best out of bag."""
    start, unravel = ravel_pytree(replicate.weights)
    optimiser = optax.adamw(stage.rate, b2=0.99, weight_decay=stage.decay)
    checked = slice(len(replicate.case_weights))

    def errors(flat: Any, rows: Any) -> Any:
        q = q_values(unravel(flat), replicate.features[rows], stage.shares)
        return ((q * replicate.given[rows]).sum(axis=-1) - replicate.target[rows]) ** 2

    def step(carried: Any, rows: Any) -> tuple[Any, None]:
        flat, average, state = carried
        change, state = optimiser.update(jax.grad(lambda flat: errors(flat, rows).mean())(flat), state, flat)
        flat += change
        return (flat, AVERAGING * average + (1 - AVERAGING) * flat, state), None

    def one_round(loop: Any) -> Any:
        done, best_round, best, lowest, _, carried = loop
        carried, _ = jax.lax.scan(step, carried, replicate.batches[done])
        loss = errors(carried[1], checked) @ replicate.case_weights
        better = loss < lowest
        best, best_round = jnp.where(better, carried[1], best), jnp.where(better, done + 1, best_round)
        return done + 1, best_round, best, jnp.minimum(loss, lowest), loss, carried

    def unfinished(loop: Any) -> Any:
        return (loop[0] < stage.rounds) & (loop[0] < 2 * loop[1] + stage.patience)

    # The heads start at 0, so a network that never beats this loss adds nothing to the linear path.
    loss = replicate.target[checked] ** 2 @ replicate.case_weights
    loop = jax.lax.while_loop(
        unfinished, one_round, (0, 0, start, loss, loss, (start, start, optimiser.init(start)))
    )
    return unravel(loop[2]), loop[4]


if not jax.config.values["jax_compilation_cache_dir"] and os.access(_folder := cache_folder("jax"), os.W_OK):
    jax.config.update("jax_compilation_cache_dir", str(_folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
