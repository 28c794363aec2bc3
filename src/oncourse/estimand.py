"""The number that a policy makes as large as it can: survival to the horizon, plus any reward."""

from dataclasses import dataclass

import numpy as np

from oncourse.arrays import Bools, Floats
from oncourse.cohort.events import DEATH, event_name
from oncourse.cohort.schema import Schema


@dataclass(frozen=True)
class Estimand:
    schema: Schema

    @property
    def survival(self) -> bool:
        return self.schema.horizon is not None

    @property
    def horizon(self) -> float:
        return self.schema.horizon or 1.0

    @property
    def alive(self) -> bool:
        """Whether survival counts as being alive at the horizon, and not as the time until it."""
        return self.schema.study.outcome.goal == "alive_at_horizon"

    @property
    def rewarded(self) -> bool:
        return any(self.schema.study.outcome.reward.values())

    @property
    def full(self) -> float:
        """What living to the horizon is worth."""
        return (1.0 if self.alive else self.horizon) * self.survival

    @property
    def event(self) -> str:
        """What survival is to be free of, in words."""
        return event_name(self.schema.study.outcome)

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the most that a patient can gain. A reward that is not 0 or 1 has no bounds."""
        reward = {name: weight for name, weight in self.schema.study.outcome.reward.items() if weight}
        if not all(self.schema.column(name).binary for name in reward):
            return -np.inf, np.inf
        return sum(min(w, 0.0) for w in reward.values()), self.full + sum(
            max(w, 0.0) for w in reward.values()
        )

    @property
    def binary(self) -> bool:
        """Whether the goal is a single yes or no."""
        parts = self.survival + sum(map(bool, self.schema.study.outcome.reward.values()))
        return parts == 1 and (self.alive or not self.survival) and np.isfinite(self.bounds[1])

    def earned(self, time: Floats, event: Bools) -> Floats:
        """What survival is worth, for follow-up that ended in the event or passed the horizon."""
        if self.alive:
            return 1.0 * ~(event & (time <= self.horizon))
        return np.minimum(time, self.full)

    def left(self, start: Floats) -> Floats:
        """The share of the horizon still to come."""
        return np.maximum(1 - start / self.horizon, 0.0)

    def ceiling(self, start: Floats) -> Floats:
        """The most that survival can still add."""
        return self.full * (np.ones(len(start)) if self.alive else self.left(start))

    def received(self, values: Floats, stage: int) -> Floats:
        """The part of the reward that is already on record at a stage."""
        known = self.schema.stages[stage].history if stage >= 0 else ()
        total = np.zeros(len(values))
        for name, weight in self.schema.study.outcome.reward.items():
            if name in known and (column := self.schema.column(name)).kind == "numeric":
                total += weight * np.nan_to_num(values[:, self.schema.index[column.name]])
        return total

    def secured(self, values: Floats, stage: int, start: Floats) -> Floats:
        """What a patient has for certain at the start of a stage. Q-models learn only the rest."""
        return self.full - self.ceiling(start) + self.received(values, stage)

    def starts(self, values: Floats, stage: int) -> Floats:
        """When a stage begins for patients who have come to it, from their histories."""
        start = np.zeros(len(values))
        if not self.survival:
            return start
        for k, (known, settings) in enumerate(zip(self.schema.stages, self.schema.study.stages, strict=True)):
            reached = (k == stage) | ~np.isnan(values[:, self.schema.index[known.decision]]) & (k < stage)
            time = values[:, self.schema.index[known.time]] if known.time else settings.landmark or 0.0
            start = np.where(reached, np.fmax(start, time), start)
        return start


@dataclass(frozen=True)
class Words:
    """How to speak of an event. "Survival", "alive" and "died" are kept for death from any cause."""

    event: str

    def _either(self, of_death: str, otherwise: str) -> str:
        return of_death if self.event == DEATH else otherwise

    @property
    def alive(self) -> str:
        return self._either("alive", f"free of {self.event}")

    @property
    def died(self) -> str:
        return self._either("died", "had an event")

    @property
    def time(self) -> str:
        return self._either("survival", f"time free of {self.event}")

    @property
    def share(self) -> str:
        return self._either("survival", f"the share free of {self.event}")
