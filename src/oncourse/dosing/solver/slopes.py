"""Forward-mode derivatives of a model's expressions, which keep the Jacobian's zeros out of the code."""

import math
from collections.abc import Callable
from typing import NamedTuple

from oncourse.dosing.solver.lanes import Code, Value


class Dual(NamedTuple):
    value: Value
    slopes: dict[int, Value]  # by variable; what is absent is zero


def differentiating(code: Code) -> Callable[..., Dual]:
    """The arithmetic of Duals, for the terms of a Graph."""

    def apply(operation: str, *operands: Dual) -> Dual:
        if operation == "number":
            return Dual(code.number(*operands), {})  # type: ignore[arg-type]
        values = [each.value for each in operands]
        result = code.apply(operation, *values)
        if operation == "if":
            _, first, second = operands
            chosen = code.test("!=", values[0], 0)
            variables = first.slopes | second.slopes
            picked = {
                j: code.where(chosen, first.slopes.get(j, 0), second.slopes.get(j, 0)) for j in variables
            }
            return Dual(result, picked)
        slopes: dict[int, Value] = {}
        for position, operand in enumerate(operands):
            if operand.slopes:
                partial = _partial(code, operation, position, values, result)
                for j, slope in operand.slopes.items():
                    slopes[j] = slope * partial + slopes.get(j, 0)
        return Dual(result, slopes)

    return apply


def _partial(code: Code, operation: str, position: int, values: list[Value], result: Value) -> Value:
    """The derivative of `result` by the operand at `position`. Switches have none, being held."""
    a, b = values[0], values[-1]
    match operation, position:
        case ("+", _) | ("-", 0) | ("floor", _):  # a floor that is not held is that of a large count
            return code.number(1)
        case ("-", 1) | ("neg", _):
            return code.number(-1)
        case "*", _:
            return values[1 - position]
        case "/", _:
            return 1 / b if position == 0 else -result * (1 / b)
        # A root is infinitely steep at zero, where every drug starts. Error control makes up for the 0.
        case "^", 0:
            return code.finite_or_zero(b * code.apply("^", a, b - 1))
        case "^", 1:
            return code.finite_or_zero(result * code.apply("log", a))
        case "sqrt", _:
            return code.finite_or_zero(0.5 / result)
        case "exp", _:  # so that a steep logistic is flat, and not undefined, where its exponential overflows
            return code.where(code.test("<", result, 1e150), result, 0)
        case (("log" | "log2" | "log10"), _):
            return (1 / math.log(float(operation[3:] or math.e))) / a
        case "sin", _:
            return code.apply("cos", a)
        case "cos", _:
            return -code.apply("sin", a)
        case "tan", _:
            return result * result + 1
        case (("asin" | "acos"), _):
            return code.finite_or_zero((1 if operation == "asin" else -1) / code.apply("sqrt", -a * a + 1))
        case "atan", _:
            return 1 / (a * a + 1)
        case "tanh", _:
            return -result * result + 1
    raise ValueError(operation)
