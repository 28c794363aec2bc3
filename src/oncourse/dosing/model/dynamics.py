"""The part of a model file that says how a patient changes with no treatment."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_FILE_BYTES = 20_000_000
MAX_STATES = 100
MAX_NAMES = 2_000
MAX_DAYS = 36_500

Number = Annotated[float, Field(strict=True)]
Positive = Annotated[Number, Field(gt=0)]
NotNegative = Annotated[Number, Field(ge=0)]
Formula = Number | str
Hours = Annotated[int, Field(ge=1, le=24 * MAX_DAYS)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Dynamics(Table):
    name: str | None = None
    caveat: str | None = None
    """Shown at the top of every report."""
    sbml: str | None = None
    """An SBML file, relative to this one, that gives the parameters, states and equations."""
    sbml_time_unit: Literal["second", "minute", "hour", "day", "week"] | None = None
    """What one unit of time is in the SBML file, in place of what it declares."""
    parameters: dict[str, Formula] = Field(default={}, max_length=MAX_NAMES)
    parameter_sets: dict[str, dict[str, Formula]] = {}
    """Named changes to the parameters, chosen with --parameters."""
    states: dict[str, Formula] = Field(default={}, max_length=MAX_STATES)
    """Values on day 0."""
    definitions: dict[str, Formula] = Field(default={}, max_length=MAX_NAMES)
    """Named expressions, for use in any other."""
    equations: dict[str, Formula] = Field(default={}, max_length=MAX_STATES)
    """Each state's change per day."""
