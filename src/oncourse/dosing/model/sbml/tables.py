"""From the elements of an SBML model to parameters, states, definitions, equations and events."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from oncourse.dosing.model.expression import parse
from oncourse.dosing.model.sbml.document import Document
from oncourse.dosing.model.sbml.mathml import Formulas
from oncourse.errors import InputError


def read_sbml(text: str, source: str, time_unit: str | None) -> dict[str, dict[str, Any]]:
    """The tables of a model file, with time in days.

    A species is a concentration unless it has only substance units, as in SBML's own formulas.
    """
    return _Reader(Document(text, source), time_unit).tables()


def _with_math(elements: Iterable[Any]) -> list[Any]:
    """SBML lets an element go without its math, and it then has no effect."""
    return [it for it in elements if it is not None and it.isSetMath()]


class _Reader:
    def __init__(self, document: Document, time_unit: str | None) -> None:
        self.source, self.model, self.refuse = document.source, document.model, document.refuse
        model = self.model
        if _with_math(model.getListOfConstraints()):
            self.refuse("a constraint (use [success] always)")
        rules = _with_math(model.getListOfRules())
        if any(rule.isAlgebraic() for rule in rules):
            self.refuse("an algebraic rule")
        self.made: set[str] = set()
        self.formulas = Formulas(document, document.units_a_day(time_unit), self._new_name)
        self.values = self._values()
        self.definitions = {it.getVariable(): self.formulas.of(it) for it in rules if it.isAssignment()}
        self.changes = {it.getVariable(): self.formulas.of(it) for it in rules if it.isRate()}
        self.events = self._events()
        self.jumping = {name for event in self.events.values() for name in event["set"]}
        initial = {
            it.getSymbol(): self.formulas.of(it) for it in _with_math(model.getListOfInitialAssignments())
        }
        for name in (*self.definitions, *self.changes, *self.jumping, *initial):
            if name not in self.values:
                self.refuse(f"a rule or an assignment for {name!r}, which it does not declare")
        self.values |= initial
        self.amounts: dict[str, str] = {}
        flows = self._reactions()
        for species in model.getListOfSpecies():
            self._add_species(species, flows[species.getId()])

    def tables(self) -> dict[str, dict[str, Any]]:
        values = {name: value for name, value in self.values.items() if name not in self.definitions}
        for name, value in values.items():
            if isinstance(value, float) and not math.isfinite(value):
                raise InputError(f"{self.source} gives {name!r} no finite value. Give it one.")
        moving = {*self.changes, *(name for event in self.events.values() for name in event["set"])}
        states = {name: value for name, value in values.items() if name in moving}
        rates = {rate: self._rate_of(name) for name, rate in self.formulas.rates.items()}
        parts = {name: text for text, name in self.formulas.parts.items()}
        per_day = self.formulas.units_a_day
        return {
            "parameters": {name: value for name, value in values.items() if name not in states},
            "states": states,
            "definitions": self.definitions | rates | parts,
            "equations": {
                it: f"{per_day!r}*({self.changes[it]})" if it in self.changes else 0 for it in states
            },
            "events": self.events,
        }

    def _new_name(self, name: str) -> str:
        while name in self.made or self.model.getElementBySId(name):
            name += "_"
        self.made.add(name)
        return name

    def _values(self) -> dict[str, float | str]:
        model = self.model
        values: dict[str, float | str] = {}
        for species in model.getListOfSpecies():
            amount, size = species.isSetInitialAmount(), species.getCompartment()
            value = species.getInitialAmount() if amount else species.getInitialConcentration()
            if not amount and not species.isSetInitialConcentration():
                value = math.nan
            elif amount == self._is_concentration(species):
                value = f"{value!r}{'/' if amount else '*'}{size}"
            values[species.getId()] = value
        for it in model.getListOfParameters():
            values[it.getId()] = it.getValue() if it.isSetValue() else math.nan
        for it in model.getListOfCompartments():
            values[it.getId()] = it.getSize() if it.isSetSize() else 1.0
        for reaction in model.getListOfReactions():
            for it in (*reaction.getListOfReactants(), *reaction.getListOfProducts()):
                if it.isSetId() and model.getLevel() > 2:
                    values[it.getId()] = _stoichiometry(it)
        return values

    def _events(self) -> dict[str, dict[str, Any]]:
        events: dict[str, dict[str, Any]] = {}
        for number, event in enumerate(self.model.getListOfEvents(), 1):
            name = event.getId() or self._new_name(f"event{number}")
            if _with_math([event.getDelay()]):
                self.refuse(f"an event with a delay, {name!r}")
            for trigger in _with_math([event.getTrigger()]):
                assignments = _with_math(event.getListOfEventAssignments())
                events[name] = {
                    "when": self.formulas.of(trigger),
                    "set": {it.getVariable(): self.formulas.of(it) for it in assignments},
                    "at_start": not trigger.getInitialValue(),
                    "persistent": trigger.getPersistent(),
                    "values_from_trigger": event.getUseValuesFromTriggerTime(),
                }
                for priority in _with_math([event.getPriority()]):
                    events[name]["priority"] = self.formulas.of(priority)
        self._refuse_lotteries(events)
        return events

    def _refuse_lotteries(self, events: dict[str, dict[str, Any]]) -> None:
        """SBML draws lots between events of equal priority, and a result must not hang on that."""
        ranked = [(name, event) for name, event in events.items() if "priority" in event]
        for (name, first), (other, second) in itertools.permutations(ranked, 2):
            if first["when"] != second["when"] or _rank(first["priority"]) != _rank(second["priority"]):
                continue
            read = [] if second["values_from_trigger"] else [*second["set"].values()]
            read += [] if second["persistent"] else [second["when"]]
            names = {*second["set"], *(it for text in read for it in parse(text).names)}
            if not names.isdisjoint([*first["set"], *self.definitions]):
                self.refuse(
                    f"events whose order is left to chance by equal priorities, {name!r} and {other!r}"
                )

    def _reactions(self) -> dict[str, list[str]]:
        """Define each reaction's rate, and return the terms that it adds to each species' amount."""
        flows: dict[str, list[str]] = defaultdict(list)
        for reaction in self.model.getListOfReactions():
            name, law = reaction.getId(), reaction.getKineticLaw()
            if reaction.isSetFast() and reaction.getFast():
                self.refuse(f"a fast reaction, {name!r}")
            if law is None:
                self.refuse(f"a reaction with no kinetic law, {name!r}")
            local = {}
            for it in map(law.getParameter, range(law.getNumParameters())):
                local[it.getId()] = renamed = self._new_name(f"{name}_{it.getId()}")
                self.values[renamed] = it.getValue() if it.isSetValue() else math.nan
            self.definitions[name] = self.formulas.of(law, local)
            for sign, side in (("-", reaction.getListOfReactants()), ("", reaction.getListOfProducts())):
                for it in side:
                    count = it.getId() if it.getId() in self.values else repr(_stoichiometry(it))
                    if it.isSetStoichiometryMath():
                        count = self.formulas.of(it.getStoichiometryMath())
                    flows[it.getSpecies()].append(f"{sign}{count}*{name}")
        return flows

    def _add_species(self, species: Any, flows: list[str]) -> None:
        name, size, changes = species.getId(), species.getCompartment(), self.changes
        if name in self.definitions:
            return
        fixed = species.getBoundaryCondition() or species.getConstant()
        factor = species.getConversionFactor() or self.model.getConversionFactor() or "1"
        flow = "0" if fixed else f"{factor}*{self.formulas.joined('+', flows)}"
        diluted = self._is_concentration(species)
        if name in changes and not (diluted and size in self.jumping):
            if diluted and size in self.definitions and self.events:
                self.refuse(
                    f"events, and a rate rule for a concentration whose compartment has a formula, {name!r}"
                )
        elif diluted and (size in self.definitions or size in self.jumping):
            # Reactions conserve the amount, so where the size has no derivative, the amount is the state.
            self.amounts[name] = amount = self._new_name(f"{name}_amount")
            self.values[amount] = value = self.values[name]
            if species.isSetInitialAmount() and not _with_math([self.model.getInitialAssignment(name)]):
                self.values[amount] = species.getInitialAmount()
            elif isinstance(value, str) or math.isfinite(value):
                self.values[amount] = f"({value})*{size}"
            self.definitions[name] = f"{amount}/{size}"
            for event in self.events.values():
                if name in event["set"]:
                    rivals = [
                        it for it in self.events.values() if it is not event and it["when"] == event["when"]
                    ]
                    if event["values_from_trigger"] and any(
                        size in it["set"] or size in self.definitions for it in rivals
                    ):
                        self.refuse(
                            f"an event that sets {name!r} at the instant when another may resize its compartment"
                        )
                    event["set"][amount] = f"{event['set'].pop(name)}*{size}"
            if name in changes:
                changes[amount] = f"{size}*{changes.pop(name)} + {name}*{changes.get(size, 0)}"
            elif not fixed:
                changes[amount] = flow
        elif diluted and size in changes:
            changes[name] = f"({flow} - {name}*({changes[size]}))/{size}"
        elif not fixed:
            changes[name] = f"{flow}/{size}" if diluted else flow

    def _rate_of(self, name: str) -> str:
        if name in self.amounts:
            size = self.model.getSpecies(name).getCompartment()
            return f"({self._rate_of(self.amounts[name])} - {name}*{self._rate_of(size)})/{size}"
        if name in self.definitions or name not in self.values:
            self.refuse(f"the rateOf something that a formula gives, {name[:40]!r}")
        return f"({self.changes.get(name, 0)})"

    def _is_concentration(self, species: Any) -> bool:
        compartment = self.model.getCompartment(species.getCompartment())
        point = compartment is not None and compartment.getSpatialDimensionsAsDouble() == 0
        return not (species.getHasOnlySubstanceUnits() or point)


def _rank(priority: str) -> float | str:
    expression = parse(priority)
    return priority if expression.names else float(expression({}))


def _stoichiometry(reference: Any) -> float:
    count = reference.getStoichiometry()
    return float((1 if math.isnan(count) else count) / reference.getDenominator())
