"""A feedback controller: readings in, the next doses out. Deciding needs NumPy alone."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from oncourse.arrays import Floats
from oncourse.dosing.control.network import Architecture
from oncourse.dosing.model.dynamics import Hours, Table
from oncourse.dosing.model.model import Model
from oncourse.dosing.planning.limits import limits_of
from oncourse.errors import InputError, suggest

Inputs = Literal["personalised", "semi-personalised", "clinic"]
MAX_DECISIONS = 20_000
# Cell counts span ten decades. This power keeps both their large values and their last traces apart.
POWER = 0.3


class Design(Table):
    """What a controller reads, and how often it reads and acts."""

    reads: tuple[str, ...]
    """States and definitions, read every `every_hours`."""
    once: tuple[str, ...]
    """Parameters, read on day 0."""
    every_hours: Hours
    step_hours: Hours
    error: Annotated[float, Field(ge=0)]
    """The error of the readings that it was trained on."""
    clock: bool = True
    """Whether the time is an input."""
    architecture: Architecture = Architecture()

    @classmethod
    def of(cls, model: Model, inputs: str, step_hours: int, error: float) -> Self:
        observation = model.spec.observation
        varying = tuple(name for name in model.spec.population if name in model.parameters)
        choices = {"personalised": (*model.states, *varying), "semi-personalised": model.states, "clinic": ()}
        if inputs not in choices:
            raise InputError(f"There are no inputs called {inputs!r}. {suggest(inputs, choices)}")
        if not max(1, model.treat_hours / MAX_DECISIONS) <= step_hours <= model.treat_hours:
            raise InputError(f"A step of {step_hours} hours does not suit this course. Try 1, 4, 24 or 168.")
        names, every = choices[inputs], observation.every_hours
        if inputs == "clinic":
            if observation.clinic is None:
                model.fail("training on what a clinic observes needs [observation.clinic] in the model file.")
            names, every = tuple(dict.fromkeys(observation.clinic.reads)), observation.clinic.every_hours
        reads = tuple(name for name in names if name not in model.parameters)
        once = tuple(name for name in names if name in model.parameters)
        return cls(reads=reads, once=once, every_hours=every, step_hours=step_hours, error=error)

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.reads, *self.once)

    @property
    def width(self) -> int:
        return len(self.names) + self.clock


@dataclass(frozen=True)
class Controller:
    model: Model
    design: Design
    weights: Floats  # (weight,), or (network, weight) to run several networks side by side
    centre: Floats  # of each reading, raised to POWER, in training
    spread: Floats
    seen: Floats  # (2, reading): the least and the most that training saw

    @cached_property
    def hours(self) -> Floats:
        """When it decides."""
        return np.arange(0.0, self.model.treat_hours, self.design.step_hours)

    @cached_property
    def dose_unit(self) -> Floats:
        """What an output of 1 stands for."""
        return self.model.by_drug(limits_of(self.model).max_dose) / 3

    def features(self, hour: float, readings: Floats) -> Floats:
        """The network's inputs (input, patient), from readings (reading, patient)."""
        x = np.empty((self.design.width, readings.shape[1]), np.float32)
        scaled = (flattened(readings) - self.centre[:, None]) / self.spread[:, None]
        x[: len(readings)] = np.clip(scaled, -50, 50)
        x[len(readings) :] = 4 * (hour / self.model.treat_hours) ** POWER - 3
        return x


def flattened(readings: Floats) -> Floats:
    return np.asarray(np.copysign(np.abs(readings) ** POWER, readings))


class Mind:
    """A controller's memory of `count` patients. With several networks, each has an equal share of them."""

    def __init__(self, controller: Controller, count: int) -> None:
        weights, design = np.atleast_2d(controller.weights), controller.design
        self.controller, self._shape = controller, (len(weights), count // len(weights))
        layers = design.architecture.layers(weights, design.width, len(controller.model.drugs))
        self._layers = [(np.ascontiguousarray(matrix), bias) for matrix, bias in layers]
        blank = np.zeros((len(weights), design.architecture.memory, self._shape[1]), np.float32)
        self._state = blank, blank

    def wants(self, features: Floats) -> Floats:
        """The doses (patient, drug) that it asks for at its next step, before rounding and limits."""
        x = features.reshape(len(features), *self._shape).swapaxes(0, 1)
        out, self._state = self.controller.design.architecture.forward(self._layers, x, self._state)
        return np.asarray(out.mT.reshape(features.shape[1], -1) * self.controller.dose_unit)
