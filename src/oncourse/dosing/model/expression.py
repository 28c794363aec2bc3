"""Arithmetic in a model file: parsed to postfix form, and never handed to Python."""

import functools
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from oncourse.errors import InputError, suggest

MAX_LENGTH = 20_000
MAX_DEPTH = 60
TIME = "time()"  # no name in a file can be spelled like this, so it is always the clock

# A name, a number, or an operation with the count of its operands.
Token = str | float | tuple[str, int]

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
# How tightly each binary operator binds. A sign binds at SIGN, so that -x^2 is -(x^2).
BINDING = {**dict.fromkeys(COMPARISONS, 1), "+": 2, "-": 2, "*": 3, "/": 3, "^": 5, "**": 5}
SIGN = 4
UNARY: tuple[str, ...] = ("exp", "log", "log10", "log2", "sqrt", "abs", "floor", "ceil")
UNARY += ("sin", "cos", "tan", "tanh", "asin", "acos", "atan")
# Functions of a, or of a and b, that are written in terms of others.
DERIVED = {
    "sinh": "(exp(a) - exp(-a))/2",
    "cosh": "(exp(a) + exp(-a))/2",
    "asinh": "if(a < 0, -1, 1)*log(abs(a) + sqrt(a^2 + 1))",
    "acosh": "log(a + sqrt(a^2 - 1))",
    "atanh": "log((1 + a)/(1 - a))/2",
    "trunc": "if(a < 0, ceil(a), floor(a))",
    "mod": "a - b*floor(a/b)",
    "root": "if((b < 0)*(mod(a, 2) == 1), -(-b)^(1/a), b^(1/a))",
    "factorial": f"if(a == floor(abs(a)), {'*'.join(f'if(a < {k}, 1, {k})' for k in range(2, 172))}, 0/0)",
}
FUNCTIONS = dict.fromkeys((*UNARY, *DERIVED, "ln", "start"), 1)
FUNCTIONS |= {**dict.fromkeys(("pow", "min", "max", "mod", "root"), 2), "if": 3}
SYNONYMS = {"ln": "log", "pow": "^", "**": "^"}

NAME = r"[^\W\d]\w*"
_LEXEME = re.compile(rf"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|{NAME}|\*\*|[<>=!]=|\S")

NUMPY: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in UNARY},
    "number": np.float64,
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.float_power,
    "neg": np.negative,
    "min": np.minimum,
    "max": np.maximum,
    "if": np.where,
    "<": lambda a, b: 1.0 * (a < b),
    "<=": lambda a, b: 1.0 * (a <= b),
    ">": lambda a, b: 1.0 * (a > b),
    ">=": lambda a, b: 1.0 * (a >= b),
    "==": lambda a, b: 1.0 * (a == b),
    "!=": lambda a, b: 1.0 * (a != b),
}


def start_of(state: str) -> str:
    """The name under which a state's value on day 0 is looked up."""
    return f"start({state})"


@dataclass(frozen=True)
class Expression:
    postfix: tuple[Token, ...]

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(token for token in self.postfix if isinstance(token, str)))

    def fold(self, values: Mapping[str, Any], apply: Callable[..., Any]) -> Any:
        """The value in any arithmetic: `apply(operation, *operands)` does one operation of it."""
        stack: list[Any] = []
        for token in self.postfix:
            if isinstance(token, tuple):
                operation, count = token
                if operation in DERIVED:
                    operands = dict(zip("ab", stack[-count:], strict=False))
                    stack[-count:] = [_derived(operation).fold(operands, apply)]
                else:
                    stack[-count:] = [apply(operation, *stack[-count:])]
            else:
                stack.append(values[token] if isinstance(token, str) else apply("number", token))
        return stack[0]

    def __call__(self, values: Mapping[str, Any]) -> Any:
        """The value on NumPy arrays. What is undefined comes out as NaN or infinity."""
        if len(self.postfix) == 1 and isinstance(self.postfix[0], float):  # as most parameters are
            return np.float64(self.postfix[0])
        with np.errstate(all="ignore"):
            return self.fold(values, lambda operation, *operands: NUMPY[operation](*operands))


