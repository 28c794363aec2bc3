"""An SBML model as the tables of a model file. What cannot be carried over is refused by name."""

import math
from collections import defaultdict
from typing import Any, NoReturn

from oncourse.dosing.model.expression import FUNCTIONS, MAX_DEPTH, MAX_LENGTH
from oncourse.errors import InputError, import_extra

SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
MAX_XML_DEPTH = 200

_INFIX = {"plus": "+", "times": "*", "minus": "-", "divide": "/", "power": "^"}
_RELATIONS = {"lt": "<", "leq": "<=", "gt": ">", "geq": ">=", "eq": "==", "neq": "!="}
_TEMPLATES = {
    "ceiling": "ceil({0})",
    "root": "({1}^(1/{0}))",
    "log": "(ln({1})/ln({0}))",
    "not": "({0} == 0)",
    "sinh": "((exp({0}) - exp(-{0}))/2)",
    "cosh": "((exp({0}) + exp(-{0}))/2)",
    "exponentiale": repr(math.e),
    "pi": repr(math.pi),
    "true": "1",
    "false": "0",
}


def read_sbml(text: str, source: str, time_unit: str | None) -> dict[str, dict[str, float | str]]:
    """Parameters, states, definitions and equations, with time in days.

    A species is a concentration unless it has only substance units, as in SBML's own formulas.
    """
    _check_xml(text, source)
    libsbml = import_extra("libsbml", "sbml", f"Reading {source}")
    document = libsbml.readSBMLFromString(text)
    return _Reader(libsbml, document, source, time_unit).tables()


def _check_xml(text: str, source: str) -> None:
    """libsbml recurses as deep as the file goes, and expands entities."""
    from xml.parsers import expat

    depth = 0

    def move(by: int) -> None:
        nonlocal depth
        if (depth := depth + by) > MAX_XML_DEPTH:
            raise InputError(f"{source} is nested more than {MAX_XML_DEPTH} deep, which is the limit.")

    def refuse_doctype(*_: object) -> None:
        raise InputError(f"{source} has a DOCTYPE, which SBML does not use. Remove it.")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = lambda *_: move(1), lambda _: move(-1)
    parser.StartDoctypeDeclHandler = refuse_doctype
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise InputError(f"{source} is not valid SBML: {error}.") from error


