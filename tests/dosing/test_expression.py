import contextlib
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oncourse.dosing.model.expression import MAX_DEPTH, MAX_LENGTH, parse
from oncourse.errors import InputError


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 - 2 - 3", -4),
        ("8/4/2", 1),
        ("-x^2", -9),
        ("2^3**2", 512),
        ("2^-1*4", 2),
        ("2*-x + +1", -5),
        ("1.5e-1 + .5 + 1.", 1.65),
        ("lambda*γ", 10),
        ("min(4, x, 5) + max(1, 2)", 5),
        ("if(x > 2 + 2, 1, ln(x))", math.log(3)),
        ("(x >= 3)*(x != 4) + (x < 4)", 2),
        ("mod(-7, x) + trunc(-2.5) + root(x, -8)", -2),
        ("factorial(x + 17)", math.factorial(20)),
        ("sinh(x) + cosh(1) + asinh(-x)", math.sinh(3) + math.cosh(1) + math.asinh(-3)),
        ("acosh(x) + atanh(1/x)", math.acosh(3) + math.atanh(1 / 3)),
        ("pow(x, 2) + log10(100) + abs(-1)", 12),
    ],
)
def test_arithmetic_has_its_usual_meaning(text, value):
    assert parse(text)({"x": 3.0, "lambda": 2.0, "γ": 5.0}) == pytest.approx(value)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "2x",
        "x y",
        "(x",
        "x)",
        "x +",
        "x.real",
        "x[0]",
        "'a'",
        "x; y",
        "x = 1",
        "1 < x < 2",
        "exp(1, 2)",
        "exp()",
        "__import__('os')",
        "lambda: 1",
        "x if x else 1",
        "start(x + 1)",
        "1e999",
        "x % 2",
        "x // 2",
    ],
)
def test_anything_else_is_refused(text):
    with pytest.raises(InputError):
        parse(text)


@pytest.mark.parametrize("text", ["(" * 5000 + "1" + ")" * 5000, "-" * 9000 + "1", "2^" * 5000 + "2"])
def test_deep_nesting_is_refused_with_the_limit(text):
    with pytest.raises(InputError, match=f"more than {MAX_DEPTH} deep"):
        parse(text)


def test_long_sums_work_up_to_the_limit_on_length():
    assert parse("+".join("1" * (MAX_LENGTH // 2)))({}) == MAX_LENGTH // 2
    with pytest.raises(InputError, match="characters long"):
        parse("+".join("1" * MAX_LENGTH))


def test_a_tower_of_powers_overflows_and_does_not_hang():
    assert parse("9^9^9^9")({}) == math.inf


PIECES = [*"+-*/^(),.<>=! x19e", "**", "exp(", "min(", "if(", "start(", "1e308", "\n", "²", "٣"]


@settings(max_examples=1500)
@given(st.one_of(st.text(max_size=20), st.lists(st.sampled_from(PIECES), max_size=14).map("".join)))
def test_any_text_is_a_number_or_is_refused(text):
    with contextlib.suppress(InputError):
        expression = parse(text)
        assert isinstance(float(expression(dict.fromkeys(expression.names, 2.0))), float)
