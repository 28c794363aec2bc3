"""Each patient's own best schedule, allowing for the error in what was measured."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from oncourse.arrays import Floats
from oncourse.dosing.inputs import Patients, read_patients, read_schedules
from oncourse.dosing.model.loading import ModelSource, load_model
from oncourse.dosing.model.model import Model
from oncourse.dosing.model.system import Columns
from oncourse.dosing.outcomes import run_course
from oncourse.dosing.planning.search import Search, slots
from oncourse.dosing.population import SEARCH, Posterior, check_error, stream
from oncourse.dosing.schedules import Schedules
from oncourse.dosing.simulation import failure
from oncourse.parallel import Workers
from oncourse.tables import Source

ANCHORS = 16  # typical patients whose optima start every other search
FEW, MANY = 34, 233  # possible truths that a plan is weighed on
CHECKS = 512  # other possible truths, for its chance of success
DOUBTFUL = 0.9
CHUNK = 16


@dataclass(frozen=True)
class Plans:
    schedule: pd.DataFrame
    """`patient`, `hour` and each drug: a table that `simulate` takes."""
    summary: pd.DataFrame
    """`patient`, the `chance` of success, the expected `objective`, each drug's total and a `note`."""


class Planner:
    """Making one takes a second or two, so keep it. A plan depends on its own patient alone."""

    def __init__(self, model: ModelSource, seed: int = 0) -> None:
        self.model, self.seed = load_model(model), seed
        self.model.require("Planning", "drugs", "objective", "success", "limits")
        self.hours = slots(self.model)
        self.prior = Posterior(self.model, {}, 0)
        self.starts: Floats = np.zeros((1, len(self.hours), len(self.model.drugs)))
        self.ranked = list(self.model.spec.population)
        self.starts = self._optimum(self.prior.sample(1)[0], 1.5)[None]
        self.ranked = self._by_influence()
        anchors, weights = self.prior.sample(ANCHORS, self.ranked, widen=2)
        for a in range(len(weights)):
            best = self._optimum({name: column[a : a + 1] for name, column in anchors.items()}, 1)
            self.starts = np.unique(np.concatenate([self.starts, best[None]]), axis=0)

    def plan(self, patients: Source, uncertainty: float = 0.2, jobs: int = 1) -> Plans:
        """Plans for a table of patients, whose values have a log-normal error of `uncertainty`."""
        model, people = self.model, read_patients(self.model, patients, measured=True)
        doses = self.doses(people, uncertainty, Workers(jobs))
        schedules = Schedules.from_grid(self.hours, doses)
        checked = Workers(jobs).map(
            _check, (self, people, schedules, uncertainty), range(len(people)), threads=True
        )
        summary = pd.DataFrame(checked, columns=["chance", "objective", "note"])
        summary.insert(0, "patient", people.ids)
        for d, totals in enumerate(schedules.totals().T):
            summary.insert(3 + d, model.drugs[d], totals, allow_duplicates=True)
        return Plans(schedules.table(model, people.ids), summary)

    def doses(self, patients: Patients, error: float, workers: Workers, label: str = "Planning") -> Floats:
        """The plans as (patient, slot, drug)."""
        check_error(error, "The uncertainty")
        chunks = [patients[first : first + CHUNK] for first in range(0, len(patients), CHUNK)]
        return np.concatenate(workers.map(_plan, (self, error), chunks, label if len(chunks) > 1 else None))

    @cached_property
    def fixed(self) -> Floats:
        """The best single schedule for the whole population, as (slot, drug)."""
        coarse = self._search(*self.prior.sample(2 * FEW, self.ranked, widen=2))
        coarse.consider(self.starts)
        coarse.explore(100)
        coarse.resize(thorough=True)
        coarse.evolve(rounds=20, width=24, patience=4)
        search = self._search(*self.prior.sample(2 * MANY, self.ranked, widen=2))
        search.consider([coarse.best])
        search.resize(thorough=True)
        search.evolve(rounds=4, width=16, patience=2)
        return search.best

    def one(self, readings: Mapping[str, float], error: float) -> Floats:
        """The shape of a plan is found on a few possible truths, and its amounts are settled on many."""
        posterior = Posterior(self.model, readings, error)
        search = self._search(*posterior.sample(FEW, self.ranked, widen=2), cautious=error > 0)
        exact = not posterior.unknown
        search.consider(self.starts)
        search.resize(thorough=exact)
        search.evolve(*((12, 64, 1, 3) if exact else (3, 8, 1, 1)))
        if search.chance < DOUBTFUL:  # this patient may need a schedule unlike any of the anchors'
            search.explore(256 if exact else 32)
            search.evolve(*((20, 64, 1, 5) if exact else (8, 12, 1, 2)))
            search.resize(thorough=True)
        if exact:
            return search.best
        settled = self._search(*posterior.sample(MANY, self.ranked, widen=2), cautious=error > 0)
        settled.consider([search.best])
        settled.resize(shares=(0.0,))
        return settled.best

    def _search(self, columns: Columns, weights: Floats, *, cautious: bool = True) -> Search:
        goal = self.model.spec.objective
        margin = goal.margin if goal and cautious and len(weights) > 1 else 1
        return Search(self.model, columns, weights, stream(self.seed, SEARCH), margin)

    def _optimum(self, patient: Columns, effort: float) -> Floats:
        search = self._search(patient, np.ones(1))
        search.consider(self.starts)
        search.explore(int(200 * effort**4))
        search.resize(thorough=True)
        search.evolve(rounds=int(25 * effort**2), width=96, parents=3, patience=int(4 * effort**2))
        return search.best

    def _by_influence(self) -> list[str]:
        """The population's names, first those that most change the outcome of a typical optimum."""
        names = self.prior.unknown
        if len(names) < 2:
            return names
        scores = np.kron(np.eye(len(names)), [-2.0, 2.0])
        columns = self.prior.at(dict(zip(names, scores, strict=True)), 2 * len(names))
        schedules = Schedules.from_grid(self.hours, self.starts)[np.zeros(2 * len(names), int)]
        objective = run_course(self.model, columns, schedules, rough=True).objective
        return [names[j] for j in np.argsort(-np.ptp(objective.reshape(-1, 2), axis=1), kind="stable")]


