"""A dosing run, made ready for questions about one patient at a time."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from oncourse import dosing
from oncourse.dosing.inputs import read_schedules
from oncourse.dosing.outcomes import run_course
from oncourse.dosing.planning.planner import readings_of
from oncourse.dosing.population import Posterior, value_at
from oncourse.errors import InputError, suggest
from oncourse.explore.answers import Answer, Cell, FieldError, finite, rounded

Arm = Literal["standard", "plan", "controller"]
CURVE_POINTS = 500


class Injection(Answer):
    hour: float
    doses: dict[str, float]
    """By drug, in standard doses."""


class Broken(Answer):
    hour: float
    drug: str
    limit: str
    """Its key in the model file."""
    message: str


class Course(Answer):
    """The curves take the patient's values as exact. The chance allows for their error."""

    schedule: list[Injection]
    totals: dict[str, float]
    chance: float
    cured: bool
    """With the values taken as exact."""
    unsafe: bool
    """The tumour is gone, but a condition that must always hold was broken."""
    broken: list[Broken]
    notes: list[str]
    """Values that are far outside the population."""
    days: list[float]
    tumour: list[float | None]
    states: dict[str, list[float | None]]


class Quantity(Answer):
    name: str
    kind: Literal["state", "parameter"]
    typical: float
    low: float | None
    high: float | None
    """The middle 99% of the model's population. Null for what is the same in all patients."""


class DosingAbout(Answer):
    title: str
    caveat: str | None
    arms: list[Arm]
    drugs: list[str]
    quantities: list[Quantity]
    uncertainty: float
    treat_days: float
    total_days: float
    tumour_below: float
    always: list[str]
    """What must hold throughout, for a course to count as a success."""
    standard: list[Injection]
    dose_step: float
    max_dose: dict[str, float]


