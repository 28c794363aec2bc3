"""Search for the schedule with the least expected loss over a weighted set of possible patients.

Cure is a cliff and doses are whole steps, so the search compares schedules and takes no gradients.
A schedule here is an array (slot, drug) of standard doses.
"""

import math

import numpy as np

from oncourse.arrays import Floats
from oncourse.dosing.model.model import Model
from oncourse.dosing.model.system import Columns
from oncourse.dosing.outcomes import run_course
from oncourse.dosing.planning.limits import limits_of, within_limits
from oncourse.dosing.schedules import Schedules

MAX_SLOTS = 400
# Among equally good schedules, the one with the fewest and earliest injections wins.
PER_INJECTION, PER_DELAY = 1e-4, 2e-5


def slots(model: Model) -> Floats:
    """The hours at which a planned injection can fall: daily, or finer where the limits call for it."""
    finest = math.gcd(24, limits_of(model).hours_between)
    spacings = (*(it for it in (1, 2, 3, 4, 6, 8, 12, 24) if it % finest == 0), *range(168, 10**4, 168))
    return np.arange(
        0.0, model.treat_hours, next(it for it in spacings if model.treat_hours / it <= MAX_SLOTS)
    )


class Search:
    def __init__(
        self, model: Model, columns: Columns, weights: Floats, rng: np.random.Generator, margin: float
    ) -> None:
        self.model, self.columns, self.weights, self.rng = model, columns, weights, rng
        self.hours, self.step = slots(model), limits_of(model).dose_step
        self.largest = model.by_drug(limits_of(model).max_dose)
        self.margin = margin
        self._tried: dict[bytes, tuple[float, Floats]] = {}
        self.best = np.zeros((len(self.hours), len(model.drugs)))
        self.loss, self.chance = math.inf, 0.0

    def consider(self, wanted: Floats | list[Floats]) -> bool:
        """Try these schedules, once brought within the limits. True if one is the best so far."""
        legal = within_limits(self.model, self.hours, np.asarray(wanted))
        fresh = {key: it for it in legal if (key := it.tobytes()) not in self._tried}
        if not fresh:
            return False
        doses, count = np.array(list(fresh.values())), len(self.weights)
        schedules = Schedules.from_grid(self.hours, doses)[np.repeat(np.arange(len(doses)), count)]
        columns = {name: np.tile(column, len(doses)) for name, column in self.columns.items()}
        outcomes = run_course(self.model, columns, schedules, rough=True, margin=self.margin)
        burden = doses.any(axis=2) * (PER_INJECTION + PER_DELAY * self.hours / self.model.treat_hours)
        losses = (outcomes.loss.reshape(-1, count) * self.weights).sum(axis=1) + burden.sum(axis=1)
        self._tried |= {key: (loss, it) for (key, it), loss in zip(fresh.items(), losses, strict=True)}
        if losses.min() >= self.loss:
            return False
        self.loss, self.best = float(losses.min()), doses[losses.argmin()]
        self.chance = float(outcomes.cured.reshape(-1, count)[losses.argmin()] @ self.weights)
        return True

    def explore(self, count: int) -> None:
        """Try regular protocols of all sizes and rhythms, and no treatment."""
        rng, n = self.rng, len(self.hours)
        wanted = np.zeros((count, *self.best.shape))
        for schedule in wanted[1:]:
            for d, largest in enumerate(self.largest):
                if d == 0 or rng.random() < 0.3:
                    gap = int(n ** rng.random()) if rng.random() < 0.7 else max(1, int(168 // self._spacing))
                    first = int(rng.integers(n) * rng.random()) if rng.random() < 0.2 else 0
                due = np.arange(first, n, gap)
                size = largest if rng.random() < 0.4 else rng.uniform(self.step, largest)
                schedule[due[: round((len(due) + 0.49) ** rng.random())], d] = size
        self.consider(wanted)

    def evolve(self, rounds: int, width: int, parents: int = 1, patience: int = 6) -> None:
        """Try `width` variations of the best few, until `patience` rounds bring nothing."""
        idle = 0
        for _ in range(rounds):
            leaders = [it for _, it in sorted(self._tried.values(), key=lambda pair: pair[0])[:parents]]
            better = self.consider([self._varied(leaders[i % len(leaders)]) for i in range(width)])
            if (idle := 0 if better else idle + 1) >= patience:
                break

    def resize(self, shares: tuple[float, ...] = (0.08, 0.03, 0.0), *, thorough: bool = False) -> None:
        """Pattern search on the amount of each drug, in steps of these shares of it, or of one dose step."""
        moves = [_at_the_end, _throughout] if thorough else [_at_the_end]
        drugs = self.best.shape[1]
        for share in shares:
            idle = 0
            for turn in range(40 * drugs):
                d = turn % drugs
                amount = self.step * max(1, round(share * self.best[:, d].sum() / self.step))
                trials = [move(self.best, d, change) for move in moves for change in (-amount, amount)]
                if (idle := 0 if self.consider(trials) else idle + 1) >= drugs:
                    break

    @property
    def _spacing(self) -> float:
        return float(self.hours[1]) if len(self.hours) > 1 else 24.0

    def _varied(self, parent: Floats) -> Floats:
        child, n = parent.copy(), len(parent)
        for _ in range(self.rng.geometric(0.5)):
            move, pick, other, drug, size, reach, sign = self.rng.random(7)
            d, sign = int(drug * child.shape[1]), 1 if sign < 0.5 else -1
            given = np.flatnonzero(child.any(axis=1))
            slot = given[int(pick * len(given))] if len(given) else 0
            amount = self.step * round((self.largest[d] / self.step) ** (size**2))
            moved = min(n - 1, max(0, slot + sign * int((n / 3 + 1) ** (reach**1.5))))
            if move < 0.2:
                child[slot, d] = max(0, child[slot, d] + sign * amount)
            elif move < 0.35:
                child = _at_the_end(child, d, -amount)
            elif move < 0.42:
                child = _throughout(child, d, sign * amount)
            elif move < 0.48:
                child[moved if other < 0.5 else int(reach * n), d] += amount
            elif move < 0.7 and len(given):
                amount = child[slot, d] if size > 0.7 else min(amount, child[slot, d])
                child[slot, d] -= amount
                child[given[int(other * len(given))] if move < 0.63 else moved, d] += amount
            elif move < 0.88:
                doses, child[slot] = child[slot].copy(), 0
                child[moved] += doses
            else:  # this injection and all after it
                later = given[given >= slot]
                doses, child[later] = child[later], 0
                np.add.at(child, np.clip(later + moved - slot, 0, n - 1), doses)
        return child


def _at_the_end(schedule: Floats, d: int, change: float) -> Floats:
    """With `change` added to the last dose of drug `d`, or taken from the last doses."""
    changed, sums = schedule.copy(), schedule[:, d].cumsum()
    if change > 0:
        changed[sums.argmax(), d] += change
    else:
        changed[:, d] = np.diff(np.minimum(sums, max(0, sums[-1] + change)), prepend=0).round(9)
    return changed


def _throughout(schedule: Floats, d: int, change: float) -> Floats:
    """With `change` spread over all the doses of drug `d`."""
    changed = schedule.copy()
    changed[:, d] *= max(0, 1 + change / max(schedule[:, d].sum(), 1e-9))
    return changed
