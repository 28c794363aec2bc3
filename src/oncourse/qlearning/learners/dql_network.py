"""The forward pass of a Q-network. It uses only operators, so it runs on NumPy and on JAX arrays.

Weights are named w0, b0, w1, b1 and so on. Any leading axes are replicates.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oncourse.arrays import Arrays


def q_values(weights: Mapping[str, Any], features: Any, shares: Any) -> Any:
    """Q as (..., patients, options) = main(h) + contrast(h, a), where contrasts average 0 over `shares`."""
    heads = forward(weights, features, skips=True)
    contrasts = heads[..., 1:]
    return heads[..., :1] + contrasts - (contrasts * shares).sum(axis=-1, keepdims=True)


def initial_weights(sizes: Sequence[int], rng: np.random.Generator, gain: float = 1.0) -> Arrays:
    """Uniform on ±gain/√inputs. A gain of 1 is PyTorch's default, and so the paper's."""
    weights = {}
    for layer, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
        bound = gain * max(inputs, 1) ** -0.5
        weights[f"w{layer}"] = rng.uniform(-bound, bound, (inputs, outputs)).astype(np.float32)
        weights[f"b{layer}"] = rng.uniform(-bound, bound, (1, outputs)).astype(np.float32)
    return weights


def forward(weights: Mapping[str, Any], signal: Any, skips: bool = False) -> Any:
    """With `skips`, a hidden layer as wide as the one before is added to it, so that deep networks train."""
    last = len(weights) // 2 - 1
    for layer in range(last + 1):
        after = (signal.clip(min=0) if layer else signal) @ weights[f"w{layer}"]
        after += weights[f"b{layer}"]
        signal = signal + after if skips and 0 < layer < last and after.shape == signal.shape else after
    return signal
