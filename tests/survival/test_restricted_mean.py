"""The grid in `RestrictedMean.expect`, against integrals over known laws."""

import numpy as np
import pytest
from scipy import integrate, stats

from oncourse.survival.restricted_mean import Future, RestrictedMean, fit_cause

DEATH, PROGRESS = stats.lognorm(0.8, scale=0.7), stats.lognorm(0.5, scale=0.15)


def exit_of(distribution):
    log_time = np.log(distribution.ppf((np.arange(20_000) + 0.5) / 20_000))
    return fit_cause(
        np.zeros((20_000, 0)), np.zeros(0), log_time, np.ones(20_000, bool), np.ones((1, 20_000))
    )


@pytest.mark.parametrize("since", [0.0, 0.05, 0.3])
@pytest.mark.parametrize("alive", [False, True])
def test_competing_exits_are_integrated_to_half_a_percent(since, alive):
    left, columns = 0.9, (np.zeros((1, 0)),) * 3
    future = Future(np.array([[0.2, -0.1]]), np.array([0.5]), tapered=not alive)
    restricted_mean = RestrictedMean((exit_of(DEATH), exit_of(PROGRESS)), future, alive)

    def staying(t):
        return DEATH.sf(t) * PROGRESS.sf(t)

    def moving(t):
        return (
            DEATH.sf(t)
            * PROGRESS.pdf(t)
            * (1 if alive else left - t)
            * (0.5 + 0.2 * (t / left) ** 0.5 - 0.1 * t / left)
        )

    within = staying(left) if alive else since * staying(since) + integrate.quad(staying, since, left)[0]
    exact = (within + integrate.quad(moving, since, left)[0]) / staying(since)
    assert restricted_mean.expect(columns, np.array([since]), np.array([left]))[0, 0] == pytest.approx(
        exact, rel=0.005
    )
