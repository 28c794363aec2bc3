"""Synthetic records as hospitals keep them."""

import numpy as np
import pandas as pd
import pytest

import oncourse


def _patients(size, seed=0, log_hazard=0.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=size)
    life, end = rng.exponential(20 / np.exp(0.4 * x + log_hazard)), rng.uniform(30, 80, size)
    return pd.DataFrame({"x": x, "months": np.minimum(life, end), "dead": 1 * (life <= end)})


def _load(table, covariates=("x",), stage=None, outcome=None, event=None, **tables):
    event = {"column": "dead", "is": [1], **(event or {})}
    study = {
        "stage": [{"decision": "a", "covariates": list(covariates), **(stage or {})}],
        "outcome": outcome or {"time": "months", "unit": "months", "event": event, "horizon": 24},
        "evaluation": {"repeats": 1, **tables.pop("evaluation", {})},
    }
    return oncourse.load(study | tables, data=table)


@pytest.fixture(scope="session")
def patients():
    """Exponential lifetimes with a mean of 20 / exp(0.4 x + log_hazard) months."""
    return _patients


@pytest.fixture(scope="session")
def load():
    """A study of one decision, `a`."""
    return _load