class _Reader:
    def __init__(self, libsbml: Any, document: Any, source: str, time_unit: str | None) -> None:
        self.libsbml, self.document, self.source = libsbml, document, source
        self.model = document.getModel()
        self._refuse_the_unsupported()
        self.per_day = 86400 / (SECONDS[time_unit] if time_unit else self._declared_seconds())
        self.terms_left = 50 * MAX_LENGTH

    def refuse(self, what: str) -> NoReturn:
        raise InputError(f"{self.source} has {what}, which oncourse does not support. Remove or rewrite it.")

    def tables(self) -> dict[str, dict[str, float | str]]:
        model = self.model
        rules = model.getListOfRules()
        definitions = {it.getVariable(): self.formula(it) for it in rules if it.isAssignment()}
        changes = {it.getVariable(): self.formula(it) for it in rules if it.isRate()}
        values = self._values()
        for name in (*definitions, *changes, *values):
            if not (model.getSpecies(name) or model.getParameter(name) or model.getCompartment(name)):
                self.refuse(
                    f"a variable stoichiometry, or another rule for no species or parameter, {name!r}"
                )
        self._add_reactions(values, definitions, changes)
        for name in definitions:
            values.pop(name, None)
        for name, value in values.items():
            if isinstance(value, float) and not math.isfinite(value):
                raise InputError(f"{self.source} gives {name!r} no finite value. Give it one.")
        order = [name for name in values if name in changes]
        return {
            "parameters": {name: value for name, value in values.items() if name not in changes},
            "states": {name: values[name] for name in order},
            "definitions": dict(definitions),
            "equations": {name: f"{self.per_day!r}*({changes[name]})" for name in order},
        }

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
        return values | {it.getSymbol(): self.formula(it) for it in model.getListOfInitialAssignments()}

    def _add_reactions(
        self, values: dict[str, float | str], definitions: dict[str, str], changes: dict[str, str]
    ) -> None:
        flows: dict[str, list[str]] = defaultdict(list)
        for reaction in self.model.getListOfReactions():
            name, law = reaction.getId(), reaction.getKineticLaw()
            if reaction.isSetFast() and reaction.getFast():
                self.refuse(f"a fast reaction, {name!r}")
            if law is None:
                self.refuse(f"a reaction with no kinetic law, {name!r}")
            local = {}
            for it in (law.getParameter(i) for i in range(law.getNumParameters())):
                renamed = f"{name}_{it.getId()}"
                while renamed in values or self.model.getElementBySId(renamed):
                    renamed += "_"
                local[it.getId()], values[renamed] = renamed, it.getValue() if it.isSetValue() else math.nan
            definitions[name] = self.formula(law, local)
            for sign, side in (("-", reaction.getListOfReactants()), ("+", reaction.getListOfProducts())):
                for it in side:
                    if it.isSetStoichiometryMath():
                        self.refuse(f"stoichiometryMath, in reaction {name!r}")
                    count = 1.0 if math.isnan(it.getStoichiometry()) else it.getStoichiometry()
                    flows[it.getSpecies()].append(f"{sign} {count / it.getDenominator()!r}*{name}")
        for species in self.model.getListOfSpecies():
            name, size = species.getId(), species.getCompartment()
            if name in definitions or name in changes:
                continue
            fixed = species.getBoundaryCondition() or species.getConstant()
            terms = "0" if fixed else " ".join(["0", *flows[name]])
            if not self._is_concentration(species):
                change = terms
            elif size in definitions:
                self.refuse(f"a compartment whose size is set by an assignment rule, {size!r}")
            elif size in changes:  # the amount is conserved as the volume changes
                change, fixed = f"({terms} - {name}*({changes[size]}))/{size}", False
            else:
                change = f"({terms})/{size}"
            if not fixed:
                changes[name] = change

    def _is_concentration(self, species: Any) -> bool:
        compartment = self.model.getCompartment(species.getCompartment())
        point = compartment is not None and compartment.getSpatialDimensionsAsDouble() == 0
        return not (species.getHasOnlySubstanceUnits() or point)

    def formula(self, element: Any, names: dict[str, str] | None = None) -> str:
        if not element.isSetMath():
            self.refuse(f"a {element.getElementName()} with no math")
        return self._text(element.getMath(), names or {}, 0)

    def _text(self, node: Any, names: dict[str, str], depth: int) -> str:
        if depth > MAX_DEPTH:
            self.refuse(f"a formula nested more than {MAX_DEPTH} deep")
        operands = [self._text(node.getChild(i), names, depth + 1) for i in range(node.getNumChildren())]
        text = self._node(node, operands, names, depth)
        self.terms_left -= 1
        if len(text) > MAX_LENGTH or self.terms_left < 0:
            self.refuse(f"a formula of over {MAX_LENGTH:,} characters, once its functions are written out")
        return text

    def _node(self, node: Any, operands: list[str], names: dict[str, str], depth: int) -> str:
        kind, sbml = node.getType(), self.libsbml
        if node.isNumber() or kind == sbml.AST_NAME_AVOGADRO:
            if not math.isfinite(node.getValue()):
                self.refuse("an infinite or undefined number in a formula")
            return f"({node.getValue()!r})"
        if kind == sbml.AST_NAME:
            return names.get(node.getName(), str(node.getName()))
        if kind == sbml.AST_NAME_TIME:
            free = [name for name in ("time", "t") if not self.model.getElementBySId(name)]
            return f"({free[0]}*{self.per_day!r})" if free else self.refuse("elements named both t and time")
        if kind == sbml.AST_FUNCTION:
            function = self.model.getFunctionDefinition(node.getName())
            if function is None or function.getBody() is None or function.getNumArguments() != len(operands):
                self.refuse(f"a call that matches no function definition, {node.getName()!r}")
            arguments = {function.getArgument(i).getName(): it for i, it in enumerate(operands)}
            return self._text(function.getBody(), arguments, depth + 1)
        name = str(node.getOperatorName() or node.getName())
        if kind in (sbml.AST_FUNCTION_DELAY, sbml.AST_FUNCTION_RATE_OF):
            self.refuse("a delay" if kind == sbml.AST_FUNCTION_DELAY else "rateOf")
        if not node.hasCorrectNumberArguments():
            self.refuse(f"{name!r} with {len(operands)} arguments")
        if name == "minus" and len(operands) == 1:
            return f"(-{operands[0]})"
        if name in _INFIX:
            return f"({f' {_INFIX[name]} '.join(operands) or int(name == 'times')})"
        if name in _RELATIONS:
            pairs = zip(operands, operands[1:], strict=False)  # noqa: RUF007
            return f"({'*'.join(f'({a} {_RELATIONS[name]} {b})' for a, b in pairs)})"
        if name in ("and", "or"):
            joined = ("*" if name == "and" else " + ").join(f"({it} != 0)" for it in operands)
            return f"({joined or int(name == 'and')} != 0)"
        if name == "piecewise":
            text = operands.pop() if len(operands) % 2 else "(0/0)"
            while operands:
                text = f"if({operands.pop()}, {operands.pop()}, {text})"
            return text
        if name in _TEMPLATES:
            implied = {"root": ["2"], "log": ["10"]}.get(name, []) if len(operands) == 1 else []
            return _TEMPLATES[name].format(*implied, *operands)
        if name in FUNCTIONS:
            return f"{name}({', '.join(operands)})"
        self.refuse(f"the function {name!r}")

    def _declared_seconds(self) -> float:
        """The length of one unit of time. A file that declares none is taken to be in days."""
        name = self.model.getTimeUnits() or "time"
        definition = self.model.getUnitDefinition(name)
        if definition is None and name != "second":
            return 86400
        units = list(definition.getListOfUnits()) if definition else []
        seconds = 1.0
        if len(units) == 1 and units[0].isSecond() and units[0].getExponentAsDouble() == 1:
            seconds = units[0].getMultiplier() * 10.0 ** units[0].getScale()
        if not seconds > 1:  # seconds are what editors write when nobody chose a unit
            raise InputError(
                f"{self.source} declares its time in seconds or in no unit of time, which is seldom meant. "
                f'Say which in the model file, as in sbml_time_unit = "day": one of {", ".join(SECONDS)}.'
            )
        return seconds

    def _refuse_the_unsupported(self) -> None:
        document, model = self.document, self.model
        namespaces = document.getNamespaces()
        for uri in (namespaces.getURI(i) for i in range(namespaces.getLength())):
            parts = uri.split("/")
            is_package = "/sbml/level3/" in uri and len(parts) > 7
            if is_package and parts[6] not in ("layout", "render"):  # these two only draw the model
                self.refuse(f"the SBML package {parts[6]!r}")
        for error in (document.getError(i) for i in range(document.getNumErrors())):
            if error.isError() or error.isFatal():
                cause = " ".join(error.getShortMessage().split())
                raise InputError(f"{self.source} is not valid SBML: line {error.getLine()}: {cause}.")
        if model is None:
            raise InputError(f"{self.source} holds no SBML model.")
        for event in model.getListOfEvents():
            self.refuse(f"an event, {event.getId() or event.getName()!r} (doses belong in a schedule)")
        if model.getNumConstraints():
            self.refuse("a constraint (use [success] always)")
        if any(rule.isAlgebraic() for rule in model.getListOfRules()):
            self.refuse("an algebraic rule")
        if any(it.isSetConversionFactor() for it in (model, *model.getListOfSpecies())):
            self.refuse("a conversionFactor")
