import ctypes

import numpy as np
import pytest

from oncourse.dosing.model.expression import NUMPY
from oncourse.dosing.solver.lanes import LANES, NO_LANES, Code
from oncourse.dosing.solver.machine import address_of

EDGES = np.array([0, 1, -1, 2, -3, 0.5, np.inf, np.nan])


def compiled(operation, *columns):
    code = Code()
    code.store(0, code.apply(operation, *map(code.load, range(len(columns)))))
    step = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(address_of(code.finish(NO_LANES)))
    blocks = np.stack([np.reshape(column, (-1, LANES)) for column in columns], axis=1)
    for block in blocks:
        step(block.ctypes.data)
    return blocks[:, 0].ravel()


def assert_as_numpy(operation, *columns, rtol=1e-15, atol=0):
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled(operation, *columns), NUMPY[operation](*columns), rtol, atol)


@pytest.fixture
def uniform():
    return lambda low, high, rng=np.random.default_rng(0): rng.uniform(low, high, 4000)  # noqa: B008


def test_exponentials_agree_with_numpy(uniform):
    assert_as_numpy(
        "exp", np.r_[uniform(-800, 800), uniform(709, 711), uniform(-1, 1), EDGES, -EDGES], atol=1e-307
    )


def test_logarithms_agree_with_numpy(uniform):
    assert_as_numpy(
        "log", np.r_[10 ** uniform(-307, 308), uniform(0.5, 2), 1 + uniform(-1e-9, 1e-9), EDGES, -EDGES]
    )


@pytest.mark.parametrize("operation", ["sin", "cos"])
def test_sines_agree_with_numpy(uniform, operation):
    assert_as_numpy(operation, np.r_[uniform(-7, 7), uniform(-1e8, 1e8), 10 ** uniform(-200, 0), EDGES])


def test_powers_agree_with_numpy(uniform):
    assert_as_numpy("^", 10 ** uniform(-20, 20), uniform(-10, 10), rtol=2e-13)
    assert_as_numpy("^", EDGES.repeat(6), np.tile(EDGES[:6], 8))
