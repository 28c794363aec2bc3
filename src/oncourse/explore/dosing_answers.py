"""What the explorer of a dosing run says."""

from typing import Literal

from oncourse.explore.answers import Answer


class Injection(Answer):
    hour: float
    doses: dict[str, float]
    """By drug, in its unit."""


class Broken(Answer):
    hour: float
    drug: str
    limit: str
    """Its key in the model file."""
    message: str


class Nadir(Answer):
    """How near a course comes to one condition of `always`, over all that the patient may truly be."""

    condition: str
    name: str | None
    kind: Literal["nadir", "peak"]
    median: float | None
    worst: float | None
    """The worst 5% are beyond this."""
    breach: float


class TimeToEvent(Answer):
    median: float | None
    """Null if it is after the course."""
    days: list[float]
    event_free: list[float]


class Course(Answer):
    """The curves are of the patient's values as given, and of medians for the rest. Chances allow for errors."""

    schedule: list[Injection]
    totals: dict[str, float]
    chance: float
    breach: float
    """The chance of breaking a condition that must always hold."""
    nadirs: list[Nadir]
    time: TimeToEvent | None
    exposure: float | None
    reward: float | None
    cured: bool
    """Whether the curves' course is a success."""
    unsafe: bool
    """It reaches the goal, but breaks a condition."""
    broken: list[Broken]
    notes: list[str]
    """Values that are far outside the population."""
    days: list[float]
    tumour: list[float | None]
    """Or whatever else the goal is about."""
    states: dict[str, list[float | None]]
    bounds: dict[str, float]
    """The thresholds to draw, by state. The goal's is under the empty name."""


class Quantity(Answer):
    name: str
    label: str
    unit: str | None
    kind: Literal["state", "parameter"]
    typical: float
    low: float | None
    high: float | None
    """The middle 99% of the model's population. Null for what is the same in all patients."""
    codes: list[float] | None
    exact: bool


class Drug(Answer):
    label: str
    unit: str
    levels: list[float] | None
    step: float
    usual: float
    """What a dose that is added starts at."""


class Card(Answer):
    name: str
    start: str
    cases: list[str]
    reads: list[str]


class DosingAbout(Answer):
    title: str
    caveat: str | None
    arms: list[str]
    """`standard`, `plan`, perhaps `controller`, and `rule1` onwards for the model's rules."""
    rules: dict[str, Card]
    drugs: list[str]
    doses: dict[str, Drug]
    quantities: list[Quantity]
    uncertainty: float
    treat_days: float
    total_days: float
    goal: Literal["tumour", "time", "target", "reward"]
    called: str
    """The model's word for success or, where the goal is a time, for the event."""
    aim: str
    """The goal in a sentence."""
    curve: str
    """The title of `tumour`."""
    tumour_below: float | None
    """For a typical patient."""
    always: list[str]
    """What must hold throughout, for a course to count as a success."""
    risk: float
    standard: list[Injection]
    dose_step: float
    max_dose: dict[str, float]