def parse(text: str | float, where: str = "The expression") -> Expression:
    """Read numbers, names, + - * / ^, comparisons, brackets and the functions in FUNCTIONS."""
    if not isinstance(text, str):
        return Expression((float(text),))
    if len(text) > MAX_LENGTH:
        raise InputError(f"{where} is over {MAX_LENGTH:,} characters long. Split it up with [definitions].")
    parser = _Parser(text, where)
    parser.operation(0, 0)
    parser.expect("")
    return Expression(tuple(parser.postfix))


@functools.cache
def _derived(function: str) -> Expression:
    return parse(DERIVED[function])


class _Parser:
    """Precedence climbing."""

    def __init__(self, text: str, where: str) -> None:
        self.text, self.where = text, where
        self.ahead = ["", *reversed(_LEXEME.findall(text))]
        self.postfix: list[Token] = []

    def fail(self, problem: str) -> NoReturn:
        shown = self.text if len(self.text) <= 80 else self.text[:77] + "..."
        raise InputError(f"{self.where}, {shown!r}, {problem}")

    def unexpected(self, found: str, wanted: str) -> NoReturn:
        self.fail(
            f"{f'has {found[:20]!r}' if found else 'ends'} where {wanted} should be. "
            "Write plain arithmetic, such as 2*x^2 - exp(-k*x)."
        )

    def expect(self, lexeme: str) -> None:
        if (found := self.ahead.pop()) != lexeme:
            self.unexpected(found, repr(lexeme) if lexeme else "an operator")

    def operation(self, tightest: int, depth: int) -> None:
        if depth > MAX_DEPTH:
            self.fail(f"is nested more than {MAX_DEPTH} deep. Split it up with [definitions].")
        self.operand(depth)
        compared = False
        while (binding := BINDING.get(self.ahead[-1], 0)) > tightest:
            operator = self.ahead.pop()
            operator = SYNONYMS.get(operator, operator)
            if compared:
                self.fail("chains comparisons. Write a < x < b as (a < x)*(x < b).")
            compared = operator in COMPARISONS
            self.operation(SIGN if operator == "^" else binding, depth + 1)
            self.postfix.append((operator, 2))

    def operand(self, depth: int) -> None:
        lexeme = self.ahead.pop()
        if lexeme in ("+", "-"):
            self.operation(SIGN, depth + 1)
            self.postfix += [("neg", 1)] * (lexeme == "-")
        elif lexeme == "(":
            self.operation(0, depth + 1)
            self.expect(")")
        elif re.match(r"\.?[0-9]", lexeme):
            if not math.isfinite(float(lexeme)):
                self.fail(f"has a number that is too large, {lexeme[:20]}.")
            self.postfix.append(float(lexeme))
        elif not re.fullmatch(NAME, lexeme):
            self.unexpected(lexeme, "a number or a name")
        elif lexeme == "time" and self.ahead[-2:] == [")", "("]:
            del self.ahead[-2:]
            self.postfix.append(TIME)
        elif self.ahead[-1] == "(":
            self.call(lexeme, depth)
        else:
            self.postfix.append(lexeme)

    def call(self, function: str, depth: int) -> None:
        if function not in FUNCTIONS:
            self.fail(f"calls {function[:40]!r}, which is no function. {suggest(function[:40], FUNCTIONS)}")
        count = 0
        while self.ahead[-1] == ("," if count else "("):
            self.ahead.pop()
            self.operation(0, depth + 1)
            count += 1
        self.expect(")")
        wanted = FUNCTIONS[function]
        if function in ("min", "max") and count > wanted:
            self.postfix += [(function, 2)] * (count - 1)
        elif count != wanted:
            self.fail(f"gives {function} {count} arguments, and it takes {wanted}.")
        elif function != "start":
            self.postfix.append((SYNONYMS.get(function, function), count))
        elif isinstance(state := self.postfix.pop(), str):
            self.postfix.append(start_of(state))
        else:
            self.fail("gives start() something other than the name of a state.")