class DosingExplorer:
    """It keeps nothing of any question, so any number of threads may share one."""

    def __init__(self, run: dosing.DosingRun) -> None:
        self.model, self.controller = run.model, run.controller
        self.planner = dosing.Planner(run.model)
        self.about = _describe(run)

    def propose(self, arm: Arm, patient: Mapping[str, Cell], uncertainty: float) -> Course:
        values = self._read(patient)
        if arm == "standard":
            return self._course(values, dosing.standard_schedule(self.model), uncertainty)
        if arm == "plan":
            plans = self.planner.plan(pd.DataFrame([{"patient": 1, **values}]), uncertainty)
            chance = float(plans.summary["chance"].iloc[0])
            return self._course(values, plans.schedule.drop(columns="patient"), uncertainty, chance)
        if self.controller is None:
            raise FieldError({"arm": "This run has no controller. Make one with oncourse dose train."})
        chance = dosing.chance_under_control(self.controller, values, uncertainty)
        return self._course(values, dosing.roll_out(self.controller, values), uncertainty, chance)

    def simulate(
        self, patient: Mapping[str, Cell], schedule: Sequence[Injection], uncertainty: float
    ) -> Course:
        values, drugs, mistakes = self._read(patient), self.model.drugs, {}
        for row, injection in enumerate(schedule):
            if not 0 <= injection.hour < self.model.treat_hours:
                last = self.about.treat_days
                mistakes[f"schedule.{row}.hour"] = f"Doses are given from day 0, and before day {last:g}."
            for drug, dose in injection.doses.items():
                if drug not in drugs:
                    mistakes[f"schedule.{row}.doses.{drug}"] = (
                        f"There is no such drug. {suggest(drug, drugs)}"
                    )
                elif not 0 <= dose <= 1000:
                    mistakes[f"schedule.{row}.doses.{drug}"] = "Give from 0 to 1,000 standard doses."
        if mistakes:
            raise FieldError(mistakes)
        rows = [[each.hour, *(each.doses.get(drug, 0.0) for drug in drugs)] for each in schedule]
        table = pd.DataFrame(rows or [[0.0] * (1 + len(drugs))], columns=["hour", *drugs])
        return self._course(values, table, uncertainty)

    def warm_up(self) -> None:
        """Compile the solver, so that no user waits for it."""
        for arm in self.about.arms:
            self.propose(arm, {}, self.about.uncertainty)

    def _read(self, patient: Mapping[str, Cell]) -> dict[str, float]:
        values, mistakes = dict[str, float](), {}
        known = [quantity.name for quantity in self.about.quantities]
        for name, cell in patient.items():
            if name not in known:
                mistakes[name] = f"The model has no such state or parameter. {suggest(name, known)}"
                break
            try:
                values |= readings_of(self.model, {name: cell})  # type: ignore[dict-item]
            except InputError as error:
                cause = str(error).partition("(row 1): ")[2] or str(error)
                mistakes[name] = cause.replace(f"column {name!r}", "This")
        if mistakes:
            raise FieldError(mistakes)
        return {name: value for name, value in values.items() if not np.isnan(value)}

    def _course(
        self,
        values: dict[str, float],
        schedule: pd.DataFrame,
        uncertainty: float,
        chance: float | None = None,
    ) -> Course:
        model, drugs = self.model, list(self.model.drugs)
        every = 2.0 ** np.ceil(np.log2(model.total_days / CURVE_POINTS))
        states = dosing.simulate(model, pd.DataFrame([{"patient": 1, **values}]), schedule, every)
        tumour = dosing.tumour_burden(model, states, values)
        columns = {name: np.array([value]) for name, value in values.items()}
        cured = bool(run_course(model, columns, read_schedules(model, schedule)).cured[0])
        notes = [
            f"{name} is far outside the model's population."
            for name in Posterior(model, values, max(uncertainty, 1e-3)).foreign
        ]
        return Course(
            schedule=_injections(schedule),
            totals=schedule[drugs].sum().round(6).to_dict(),
            chance=dosing.chance_of_success(model, values, schedule, uncertainty)
            if chance is None
            else chance,
            cured=cured,
            unsafe=not cured and bool(abs(tumour[-1]) < self.about.tumour_below),
            broken=[Broken(**row) for row in dosing.broken_limits(model, schedule).to_dict("records")],
            notes=notes,
            days=states["day"].tolist(),
            tumour=[finite(each) for each in tumour],
            states={name: [finite(each) for each in states[name].tolist()] for name in model.states},
        )


def _injections(schedule: pd.DataFrame) -> list[Injection]:
    rows = [
        Injection(hour=row.pop("hour"), doses=row) for row in schedule.sort_values("hour").to_dict("records")
    ]
    return [row for row in rows if any(row.doses.values())]


def _describe(run: dosing.DosingRun) -> DosingAbout:
    model, spec, quantities = run.model, run.model.spec, []
    assert spec.success is not None  # every run was planned or trained, which needs both
    assert spec.limits is not None
    for name in dict.fromkeys([*spec.population, *model.states, *model.parameters]):
        low, typical, high = None, model.typical[name], None
        if name in spec.population:
            low, typical, high = map(rounded, value_at(model, name, np.array([-2.576, 0, 2.576])))
        kind: Literal["state", "parameter"] = "state" if name in model.states else "parameter"
        quantities.append(Quantity(name=name, kind=kind, typical=typical, low=low, high=high))
    arms: list[Arm] = ["standard", "plan", "controller"]
    return DosingAbout(
        title=model.name,
        caveat=spec.caveat,
        arms=arms if run.controller else arms[:2],
        drugs=list(model.drugs),
        quantities=quantities,
        uncertainty=run.result.get("uncertainty", spec.observation.error),
        treat_days=spec.course.treat_days,
        total_days=model.total_days,
        tumour_below=spec.success.tumour_below,
        always=spec.success.always,
        standard=_injections(dosing.standard_schedule(model)),
        dose_step=spec.limits.dose_step,
        max_dose=dict(zip(model.drugs, model.by_drug(spec.limits.max_dose), strict=True)),
    )
