"""The training patients who are most like a new one, and whether anybody is."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from oncourse.arrays import Floats, Ints
from oncourse.cohort.patients import Cohort
from oncourse.qlearning.policy import Policy

MOST_SEARCHED = 20_000
SAMPLE = 200
# Two patients are similar if they are closer than all but this share of random pairs.
CLOSEST_PAIRS = 0.15
# A patient's isolation is the distance to this nearest neighbour.
NEIGHBOUR = 3


@dataclass(frozen=True)
class Neighbours:
    """The patients who took one decision, under a distance Σ weight × |difference| in the model's features.

    A quarter of the weight is shared equally. The rest goes, in equal parts, to what moves the outcome,
    the difference between the options, and the clinicians' choice. Earlier decisions must be the same.
    """

    policy: Policy
    stage: int
    patients: Cohort
    weights: Floats
    points: Floats
    similar_within: float
    isolated_beyond: float

    @classmethod
    def of(cls, policy: Policy, cohort: Cohort, stage: int) -> Self:
        rng = np.random.default_rng(0)
        # A saved cohort is sorted, so without a shuffle ties in distance would be broken by the record.
        patients = cohort.take(rng.permutation(np.flatnonzero(cohort.action[:, stage] >= 0))[:MOST_SEARCHED])
        weights = _weights(policy, stage, patients.values[:SAMPLE], rng)
        points = policy.models[stage].encoder.transform(patients.values) * weights
        apart = cdist(points[:SAMPLE], points, "cityblock")
        isolation = np.sort(apart, axis=1)[:, min(NEIGHBOUR, len(points) - 1)]
        within, beyond = np.quantile(apart, CLOSEST_PAIRS), np.quantile(isolation, 0.995)
        return cls(policy, stage, patients, weights, points, float(within), float(beyond))

    def distances(self, values: Floats) -> Floats:
        """From one patient, given as (1, columns). Infinite where an earlier decision differs."""
        point = self.policy.models[self.stage].encoder.transform(values) * self.weights
        schema = self.policy.schema
        earlier = [schema.index[stage.decision] for stage in schema.stages[: self.stage]]
        ours, theirs = (np.nan_to_num(each[:, earlier], nan=-1) for each in (values, self.patients.values))
        return np.where((ours == theirs).all(axis=1), cdist(point, self.points, "cityblock")[0], np.inf)

    def nearest(self, values: Floats, most: int) -> list[Ints]:
        """For each option, the rows of up to `most` similar patients who were given it, nearest first."""
        distances = self.distances(values)
        rows = np.flatnonzero(distances <= self.similar_within + 1e-9)
        rows = rows[np.argsort(distances[rows], kind="stable")]
        options = range(len(self.policy.schema.stages[self.stage].options))
        return [rows[self.patients.action[rows, self.stage] == option][:most] for option in options]

    def isolated(self, values: Floats) -> bool:
        """Whether the patient lies further from the cohort than nearly all of its own patients do."""
        close = self.distances(values) <= self.isolated_beyond + 1e-9
        return bool(close.sum() < min(NEIGHBOUR, len(close)))

    def columns(self) -> list[int]:
        """The columns behind the distance, weightiest first."""
        total = np.zeros(len(self.policy.schema.columns))
        for weight, source in zip(self.weights, self.policy.models[self.stage].encoder.sources, strict=True):
            total[list(source)] += weight / len(source)
        return [int(column) for column in np.argsort(-total, kind="stable") if total[column] > 0]


def _weights(policy: Policy, stage: int, values: Floats, rng: np.random.Generator) -> Floats:
    """By permutation: how far each of three predictions moves when one feature is shuffled."""
    model, start = policy.models[stage], policy.schema.starts(values, stage)
    features, shuffle = model.encoder.transform(values), rng.permutation(len(values))

    def predict(x: Floats) -> Floats:
        q = model.q(x, start, slice(1))[0]
        level = q.mean(axis=1, keepdims=True)
        shared = model.propensity.encoder is model.encoder
        return np.array(
            [level + 0 * q, q - level, model.propensity.model.probabilities(x) if shared else 0 * q]
        )

    before, moved = predict(features), np.ones((4, features.shape[1]))
    for feature in range(features.shape[1]):
        changed = features.copy()
        changed[:, feature] = features[shuffle, feature]
        moved[1:, feature] = np.abs(predict(changed) - before).mean(axis=(1, 2))
    shares = moved / np.maximum(moved.sum(axis=1, keepdims=True), 1e-9)
    weights: Floats = shares.sum(axis=0)
    return weights
