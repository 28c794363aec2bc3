"""MathML as the text of expressions."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from oncourse.dosing.model.expression import FUNCTIONS, TIME
from oncourse.dosing.model.sbml.document import MAX_XML_DEPTH, Document
from oncourse.dosing.model.system import BUILT_IN_NAMES, MAX_TOKENS
from oncourse.errors import InputError

# A part of a formula that is longer or has deeper brackets than this becomes a definition.
LONG, DEEP = 2000, 12

_CHAINS = {"plus": "+", "times": "*", "and": "*", "or": "+", "xor": "+"}
_RELATIONS = {"lt": "<", "leq": "<=", "gt": ">", "geq": ">=", "eq": "==", "neq": "!="}
_RECIPROCALS = {"sec": "cos", "csc": "sin", "cot": "tan", "sech": "cosh", "csch": "sinh", "coth": "tanh"}
_TEMPLATES = {
    "minus": "({0} - {1})",
    "divide": "({0}/{1})",
    "power": "({0}^{1})",
    "ceiling": "ceil({0})",
    "log": "(ln({1})/ln({0}))",
    "quotient": "trunc({0}/{1})",
    "rem": "({0} - {1}*trunc({0}/{1}))",
    "not": "({0} == 0)",
    "implies": "(({0} == 0) + ({1} != 0) != 0)",
    "exponentiale": repr(math.e),
    "pi": repr(math.pi),
    "true": "1",
    "false": "0",
    **{name: f"(1/{of}({{0}}))" for name, of in _RECIPROCALS.items()},
    **{f"arc{name}": f"a{of}(1/{{0}})" for name, of in _RECIPROCALS.items()},
    **{f"arc{name}": f"a{name}({{0}})" for name in _RECIPROCALS.values()},
}


class Formulas:
    """`parts` gathers the definitions that the texts rely on, and `rates` the names given to each rateOf."""

    def __init__(self, document: Document, units_a_day: float, new_name: Callable[[str], str]) -> None:
        self.document, self.units_a_day, self.new_name = document, units_a_day, new_name
        self.parts: dict[str, str] = {}
        self.rates: dict[str, str] = {}
        self._calls: dict[tuple[str, ...], str] = {}
        self._terms = 0

    def of(self, element: Any, names: Mapping[str, str] | None = None) -> str:
        """The math of an element. `names` replaces some of its symbols."""
        if not element.isSetMath():
            self.document.refuse(f"a {element.getElementName()} with no math")
        return self._text(element.getMath(), names or {}, 0)

    def joined(self, operator: str, operands: Iterable[str]) -> str:
        """A sum or a product of any length."""
        text = ""
        for operand in operands:
            text = f"{self._compact(text)} {operator} {operand}" if text else operand
        return f"({text or int(operator == '*')})"

    def _compact(self, text: str) -> str:
        if len(text) <= LONG and max(itertools.accumulate((it == "(") - (it == ")") for it in text)) <= DEEP:
            return text
        if text not in self.parts:
            self.parts[text] = self.new_name(f"part{len(self.parts) + 1}")
        return self.parts[text]

    def _text(self, node: Any, names: Mapping[str, str], depth: int) -> str:
        self._terms += 1
        if depth > MAX_XML_DEPTH or self._terms > MAX_TOKENS:
            self.document.refuse(
                f"over {MAX_TOKENS:,} terms, or a depth of over {MAX_XML_DEPTH}, with its functions written out"
            )
        kind, sbml = node.getType(), self.document.libsbml
        if node.isNumber() or kind == sbml.AST_NAME_AVOGADRO:
            value = repr(node.getValue())
            return f"({ {'inf': '1/0', '-inf': '-1/0', 'nan': '0/0'}.get(value, value) })"
        if kind == sbml.AST_NAME:
            return names.get(node.getName()) or self._declared(node.getName())
        if kind == sbml.AST_NAME_TIME:
            return f"({TIME}*{self.units_a_day!r})"
        if kind == sbml.AST_FUNCTION_DELAY:
            self.document.refuse("a delay")
        name = str(node.getOperatorName() or node.getName())
        if kind != sbml.AST_FUNCTION and not node.hasCorrectNumberArguments():
            self.document.refuse(f"{name!r} with {node.getNumChildren()} arguments")
        children: list[Any] = []
        while True:  # libsbml holds a sum of n terms as n - 1 sums, one inside another
            children[:0] = map(node.getChild, range(node.getNumChildren()))
            if not (children and name in _CHAINS and children[0].getType() == kind != sbml.AST_FUNCTION):
                break
            node = children.pop(0)
        operands = [self._text(child, names, depth + 1) for child in children]
        if kind == sbml.AST_FUNCTION_RATE_OF:
            if operands[0] not in self.rates:
                self.rates[operands[0]] = self.new_name(f"rate{len(self.rates) + 1}")
            return self.rates[operands[0]]
        if kind == sbml.AST_FUNCTION:
            return self._call(name, operands, depth)
        return self._compact(self._operation(name, operands))

    def _declared(self, name: str) -> str:
        if name in BUILT_IN_NAMES and not self.document.model.getElementBySId(name):
            raise InputError(
                f"{self.document.source} uses the symbol {name!r}, which it does not declare. "
                "Declare it, or use MathML's own symbol for the time or for pi."
            )
        return name

    def _call(self, name: str, operands: list[str], depth: int) -> str:
        function = self.document.model.getFunctionDefinition(name)
        if function is None or function.getBody() is None or function.getNumArguments() != len(operands):
            self.document.refuse(f"a call that matches no function definition, {name!r}")
        if (name, *operands) not in self._calls:
            arguments = {function.getArgument(i).getName(): it for i, it in enumerate(operands)}
            self._calls[name, *operands] = self._text(function.getBody(), arguments, depth + 2)
        return self._calls[name, *operands]

    def _operation(self, name: str, operands: list[str]) -> str:
        if name in ("plus", "times"):
            return self.joined(_CHAINS[name], operands)
        if name in _CHAINS:
            joined = self.joined(_CHAINS[name], (f"({it} != 0)" for it in operands))
            return f"mod({joined}, 2)" if name == "xor" else f"({joined} != 0)"
        if name in _RELATIONS:
            return self.joined(
                "*", (f"({a} {_RELATIONS[name]} {b})" for a, b in itertools.pairwise(operands))
            )
        if name == "piecewise":
            text = operands.pop() if len(operands) % 2 else "(0/0)"
            while operands:
                text = self._compact(f"if({operands.pop()}, {operands.pop()}, {text})")
            return text
        if len(operands) == 1:
            if name in ("minus", "min", "max"):
                return f"({'-' * (name == 'minus')}{operands[0]})"
            operands[:0] = {"root": ["(2.0)"], "log": ["10"]}.get(name, [])
        if name == "root" and operands[0] == "(2.0)":
            return f"sqrt({operands[1]})"
        if name in _TEMPLATES:
            return _TEMPLATES[name].format(*operands)
        if name in FUNCTIONS:
            return f"{name}({', '.join(operands)})"
        self.document.refuse(f"the function {name!r}")
