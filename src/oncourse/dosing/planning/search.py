"""Search for the best-ranked schedule over a weighted set of possible patients.

Success is a cliff and doses are whole steps, so the search compares schedules and takes no gradients.
A schedule here is the choices (slot, drug) of a Grid.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oncourse.arrays import Floats
from oncourse.dosing.model.system import Columns
from oncourse.dosing.outcomes import run_course
from oncourse.dosing.planning import containment, moves
from oncourse.dosing.planning.grid import Grid
from oncourse.dosing.safety import SAFE, WORST, Rank, ranks, untreated_breaches

# Among equally good schedules, the one with the fewest and earliest doses wins. These are for a tumour and
# up to USUAL_DOSES doses. Other goals have no scale that says what is negligible, so they get a hundredth.
PER_DOSE, PER_DELAY, USUAL_DOSES = 1e-4, 2e-5, 60
# Where a condition binds, first guesses are also tried at these shares of their doses.
REDUCTIONS = (0.85, 0.7, 0.55, 0.4, 0.25)
MOST_SOLVES = 100_000  # in one batch, to bound the memory


@dataclass(frozen=True)
class Evolution:
    rounds: int
    width: int  # variations in a round
    parents: int = 1  # the best few, which they are variations of
    patience: int = 2  # it ends after so many rounds with no gain


class Search:
    """`allowed` is the weight of patients who may have a breach. `margin` is as in the model file."""

    def __init__(
        self,
        grid: Grid,
        patients: tuple[Columns, Floats],
        rng: np.random.Generator,
        margin: float,
        allowed: float,
    ) -> None:
        self.grid, self.model, (self.columns, self.weights), self.rng = grid, grid.model, patients, rng
        self.margin, self.allowed = margin, allowed
        self.best, self.rank = np.zeros(grid.shape), WORST
        self.chance = self.breach = 0.0  # of the best
        self.constrained = False  # whether any schedule was turned down for its breaches
        self._tried: dict[bytes, tuple[Rank, Floats]] = {}
        self._untreated = np.zeros((len(self.weights), len(self.model.goal.conditions)), bool)
        most = self.model.treat_hours / max(grid.spacing, self.model.regimen.hours_between)
        scale = min(1, USUAL_DOSES / most) * (1 if self.model.goal.kind == "tumour" else 0.01)
        self._burden = scale * (PER_DOSE + PER_DELAY * grid.starts / self.model.treat_hours)

    def consider(self, wanted: Floats | Sequence[Floats]) -> bool:
        """Try these schedules, once brought within the limits. True if one is the best so far."""
        before = self.rank
        self._ranks(np.asarray(wanted))
        return self.rank < before

    def start_from(self, guesses: Floats | Sequence[Floats]) -> None:
        """Try them and, if a condition binds, smaller versions of them down to no treatment."""
        self.consider(guesses)
        if self.constrained:
            smaller = [share * guess for guess in guesses for share in REDUCTIONS]
            self.consider([*smaller, *np.floor(smaller), np.zeros(self.grid.shape)])

    def explore(self, count: int) -> None:
        self.consider([np.zeros(self.grid.shape), *moves.regular(self.grid, count, self.rng)])

    def contain(self, count: int) -> None:
        """Try `count` threshold rules, and twice as many near the best, on whatever worsens untreated."""
        goal, grid, rng = self.model.goal, self.grid, self.rng
        worsening = goal.breaches.start + np.flatnonzero(self.weights @ self._untreated > self.allowed)
        for watched in [*worsening.tolist(), *[len(goal.watched) - 1] * bool(goal.event)]:
            rules, tried = containment.random_rules(count, rng), list[tuple[Rank, Floats]]()
            for spread in (0.2, 0.06, 0):
                found = self._ranks(containment.follow(grid, self.columns, self.weights, watched, rules))
                tried = sorted([*tried, *zip(found, rules, strict=True)], key=lambda pair: pair[0])[:4]
                rules = containment.varied_rules(np.array([it for _, it in tried]), count, spread, rng)

    def evolve(self, effort: Evolution) -> None:
        idle = 0
        for _ in range(effort.rounds):
            leaders = sorted(self._tried.values(), key=lambda pair: pair[0])[: effort.parents]
            parents = [leaders[i % len(leaders)][1] for i in range(effort.width)]
            better = self.consider([moves.varied(parent, self.grid.top, self.rng) for parent in parents])
            if (idle := 0 if better else idle + 1) >= effort.patience:
                break

    def resize(self, shares: tuple[float, ...] = (0.08, 0.03, 0.0), *, thorough: bool = False) -> None:
        """Pattern search on the amount of each drug, in steps of these shares of it, or of one rung."""
        drugs = self.best.shape[1]
        for share in shares:
            idle = 0
            for turn in range(40 * drugs):
                d, kinds = turn % drugs, [moves.at_the_end]
                kinds += [moves.throughout] * (thorough or self.constrained) + [
                    moves.at_the_peak
                ] * self.constrained
                amount = max(1, round(share * self.best[:, d].sum()))
                trials = [move(self.best, d, change) for move in kinds for change in (-amount, amount)]
                if (idle := 0 if self.consider(trials) else idle + 1) >= drugs:
                    break

    def _ranks(self, wanted: Floats) -> list[Rank]:
        legal = self.grid.legal(wanted)
        keys = [it.tobytes() for it in legal]
        fresh = list({key: row for row, key in enumerate(keys) if key not in self._tried}.values())
        size = max(1, MOST_SOLVES // len(self.weights))
        for first in range(0, len(fresh), size):
            self._solve(legal[fresh[first : first + size]])
        return [self._tried[key][0] for key in keys]

    def _solve(self, choices: Floats) -> None:
        model, goal, count = self.model, self.model.goal, len(self.weights)
        schedules, burden = self.grid.schedules(choices), choices.any(axis=2) @ self._burden
        rows = np.arange(len(choices))
        if self.rank.tier == SAFE and not goal.event and not goal.rewarded:
            # No other term of the loss is negative, so a schedule whose doses alone cost more cannot win.
            rows = np.flatnonzero(schedules.totals() @ goal.dose_price + burden < self.rank.figure)
            self._tried |= {it.tobytes(): (WORST, it) for it in choices}
            if not len(rows):
                return
        columns = {name: np.tile(column, len(rows)) for name, column in self.columns.items()}
        outcomes = run_course(model, columns, schedules[rows.repeat(count)], rough=True, margin=self.margin)
        breach = outcomes.breach.reshape(-1, count) @ self.weights
        if not self.constrained and breach.max() > self.allowed:
            self.constrained, self._untreated = (
                True,
                untreated_breaches(model, self.columns, count, rough=True),
            )
        found = ranks(model, outcomes, self.weights, self._untreated, self.allowed, burden[rows])
        self._tried |= {it.tobytes(): (rank, it) for it, rank in zip(choices[rows], found, strict=True)}
        if min(found) < self.rank:
            row = found.index(min(found))
            self.rank, self.best, self.breach = found[row], choices[rows[row]], float(breach[row])
            self.chance = float(outcomes.success.reshape(-1, count)[row] @ self.weights)
