"""The part of a model file that says how a patient changes with no treatment."""

from typing import Annotated, Literal

from pydantic import Field

from oncourse.settings import Section

MAX_FILE_BYTES = 20_000_000
MAX_STATES = 100
MAX_NAMES = 2_000
MAX_EVENTS = 200
MAX_DAYS = 36_500

Number = Annotated[float, Field(strict=True)]
Positive = Annotated[Number, Field(gt=0)]
NotNegative = Annotated[Number, Field(ge=0)]
Formula = Number | str
Hours = Annotated[int, Field(ge=1, le=24 * MAX_DAYS)]


class Event(Section):
    when: str
    """A condition, such as "T > 1e9". The event fires each time that it turns from false to true."""
    set: dict[str, Formula]
    """The new value of each state that it changes. All are worked out before any is set."""
    at_start: bool = True
    """Whether it fires on day 0 if the condition holds then."""
    priority: Formula = 0.0
    """Of events at one instant the highest goes first, and equals go in the order of the file."""
    persistent: bool = True
    """Whether it still fires if an event before it, at the same instant, makes the condition false."""
    values_from_trigger: bool = False
    """Whether its values are those from when the condition turned true, before other events at that instant."""


class Dynamics(Section):
    name: str | None = None
    caveat: str | None = None
    """Shown at the top of every report."""
    sbml: str | None = None
    """An SBML file, relative to this one, that gives the parameters, states and equations."""
    sbml_time_unit: Literal["second", "minute", "hour", "day", "week", "month", "year"] | None = None
    """What one unit of time is in the SBML file, in place of what it declares."""
    parameters: dict[str, Formula] = Field(default={}, max_length=MAX_NAMES)
    parameter_sets: dict[str, dict[str, Formula]] = Field(default={})
    """Named changes to the parameters, chosen with --parameters."""
    states: dict[str, Formula] = Field(default={}, max_length=MAX_STATES)
    """Values on day 0."""
    definitions: dict[str, Formula] = Field(default={}, max_length=MAX_NAMES)
    """Named expressions, for use in any other."""
    equations: dict[str, Formula] = Field(default={}, max_length=MAX_STATES)
    """Each state's change per day."""
    events: dict[str, Event] = Field(default={}, max_length=MAX_EVENTS)
    """Jumps in the states, by name."""
