"""The tables of a model file. docs/model-file.md is their reference."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from oncourse.dosing.model.dynamics import MAX_DAYS, Dynamics, Hours, NotNegative, Number, Positive, Table

MAX_DRUGS = 8

ByDrug = Positive | dict[str, Positive]


class Drug(Table):
    adds_to: str
    """The state that a dose is added to."""
    standard_dose: Positive | str
    """How much one standard dose adds: a number, or an expression of parameters."""
    infusion_hours: NotNegative = 0
    """A dose runs in at a steady rate for this long. 0 is a bolus."""
    lasts_days: Positive | None = None
    """On/off therapy: the state equals the dose for this long, and is 0 otherwise."""


class Course(Table):
    treat_days: Annotated[Positive, Field(le=MAX_DAYS)]
    """Doses are given before this day."""
    total_days: Annotated[Positive, Field(le=MAX_DAYS)]
    """The day on which the outcome is read."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.treat_days > self.total_days:
            raise ValueError("treat_days must be at most total_days")
        return self


class Weights(Table):
    tumour: NotNegative = 0.25
    dose: NotNegative | dict[str, NotNegative] = 0.25
    """For every drug, or by drug."""
    harm: NotNegative = 0.25
    failure: NotNegative = 0.5
    """The price of a course that fails. Schedules minimise the objective plus this times its chance."""


class Objective(Table):
    tumour: str
    """The tumour burden, as an expression."""
    harm: str | None = None
    """An expression whose peak over the course, if above 0, is charged."""
    dose_scale: ByDrug = 18.0
    """The total of standard doses that counts as 1."""
    weights: Weights = Weights()
    margin: Annotated[Number, Field(ge=1)] = 1
    """Schedules settled in advance for an uncertain patient aim this many times below tumour_below."""
    peaks: dict[str, str] = Field(default={}, max_length=20)
    """Further expressions, by label, whose peaks are reported and not charged."""


class Success(Table):
    tumour_below: Positive
    """The tumour burden on the last day must be below this."""
    always: list[str] = Field(default=[], max_length=20)
    """Inequalities that must hold throughout, such as "N > 0.2*start(N)"."""


class Limits(Table):
    max_dose: ByDrug
    """The most standard doses in one injection."""
    dose_step: Annotated[Number, Field(ge=0.001)] = 0.1
    """Doses are whole multiples of this."""
    hours_between: Hours = 24
    """The least time from one injection to the next. Drugs given together are one injection."""
    window_days: Positive = 7
    window_dose: ByDrug | None = None
    """The most standard doses in any window_days."""
    total_dose: ByDrug | None = None
    """The most standard doses in the course."""


class Spread(Table):
    """How one parameter, or one state on day 0, differs between patients."""

    distribution: Literal["normal", "lognormal", "uniform", "loguniform"]
    mean: Number | None = None
    """Of a normal or lognormal. By default, the model's own value."""
    cv: Positive | None = None
    """Of a normal or lognormal: the standard deviation over the mean."""
    clip: Positive = 3
    """A normal or lognormal is clipped at this many standard deviations."""
    low: Number | None = None
    high: Number | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.distribution.endswith("normal"):
            if self.cv is None or self.low is not None or self.high is not None:
                raise ValueError(f"a {self.distribution} takes cv, and no low or high")
            if self.distribution == "normal" and self.cv * self.clip >= 1:
                raise ValueError("this normal reaches zero; use a lognormal, or a smaller cv or clip")
        elif self.low is None or self.high is None or self.low >= self.high or self.cv or self.mean:
            raise ValueError(f"a {self.distribution} takes low and a greater high, and no mean or cv")
        elif self.distribution == "loguniform" and self.low <= 0:
            raise ValueError("a loguniform needs low above 0")
        return self


class Standard(Table):
    days: list[NotNegative] = Field(min_length=1)
    doses: dict[str, NotNegative | list[NotNegative]]
    """Standard doses of each drug: one figure for all the days, or one for each."""


class Readings(Table):
    reads: list[str] = Field(min_length=1)
    """States and definitions, read again and again, and parameters, read once."""
    every_hours: Hours = 24


class Observation(Table):
    error: Annotated[NotNegative, Field(le=2)] = 0.2
    """Each reading is the truth times exp(N(0, error²))."""
    every_hours: Hours = 24
    """How often a controller reads the states."""
    baseline: list[str] | None = None
    """What the plan arm of a trial reads on day 0. By default, all that differs between patients."""
    clinic: Readings | None = None
    """What a clinic can observe, for a controller trained on that alone."""


class ModelFile(Dynamics):
    """An ODE model of a disease and its drugs. Time is in days."""

    drugs: dict[str, Drug] = Field(default={}, max_length=MAX_DRUGS)
    course: Course
    objective: Objective | None = None
    success: Success | None = None
    limits: Limits | None = None
    population: dict[str, Spread] = Field(default={})
    standard: Standard | None = None
    observation: Observation = Observation()
