"""The compiled loop of tabular Q-learning. It stands apart so that using a policy does not load Numba."""

import numpy as np

from oncourse.arrays import Floats, Ints
from oncourse.compiled import kernel

GOLDEN = 0.6180339887498949


@kernel
def learn_table(
    target: Floats, cumulative: Floats, first: Ints, options: int, fewest: int, explore: Floats, rate: float
) -> Floats:
    """Q as (states, options), with NaN where an option has under `fewest` records.

    Records are sorted by cell and then by target, and cell c has those from `first[c]` to `first[c + 1]`.
    `cumulative` is their running weight, from 0. Each number in `explore` makes one update in each
    state: under 1 it picks an option at random, and else the best so far. A `rate` of 0 means 1 / updates.
    """
    q = np.full(((len(first) - 1) // options, options), np.nan)
    tried = np.empty(options, np.int64)
    for state in range(len(q)):
        row, bounds, count = q[state], first[state * options :], 0
        for option in range(options):
            if bounds[option + 1] - bounds[option] >= fewest:
                row[option], slot = 0.0, count
                count += 1
                # Listing options by their lowest target keeps their labels from mattering.
                while slot > 0 and target[bounds[tried[slot - 1]]] > target[bounds[option]]:
                    tried[slot] = tried[slot - 1]
                    slot -= 1
                tried[slot] = option
        updates = np.zeros(options)
        for chance in explore[: len(explore) if count else 0]:
            option = tried[int(chance * count) if chance < 1 else 0]
            if chance >= 1:
                for other in tried[1:count]:
                    option = other if row[other] > row[option] else option
            low, high = bounds[option], bounds[option + 1]
            # Steps of the golden ratio cover a cell's records evenly, so the error falls as 1 / updates
            # and not as its square root.
            share = 0.5 + updates[option] * GOLDEN
            drawn = cumulative[low] + (share - np.floor(share)) * (cumulative[high] - cumulative[low])
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if cumulative[middle] <= drawn else (low, middle)
            updates[option] += 1
            row[option] += (rate if rate > 0 else 1 / updates[option]) * (target[low] - row[option])
    return q
