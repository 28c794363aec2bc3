import ctypes

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

from oncourse import dosing
from oncourse.dosing.solver import layout, machine
from oncourse.dosing.solver.lanes import LANES
from oncourse.dosing.solver.program import write_program


def model_of(states, equations, days=1, **more):
    course = {"treat_days": days, "total_days": days}
    return dosing.load_model({"states": states, "equations": equations, "course": course, **more})


def last_day(model):
    return dosing.simulate(model, pd.DataFrame({"patient": [1]})).iloc[-1]


def test_fixed_steps_converge_with_order_five():
    # x = 1/(2 - sin t) and y = ln(2/(2 - sin t)): non-linear, coupled and time-dependent.
    program = write_program(
        model_of({"x": 0.5, "y": 0}, {"x": "cos(t)*x*exp(y)/2", "y": "cos(t)*x"}), [], 1e-3
    )
    step = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(machine.address_of(program.step))
    errors = []
    for count in (8, 16, 32):
        block = np.ones((program.layout.rows, LANES))
        block[[layout.NOW, layout.HEAD, layout.HEAD + 1]] = [[0], [0.5], [0]]
        for k in range(count):
            block[layout.STOP] = (k + 1) / count
            block[layout.STEP] = 1
            step(block.ctypes.data)
        errors.append(abs(block[layout.HEAD, 0] - 1 / (2 - np.sin(1))))
    assert np.log2(np.divide(errors[:-1], errors[1:])) == pytest.approx(5, abs=0.35)


@pytest.mark.parametrize(
    "term",
    [
        "exp(-x)",
        "log(x) + log2(x) + log10(x)",
        "sqrt(x)",
        "abs(1.2 - x)",
        "sin(x)*cos(x)",
        "tan(x/3) + tanh(x)",
        "x^1.5/(1 + x^-2)",
        "2^-x + x^(x/9)",
        "min(x, 1.2) + max(x, 1.4)",
        "if(x < 1.3, x, 1/x)",
        "floor(x) + ceil(t)",
        "asin(x/3) + acos(x/4)*atan(x)",
        "sinh(x)/cosh(x) + asinh(x) + mod(3*x, 1)",
    ],
)
def test_every_function_agrees_with_scipy(term):
    model = model_of({"x": 1}, {"x": f"0.1 + ({term})/2"})
    exact = solve_ivp(
        lambda t, y: [model.equations[0](model.at(model.typical, t, y))],
        (0, 1),
        [1.0],
        rtol=1e-11,
        atol=1e-13,
    )
    assert last_day(model).x == pytest.approx(exact.y[0, -1], rel=5e-5)


def test_robertsons_stiff_problem_matches_its_published_values():
    equations = {"a": "-0.04*a + 1e4*b*c", "b": "0.04*a - 1e4*b*c - 3e7*b^2", "c": "3e7*b^2"}
    found = last_day(model_of({"a": 1, "b": 0, "c": 0}, equations, 40))
    assert [found.a, found.b, found.c] == pytest.approx([0.7158271, 9.185535e-6, 0.2841637], rel=1e-5)


def test_forty_coupled_states_match_the_matrix_exponential():
    from scipy.linalg import expm

    rng, names = np.random.default_rng(0), [f"x{i}" for i in range(40)]
    flow = 10 ** rng.uniform(-2, 3, (40, 40)) * (rng.random((40, 40)) < 0.08)
    matrix = flow - np.diag(flow.sum(axis=0))
    terms = [" + ".join(["0", *(f"{row[j]:.17g}*x{j}" for j in np.flatnonzero(row))]) for row in matrix]
    found = last_day(model_of(dict.fromkeys(names, 1), dict(zip(names, terms, strict=True)), 3))
    assert found[names].tolist() == pytest.approx(expm(3 * matrix).sum(axis=1), rel=1e-4, abs=1e-7)


def test_a_root_of_a_drug_that_decays_to_nothing_stays_defined():
    found = last_day(model_of({"C": 1, "x": 0}, {"C": "-50*C", "x": "C^0.5"}, 200))
    assert found.x == pytest.approx(1 / 25, rel=1e-3)


def test_no_name_from_the_model_reaches_the_code():
    model = model_of(
        {"Zebra": 1}, {"Zebra": "-Quagga*Okapi"}, parameters={"Quagga": 1}, definitions={"Okapi": "Zebra"}
    )
    program = write_program(model, model.equations, 1e-3)
    text = program.step + program.look
    assert not [name for name in ("Zebra", "Quagga", "Okapi") if name in text]
