"""What all answers share."""

import math
from collections.abc import Mapping
from typing import Self

from pydantic import BaseModel, ConfigDict

from oncourse.errors import InputError

Cell = float | str | None


class Answer(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Interval(Answer):
    """An estimate with its 95% limits. A figure that cannot be given is null."""

    estimate: float | None
    lower: float | None
    upper: float | None

    @classmethod
    def of(cls, estimate: float, lower: float, upper: float) -> Self:
        return cls(estimate=finite(estimate), lower=finite(lower), upper=finite(upper))


class FieldError(InputError):
    """Mistakes that belong to named fields of a form."""

    def __init__(self, messages: Mapping[str, str]) -> None:
        super().__init__(" ".join(f"{field}: {message}" for field, message in messages.items()))
        self.messages = dict(messages)

    def __reduce__(self) -> tuple[type[Self], tuple[dict[str, str]]]:
        return type(self), (self.messages,)


def at_a_field(error: InputError) -> str:
    """What to show beside the field, which says by itself where the mistake is."""
    return error.cause[:1].upper() + error.cause[1:]


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def rounded(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")