def plan(
    model: ModelSource, patients: Source, uncertainty: float = 0.2, seed: int = 0, jobs: int = 1
) -> Plans:
    """Each patient's best schedule within the limits.

    The table's values are measurements with a log-normal error of `uncertainty`. The model's
    population is the prior, and stands in for whatever is blank or absent.
    """
    model = load_model(model)
    check_error(uncertainty, "The uncertainty")
    read_patients(model, patients, measured=True)  # a mistake in it is told before the long work
    return Planner(model, seed).plan(patients, uncertainty, jobs)


def chance_of_success(
    model: ModelSource, patient: Mapping[str, float], schedule: Source | None = None, uncertainty: float = 0.2
) -> float:
    """The chance that a schedule (by default the standard one) cures a patient with these measurements."""
    model = load_model(model)
    model.require("The chance of success", "objective", "success")
    posterior = Posterior(model, readings_of(model, patient), check_error(uncertainty, "The uncertainty"))
    columns, weights = posterior.sample(CHECKS, list(patient))
    schedules = read_schedules(model, schedule)[np.zeros(len(weights), int)]
    return float(run_course(model, columns, schedules).cured.mean())


def readings_of(model: Model, patient: Mapping[str, float]) -> dict[str, float]:
    """One patient's values, checked as a table's would be."""
    table = pd.DataFrame([{"patient": 1, **patient}])
    return _row(read_patients(model, table, measured=True), 0)


def _row(patients: Patients, p: int) -> dict[str, float]:
    return {name: float(column[p]) for name, column in patients.columns.items()}


def _plan(shared: tuple[Planner, float], patients: Patients) -> Floats:
    planner, error = shared
    return np.array([planner.one(_row(patients, p), error) for p in range(len(patients))])


def _check(shared: tuple[Planner, Patients, Schedules, float], p: int) -> tuple[float, float, str]:
    planner, patients, schedules, error = shared
    posterior = Posterior(planner.model, _row(patients, p), error)
    columns, weights = posterior.sample(CHECKS, planner.ranked)
    outcomes = run_course(planner.model, columns, schedules[np.full(len(weights), p)].packed())
    broke = np.isfinite(outcomes.failed)
    if broke.mean() > 0.5:
        planner.model.fail(failure(patients.ids[p], outcomes.failed.min()))
    notes = [f"{name} is far outside the population, and is taken as measured." for name in posterior.foreign]
    if broke.any():
        notes.append(
            f"{broke.mean():.1%} of the solves failed, the first on day {outcomes.failed.min():.3g}."
        )
    if outcomes.cured.mean() < DOUBTFUL:
        notes.append("The best schedule found within the limits may well fail.")
    return float(outcomes.cured.mean()), float(np.nanmean(outcomes.objective)), " ".join(notes)
