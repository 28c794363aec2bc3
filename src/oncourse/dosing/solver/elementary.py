"""Exponentials, logarithms and sines of all lanes at once, to within a few roundings.

LLVM's own would call the C library once for each lane, which takes longer than all the rest of a step.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from oncourse.dosing.solver.lanes import Value

# Adding this rounds to a whole number, and leaves that number in the lowest bits.
ROUNDER = 1.5 * 2**52
# Each constant in parts. All but the last are short enough to be multiplied by a count with no rounding.
LN2 = (0.6931471803691238, 1.9082149292705877e-10)
PI = (3.1415926218032837, 3.1786509424591713e-08, 1.2246467991473532e-16)
ONE, ROOT_HALF = 0x3FF0000000000000, 0x3FE6A09E667F3BCD  # as bits


def exp(x: Value) -> Value:
    code = x.code
    rounded = x * (1 / math.log(2)) + ROUNDER
    rest = _less(x, rounded - ROUNDER, LN2)
    half_scale = code.on_bits("shl", code.on_bits("add", rounded, 1022), 52)
    result = _series(rest, [2 / math.factorial(k) for k in range(14)]) * half_scale
    return code.where(code.test("<", x, -707), 0, code.where(code.test(">", x, 710), math.inf, result))


def log(x: Value) -> Value:
    code = x.code
    power = code.on_bits("ashr", code.on_bits("sub", x, ROOT_HALF), 52)
    near_one = code.on_bits("sub", x, code.on_bits("shl", power, 52))
    count = code.on_bits("add", code.number(ROUNDER), power) - ROUNDER
    s = (near_one - 1) / (near_one + 1)
    result = s * _series(s * s, [2 / (2 * k + 1) for k in range(10)]) + count * math.log(2)
    ordinary = code.both(code.test(">", x, 0), code.test("<", x, math.inf))
    edge = code.where(code.test("==", x, 0), -math.inf, code.where(code.test("<", x, 0), math.nan, x))
    return code.where(ordinary, result, edge)


def sin(x: Value, half_turns: float = 0) -> Value:
    """Of x + π half_turns."""
    code = x.code
    rounded = x * (1 / math.pi) + half_turns + ROUNDER
    rest = _less(x, rounded - ROUNDER - half_turns, PI)
    result = rest * _series(rest * rest, [(-1) ** k / math.factorial(2 * k + 1) for k in range(11)])
    result = code.apply("max", -1, code.apply("min", 1, result))
    return code.on_bits("xor", result, code.on_bits("shl", rounded, 63))


def cos(x: Value) -> Value:
    return sin(x, 0.5)


def power(base: Value, exponent: Value) -> Value:
    code, half = base.code, exponent * 0.5
    odd = code.where(code.test("==", code.apply("floor", exponent), exponent), -1, math.nan)
    sign = code.where(code.test("==", code.apply("floor", half), half), 1, odd)
    result = exp(exponent * log(abs(base))) * code.where(code.test("<", base, 0), sign, 1)
    return code.where(code.test("==", exponent, 0), 1, result)


def rough_power(x: Value, scale: float) -> Value:
    """About scale x^(-3/16), and closely so near 1. The bits of a number are nearly its logarithm."""
    code = x.code
    exponent = code.on_bits("sub", code.on_bits("lshr", x, 4), code.on_bits("lshr", x, 2))
    return code.on_bits("add", exponent, ONE * 19 // 16 + round(2**52 * math.log2(scale)))


def _less(x: Value, count: Value, parts: Sequence[float]) -> Value:
    for part in parts:
        x = x - count * part
    return x


def _series(x: Value, coefficients: Sequence[float]) -> Value:
    """By Estrin's scheme, whose chains of operations are short."""
    terms = [x.code.number(it) for it in coefficients]
    while len(terms) > 1:
        pairs = [terms[k] + terms[k + 1] * x for k in range(0, len(terms) - 1, 2)]
        terms, x = pairs + terms[2 * len(pairs) :], x * x
    return terms[0]
