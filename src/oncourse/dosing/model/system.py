"""A checked system of equations: its names resolved, its expressions parsed and put in order."""

import functools
import graphlib
import math
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from oncourse.arrays import Floats
from oncourse.dosing.model.dynamics import Dynamics, Event
from oncourse.dosing.model.expression import NAME, TIME, Expression, parse, start_of
from oncourse.errors import InputError, suggest

BUILT_IN_NAMES = {"t": TIME, "time": TIME, "pi": math.pi}
MAX_TOKENS = 50_000

# Each patient's own values of some states (on day 0) and parameters.
Columns = dict[str, Floats]


class Jump(NamedTuple):
    """An event's expressions."""

    when: Expression
    priority: Expression
    changes: dict[str, Expression]


class System:
    def __init__(self, spec: Dynamics, source: str) -> None:
        self.source, self.name = source, spec.name or source
        self.states, self.parameters = (*spec.states,), (*spec.parameters,)
        self._check_names(spec)
        declared = {*self.states, *self.parameters, *spec.definitions}
        self._builtin: dict[str, Any] = {
            name: it for name, it in BUILT_IN_NAMES.items() if name not in declared
        }
        changing = (*self.states, *spec.definitions)
        self._known = {*declared, *self._builtin, TIME, *map(start_of, changing)}
        self._tokens = 0
        self.used: set[str] = set()  # the names that some expression mentions

        day_zero = {start_of(name): Expression((name,)) for name in changing}
        for table in ("parameters", "states", "definitions"):
            for name, text in getattr(spec, table).items():
                day_zero[name] = self.parsed(text, f"[{table}] {name}")
        self._day_zero = self._in_order(day_zero)
        self.definitions = {name: it for name, it in self._day_zero.items() if name in spec.definitions}
        self.equations = [self.parsed(spec.equations[name], f"[equations] {name}") for name in self.states]
        self.events = {name: self._jump(event, f"[events.{name}]") for name, event in spec.events.items()}

    def fail(self, problem: str) -> NoReturn:
        raise InputError(f"{self.source}: {problem}")

    def day_zero(self, columns: Mapping[str, Any], *, fill: bool = False) -> dict[str, Any]:
        """Every name's value on day 0. The file supplies what `columns` lacks and, with `fill`, its NaNs."""
        values: dict[str, Any] = {TIME: 0.0}
        for name, expression in self._day_zero.items():
            values[name] = columns[name] if name in columns else expression(values)
            if fill:
                values[name] = np.where(np.isnan(values[name]), expression(values), values[name])
        return values

    def at(self, day_zero: Mapping[str, Any], day: Any, states: Iterable[Any]) -> dict[str, Any]:
        """Every name's value on a later day, given the value of each state then."""
        values = {**day_zero, TIME: day, **dict(zip(self.states, states, strict=True))}
        for name, expression in self.definitions.items():
            values[name] = expression(values)
        return values

    @functools.cached_property
    def typical(self) -> dict[str, float]:
        """Day 0 for a patient of whom nothing is given."""
        return {name: float(value) for name, value in self.day_zero({}).items()}

    def parsed(self, text: str | float, where: str) -> Expression:
        expression = parse(text, f"{self.source}: {where}")
        self._tokens += len(expression.postfix)
        if self._tokens > MAX_TOKENS:
            self.fail(f"the expressions hold over {MAX_TOKENS:,} terms in all. Share some in [definitions].")
        for name in expression.names:
            if name not in self._known:
                known = sorted(each for each in self._known if "(" not in each or "(" in name)
                self.fail(f"{where} uses the unknown symbol {name!r}. {suggest(name, known)}")
        self.used.update(expression.names)
        swap = self._builtin
        return Expression(tuple(swap.get(it, it) if isinstance(it, str) else it for it in expression.postfix))

    def _jump(self, event: Event, where: str) -> Jump:
        for name in event.set:
            if name in self.parameters:
                self.fail(
                    f"{where} sets the parameter {name!r}, which cannot change. "
                    'Move it to [states], with the equation "0".'
                )
        self.check_among(f"{where} set", event.set, self.states, "state")
        changes = {name: self.parsed(text, f"{where} set.{name}") for name, text in event.set.items()}
        return Jump(
            self.parsed(event.when, f"{where} when"),
            self.parsed(event.priority, f"{where} priority"),
            changes,
        )

    def _in_order(self, expressions: dict[str, Expression]) -> dict[str, Expression]:
        graph = {name: expression.names for name, expression in expressions.items()}
        try:
            order = list(graphlib.TopologicalSorter(graph).static_order())
        except graphlib.CycleError as error:
            self.fail(f"{' -> '.join(error.args[1])} is a circle of definitions. Give one of them a number.")
        return {name: expressions[name] for name in order if name != TIME}

    def _check_names(self, spec: Dynamics) -> None:
        if not self.states:
            self.fail("the model has no states. Give [states] and [equations], or sbml.")
        seen: dict[str, str] = {}
        for table in ("parameters", "states", "definitions"):
            for name in getattr(spec, table):
                if not re.fullmatch(NAME, name):
                    self.fail(
                        f"[{table}] has {name!r}. A name is letters, digits and _, with no digit first."
                    )
                if name in seen:
                    self.fail(f"{name!r} is in both [{seen[name]}] and [{table}]. Rename one.")
                seen[name] = table
        self.check_among("[equations]", spec.equations, self.states, "state")
        for state in self.states:
            if state not in spec.equations:
                self.fail(
                    f'the state {state!r} has no equation. Add one to [equations]: "0" if it is constant.'
                )

    def check_among(self, where: str, names: Iterable[str], known: Collection[str], kind: str) -> None:
        for name in names:
            if name not in known:
                self.fail(f"{where} names {name!r}, which is no {kind}. {suggest(name, known)}")
