"""The propensity model: what clinicians gave patients like this one, and so where positivity holds."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oncourse.arrays import Arrays, Bools, Floats, Ints
from oncourse.cohort import randomisation
from oncourse.cohort.features import Encoder
from oncourse.cohort.schema import Schema
from oncourse.errors import InputError
from oncourse.glm.design import Design
from oncourse.glm.multinomial import Multinomial
from oncourse.nuisance.custom import UNSAVABLE, Classifier


@dataclass(frozen=True)
class Propensity:
    """Options are in the models' order. `order` gives the study's index of each."""

    schema: Schema
    stage: int
    order: Ints
    encoder: Encoder
    model: Multinomial | Classifier
    """It stands wherever the study states no probabilities for a patient."""
    low: Floats
    high: Floats
    """(options, features). Many patients lay beyond these bounds, and none of them was given the option."""
    least: Floats
    """(options,): the propensity from which an option is open. Infinite where too few patients had it."""

    def predict(self, values: Floats, features: Floats | None = None) -> tuple[Floats, Bools]:
        """Each option's propensity, and whether it is open, as (patients, options).

        Where nothing else is open, the likeliest option is. `features` are this model's own, if at hand.
        """
        features = self.encoder.transform(values) if features is None else features
        propensity = self.model.probabilities(features)
        if self.stage >= 0 and self.schema.study.stages[self.stage].allocations:
            stated = randomisation.stated(self.schema, self.stage, values)[:, self.order]
            propensity = np.where(np.isnan(stated), propensity, stated)
        is_open: Bools = propensity >= self.least
        for option, feature in zip(*np.nonzero(np.isfinite(self.low) | np.isfinite(self.high)), strict=True):
            x = features[:, feature]
            is_open[:, option] &= (x > self.low[option, feature]) & (x < self.high[option, feature])
        stranded = np.flatnonzero(~is_open.any(axis=1))
        is_open[stranded, propensity[stranded].argmax(axis=1)] = True
        return propensity, is_open

    @property
    def basis(self) -> Floats:
        """The functions of its features that steer treatment, as far as they are known."""
        return self.model.basis[1:] if isinstance(self.model, Multinomial) else np.zeros((0, 6))

    def stored(self) -> Arrays:
        if isinstance(self.model, Classifier):
            raise InputError(UNSAVABLE.format("propensity"))
        bounds = {"low": self.low, "high": self.high, "least": self.least}
        return {"atoms": self.model.basis, "coef": self.model.coef, **bounds}

    @classmethod
    def restore(cls, schema: Schema, stage: int, order: Ints, encoder: Encoder, arrays: Arrays) -> Self:
        model = Multinomial(arrays["atoms"], arrays["coef"])
        return cls(schema, stage, order, encoder, model, arrays["low"], arrays["high"], arrays["least"])


def support(design: Design, side: int, patients: float) -> Floats:
    """(options, features): how far, times `side`, each option was seen, where its absence beyond is no accident.

    `patients` is how many independent draws of an option the design holds.
    """
    x = side * design.features
    reach = np.full((design.options, x.shape[1]), np.inf)
    for option in np.unique(design.action):
        given = design.action == option
        furthest = x[given].max(axis=0)
        beyond = x > furthest
        # The chance that none of those beyond got it, were it given at random, against the number of looks.
        surprise = patients * beyond.mean(axis=0) * -np.log1p(-min(given.mean(), 0.999))
        telling = surprise > 5 + np.log(2 * reach.size + 1)
        nearest = np.where(beyond[:, telling], x[:, telling], np.inf).min(axis=0)
        reach[option, telling] = (furthest[telling] + nearest) / 2
    return np.asarray(side * reach)
