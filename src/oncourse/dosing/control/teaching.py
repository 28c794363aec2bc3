"""The exact plans that a controller first learns from."""

from dataclasses import dataclass

import numpy as np

from oncourse.arrays import Floats
from oncourse.dosing.control.model_error import ModelError
from oncourse.dosing.inputs import Patients
from oncourse.dosing.model.model import Model
from oncourse.dosing.model.system import Columns
from oncourse.dosing.outcomes import run_course
from oncourse.dosing.planning.planner import Planner
from oncourse.dosing.population import TRAINING, stream
from oncourse.dosing.schedules import Schedules
from oncourse.parallel import Workers

INFLUENCED = 16  # patients on whom each parameter's influence is judged
# A condition binds if half as much again of the exact plans' doses breaks it in this share of patients.
OVERDOSE, BINDING = 1.5, 0.05


@dataclass(frozen=True)
class Teacher:
    """Patients, and the plan for each."""

    patients: ModelError
    columns: Columns
    hours: Floats
    doses: Floats  # (patient, slot, drug)
    binding: bool  # whether a condition limits the doses

    def due(self, hour: float, until: float, given: Floats) -> Floats:
        """What to give from `hour`, to patients who have had `given`. Under a limit, nothing is made up at once."""
        if self.patients.model.regimen.cycle_hours:
            return np.asarray(self.doses[:, (self.hours >= hour) & (self.hours < until)].max(axis=1))
        owed = np.maximum(self.doses[:, self.hours < until].sum(axis=1) - given, 0)
        return np.asarray(np.minimum(owed, self.doses.max(axis=1)) if self.binding else owed).round(6)


def plan_for_teaching(
    model: Model, count: int, seed: int, workers: Workers, model_error: float = 0
) -> Teacher:
    planner, patients = Planner(model, seed), ModelError(model)
    if model_error:
        some = patients.draw(INFLUENCED, stream(seed, TRAINING, 3))
        plans = planner.doses(Patients(np.arange(INFLUENCED), some), 0, Workers())
        patients = ModelError.of(model, model_error, some, Schedules.from_grid(planner.hours, plans))
    columns = patients.draw(count, stream(seed, TRAINING))
    doses = planner.doses(
        Patients(np.arange(count), columns), 0, workers, "Planning for the training patients"
    )
    return teacher_of(patients, columns, planner.hours, doses)


def teacher_of(patients: ModelError, columns: Columns, hours: Floats, doses: Floats) -> Teacher:
    breach = run_course(
        patients.model, columns, Schedules.from_grid(hours, OVERDOSE * doses), rough=True
    ).breach
    return Teacher(patients, columns, hours, doses, binding=bool(breach.mean() > BINDING))
