"""What clinicians gave patients like this one, and so which options the data can speak for."""

from dataclasses import dataclass

import numpy as np

from oncourse.arrays import Bools, Floats
from oncourse.glm.atoms import surface


@dataclass(frozen=True)
class Practice:
    """A multinomial model of usual care, and the range of each feature over which each option was seen."""

    atoms: Floats
    coef: Floats
    """(options, atoms): log odds."""
    low: Floats
    high: Floats
    """(options, features). Many patients lay beyond these bounds, and none of them was given the option."""
    least: Floats
    """(options,): the chance from which an option is open. Infinite where too few patients had it."""

    def chance(self, features: Floats) -> Floats:
        """(patients, options)."""
        odds = surface(self.atoms, self.coef[None], features)[0]
        odds = np.exp(odds - odds.max(axis=1, keepdims=True))
        chance: Floats = odds / odds.sum(axis=1, keepdims=True)
        return chance

    def open(self, features: Floats, chance: Floats) -> Bools:
        """(patients, options). Where nothing else is open, the likeliest option is."""
        is_open: Bools = chance >= self.least
        for option, feature in zip(*np.nonzero(np.isfinite(self.low) | np.isfinite(self.high)), strict=True):
            x = features[:, feature]
            is_open[:, option] &= (x > self.low[option, feature]) & (x < self.high[option, feature])
        stranded = np.flatnonzero(~is_open.any(axis=1))
        is_open[stranded, chance[stranded].argmax(axis=1)] = True
        return is_open
