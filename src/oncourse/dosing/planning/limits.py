"""The limits on doses. Whatever proposes or checks a schedule asks one Ledger."""

import bisect

import numpy as np
import pandas as pd

from oncourse.arrays import Floats
from oncourse.dosing.inputs import read_schedules
from oncourse.dosing.model.loading import ModelSource, load_model
from oncourse.dosing.model.model import Model
from oncourse.dosing.model.spec import Limits
from oncourse.tables import Source

ROUNDING = 1e-9


def limits_of(model: Model) -> Limits:
    model.require("Choosing or checking doses", "drugs", "limits")
    assert model.spec.limits is not None
    return model.spec.limits


class Ledger:
    """What each of `count` patients has had, in standard doses, recorded in order of time."""

    def __init__(self, model: Model, count: int) -> None:
        self.limits, self.ends = limits_of(model), model.treat_hours
        self.caps = [model.by_drug(getattr(self.limits, f"{it}_dose")) for it in ("max", "window", "total")]
        self._hours: list[float] = []
        self._sums: list[Floats] = [np.zeros((count, len(model.drugs)))]
        self.last: Floats = np.full(count, -np.inf)  # the hour of each patient's latest injection

    @property
    def total(self) -> Floats:
        return self._sums[-1]

    def allowances(self, hour: float) -> dict[str, Floats]:
        """The most that each limit, by its key in the model file, allows at `hour`."""
        since = bisect.bisect_right(self._hours, hour - 24 * self.limits.window_days + ROUNDING)
        rested = hour - self.last >= self.limits.hours_between - ROUNDING
        return {
            "max_dose": self.caps[0],
            "window_dose": self.caps[1] - self.total + self._sums[since],
            "total_dose": self.caps[2] - self.total,
            "hours_between": np.where(rested, np.inf, 0)[:, None],
        }

    def room(self, hour: float) -> Floats:
        """The largest doses (patient, drug) that all the limits allow."""
        most = np.full(self.total.shape, np.inf if hour < self.ends else 0.0)
        for allowance in self.allowances(hour).values():
            np.minimum(most, allowance, out=most)
        step = self.limits.dose_step
        return np.asarray(np.floor(np.maximum(most, 0) / step + 1e-6) * step)

    def permitted(self, hour: float, wanted: Floats) -> Floats:
        """`wanted`, rounded to whole steps and cut down to the limits. NaN becomes no dose."""
        step = self.limits.dose_step
        rounded = np.rint(np.fmax(wanted, 0, dtype=float) / step) * step
        return np.asarray(np.minimum(rounded, self.room(hour)).round(9) + 0.0)

    def record(self, hour: float, doses: Floats) -> None:
        given = doses.sum(axis=1) > 0
        if given.any():
            self._hours.append(hour)
            self._sums.append(self.total + doses)
            self.last = np.where(given, hour, self.last)


def within_limits(model: Model, hours: Floats, wanted: Floats) -> Floats:
    """Doses (schedule, slot, drug) that obey the limits: what cannot be given on time waits until it can."""
    ledger, doses = Ledger(model, len(wanted)), np.zeros(wanted.shape)
    owed, due = np.zeros(ledger.total.shape), wanted.sum(axis=(0, 2))
    for slot, hour in enumerate(hours):
        if due[slot] or owed.max() > ledger.limits.dose_step / 2:
            owed += wanted[:, slot]
            doses[:, slot] = ledger.permitted(hour, owed)
            ledger.record(hour, doses[:, slot])
            owed -= doses[:, slot]
    return doses


def broken_limits(model: ModelSource, schedule: Source | None) -> pd.DataFrame:
    """Each limit that one patient's schedule breaks: `hour`, `drug`, `limit` (its key) and `message`."""
    model = load_model(model)
    schedules, ledger = read_schedules(model, schedule), Ledger(model, 1)
    limits, found = ledger.limits, []
    for hour in np.unique(schedules.hours).tolist():
        doses = schedules.doses[schedules.hours == hour].sum(axis=0, keepdims=True)
        allowances = ledger.allowances(hour)
        for d in np.flatnonzero(doses[0]):
            drug, dose = model.drugs[d], doses[0, d]
            most, window, total = (cap[d] for cap in ledger.caps)
            messages = {
                "max_dose": f"More than {most:g} standard doses of {drug} in one injection.",
                "window_dose": f"More than {window:g} doses of {drug} in {limits.window_days:g} days.",
                "total_dose": f"More than {total:g} standard doses of {drug} in the course.",
                "hours_between": f"Less than {limits.hours_between} hours after the injection before.",
            }
            for key, allowance in allowances.items():
                if dose > np.broadcast_to(allowance, doses.shape)[0, d] + ROUNDING:
                    found.append((hour, drug, key, messages[key]))
            if abs(dose / limits.dose_step - round(dose / limits.dose_step)) > 1e-6:
                found.append((hour, drug, "dose_step", f"The dose is no multiple of {limits.dose_step:g}."))
        ledger.record(hour, doses)
    return pd.DataFrame(found, columns=["hour", "drug", "limit", "message"])
