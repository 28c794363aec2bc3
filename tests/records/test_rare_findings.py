"""Yes/no covariates that only a few patients have, in a cohort with few events and no effect."""

import numpy as np
import pandas as pd
import pytest

import oncourse


@pytest.mark.parametrize("seed", [1, 3, 4])
def test_rare_findings_neither_refuse_a_clean_table_nor_blur_its_value(seed):
    rng, size = np.random.default_rng(seed), 3000
    table = pd.DataFrame(
        {f"r{j}": 1 * np.isin(np.arange(size), rng.choice(size, 1 + j % 4)) for j in range(24)}
    )
    table["x"] = rng.normal(size=size)
    stage, rate = {"decision": "a", "covariates": list(table)}, np.exp(0.5 * table["x"]) / 400
    life, end = rng.exponential(1 / rate), rng.exponential(300, size)
    table = table.assign(a=rng.choice(["A", "B"], size), months=np.minimum(life, end), dead=1 * (life <= end))
    outcome = {
        "time": "months",
        "event": {"column": "dead", "is": [1]},
        "horizon": 24,
        "goal": "alive_at_horizon",
    }
    result = oncourse.fit(
        oncourse.load({"stage": [stage], "outcome": outcome}, table), bootstrap=0, twin=False
    ).result
    assert result.policy.estimate == pytest.approx(np.exp(-24 * rate).mean(), abs=0.02)
    assert -0.04 < result.gain.lower < 0 < result.gain.upper < 0.04
