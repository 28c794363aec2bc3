"""A checked model: a system of equations with its drugs, its course and its goal."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from oncourse.arrays import Floats
from oncourse.dosing.model.expression import Expression
from oncourse.dosing.model.spec import ModelFile
from oncourse.dosing.model.system import System

COLUMNS = ("patient", "day", "hour")


class Model(System):
    """Get one from `load_model`. `spec` is self-contained: any SBML is already part of it."""

    def __init__(self, spec: ModelFile, source: str) -> None:
        super().__init__(spec, source)
        self.spec, self.drugs = spec, (*spec.drugs,)
        self.treat_hours, self.total_days = 24 * spec.course.treat_days, spec.course.total_days
        for name in (*self.states, *self.drugs):
            if name in COLUMNS:
                self.fail(f"{name!r} names a column of every table, so no state or drug can have that name.")
        self.standard_doses = [
            self.parsed(drug.standard_dose, f"[drugs.{name}] standard_dose")
            for name, drug in spec.drugs.items()
        ]
        self._read_goal()
        self._check_references()

    def require(self, purpose: str, *tables: str) -> None:
        if missing := [f"[{table}]" for table in tables if not getattr(self.spec, table)]:
            self.fail(f"{purpose} needs {' and '.join(missing)} in the model file. See docs/model-file.md.")

    def by_drug(self, value: float | Mapping[str, float] | None, absent: float = math.inf) -> Floats:
        """A setting that is given for every drug or by drug, as one figure for each."""
        if isinstance(value, Mapping):
            return np.array([value.get(drug, absent) for drug in self.drugs], float)
        return np.full(len(self.drugs), absent if value is None else value, float)

    def _read_goal(self) -> None:
        """The tumour, and the expressions whose peaks the solver keeps: harm, breaches, then the rest."""
        objective, success = self.spec.objective, self.spec.success
        self.tumour = self.parsed(objective.tumour if objective else 0, "[objective] tumour")
        self.watched = [self.parsed((objective and objective.harm) or 0, "[objective] harm")]
        for text in success.always if success else []:
            *sides, last = self.parsed(text, "[success] always").postfix
            if last not in [(sign, 2) for sign in ("<", "<=", ">", ">=")]:
                self.fail(
                    f"[success] always has {text!r}, which is no inequality. Write one such as 'N > 1'."
                )
            flip = [("neg", 1)] if last in [(">", 2), (">=", 2)] else []
            self.watched.append(Expression((*sides, ("-", 2), *flip)))
        for label, text in objective.peaks.items() if objective else []:
            self.watched.append(self.parsed(text, f"[objective.peaks] {label}"))

    def _check_references(self) -> None:
        spec, own = self.spec, (*self.states, *self.parameters)
        for name in own:
            if not math.isfinite(self.typical[name]):
                self.fail(f"{name!r} is {self.typical[name]} on day 0. Check its expression.")
        for (name, drug), size in zip(spec.drugs.items(), self.standard_doses, strict=True):
            self.check_among(f"[drugs.{name}] adds_to", [drug.adds_to], self.states, "state")
            if not 0 < size(self.typical) < math.inf:
                self.fail(f"[drugs.{name}] standard_dose is {size(self.typical):g}. It must be above 0.")
        self.check_among("[population]", spec.population, own, "state or parameter")
        for name, spread in spec.population.items():
            mean = self.typical[name] if spread.mean is None else spread.mean
            if spread.cv and (mean == 0 or (mean < 0 and spread.distribution == "lognormal")):
                self.fail(f"[population] {name} has a mean of {mean:g}. Give it a mean above 0.")
        self.check_among("[observation] baseline", spec.observation.baseline or [], own, "state or parameter")
        if clinic := spec.observation.clinic:
            self.check_among(
                "[observation.clinic] reads", clinic.reads, (*own, *self.definitions), "known name"
            )
        complete: dict[str, Any] = {}
        partial: dict[str, Any] = {}
        if spec.objective:
            complete["[objective] dose_scale"] = spec.objective.dose_scale
            complete["[objective] weights.dose"] = spec.objective.weights.dose
        if spec.limits:
            complete["[limits] max_dose"] = spec.limits.max_dose
            partial = {f"[limits] {key}": getattr(spec.limits, key) for key in ("window_dose", "total_dose")}
        if spec.standard:
            partial["[standard] doses"] = spec.standard.doses
            days = spec.standard.days
            if max(days) >= spec.course.treat_days:
                self.fail(f"[standard] has a dose on day {max(days):g}, after treatment ends (treat_days).")
            if any(isinstance(it, list) and len(it) != len(days) for it in spec.standard.doses.values()):
                self.fail(f"[standard] has {len(days)} days, so each list of doses must be as long.")
        for where, setting in (complete | partial).items():
            if isinstance(setting, dict):
                self.check_among(where, setting, self.drugs, "drug")
                if where in complete and (left := [it for it in self.drugs if it not in setting]):
                    self.fail(f"{where} leaves out {left[0]!r}. Give a figure for every drug.")
