"""Who gets what, and when."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from oncourse.arrays import Floats, Ints
from oncourse.dosing.model.model import Model


@dataclass(frozen=True)
class Schedules:
    """Patient p gets rows spans[p, 0] up to spans[p, 1], which are in order of time. Rows can be shared."""

    hours: Floats  # (row,)
    doses: Floats  # (row, drug), in each drug's unit
    spans: Ints  # (patient, 2)

    @classmethod
    def shared(cls, hours: Floats, doses: Floats, count: int) -> Self:
        """One schedule for `count` patients."""
        order = np.argsort(hours, kind="stable")
        return cls(np.asarray(hours, float)[order], doses[order], np.tile([0, len(hours)], (count, 1)))

    @classmethod
    def from_rows(cls, patient: Ints, hours: Floats, doses: Floats, count: int) -> Self:
        order = np.lexsort((hours, patient))
        edges = np.searchsorted(patient[order], np.arange(count + 1))
        return cls(np.asarray(hours, float)[order], doses[order], np.column_stack([edges[:-1], edges[1:]]))

    @classmethod
    def from_grid(cls, hours: Floats, doses: Floats) -> Self:
        """From doses (patient, slot, drug) at the slots' `hours`, which ascend."""
        patient, slot = np.nonzero(doses.any(axis=2))
        edges = np.searchsorted(patient, np.arange(len(doses) + 1))
        return cls(hours[slot], doses[patient, slot], np.column_stack([edges[:-1], edges[1:]]))

    @classmethod
    def standard(cls, model: Model, count: int) -> Self:
        """The model's standard protocol, or no treatment if it has none."""
        return cls.shared(*model.regimen.standard, count)

    def __getitem__(self, patients: slice | Ints) -> "Schedules":
        return Schedules(self.hours, self.doses, self.spans[patients])

    def packed(self) -> "Schedules":
        """The same, without the rows that lie outside all its patients' spans."""
        first, last = self.spans.min(), self.spans.max()
        return Schedules(self.hours[first:last], self.doses[first:last], self.spans - first)

    def totals(self, before: Floats | None = None) -> Floats:
        """The doses in all as (patient, drug), or those given `before` each patient's own hour."""
        sums = np.vstack([np.zeros(self.doses.shape[1]), self.doses.cumsum(axis=0)])
        first, end = self.spans.T
        if before is not None:  # bisect every patient's rows at once
            low, hours = first, np.append(self.hours, np.inf)
            while (low < end).any():
                middle = (low + end) // 2
                given = (hours[middle] < before) & (low < end)
                low, end = np.where(given, middle + 1, low), np.where(given, end, middle)
        return np.asarray(sums[end] - sums[first]).round(6)

    def table(self, model: Model, ids: Any) -> pd.DataFrame:
        """A schedule table. A patient who gets nothing has one row of zeros."""
        lengths = self.spans[:, 1] - self.spans[:, 0]
        shown = np.maximum(lengths, 1)
        patient = np.repeat(np.arange(len(shown)), shown)
        within = np.arange(len(patient)) - (shown.cumsum() - shown)[patient]
        rows = np.where(lengths[patient] > 0, self.spans[patient, 0] + within, -1)
        hours = np.append(self.hours, 0.0)[rows]
        doses = np.vstack([self.doses, np.zeros(len(model.drugs))])[rows]
        whole = (hours == hours.round()).all()
        columns = {"patient": np.asarray(ids)[patient], "hour": hours.astype(int) if whole else hours}
        return pd.DataFrame(columns | dict(zip(model.drugs, doses.T, strict=True)))
