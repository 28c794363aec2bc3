"""From patients' scores to intervals, tests and measures of how fragile a gain is."""

import math
from typing import Any

import numpy as np

from oncourse.arrays import Floats
from oncourse.cohort.patients import Cohort
from oncourse.estimand import Estimand

Interval = dict[str, float]


def estimate(scores: Floats, cohort: Cohort, among: Any = slice(None), contenders: int = 1) -> Interval:
    """The weighted mean of scores (repeats, patients), with a 95% interval.

    The variance is that of one split's influence function, summed within clusters, plus the variance between
    splits (Chernozhukov et al. 2018). Each cluster's sum is corrected for its leverage (Bell and McCaffrey
    2002). A few large weights or clusters leave the variance itself uncertain, so the quantile is Student's,
    with the degrees of freedom that the sums' kurtosis implies.

    Cross-fitting does not lift the winner's curse: an option that leads by luck leads in every fold, and the
    splits then agree. So with several `contenders`, the interval is at least Bonferroni's for that many.
    """
    from scipy.special import stdtrit

    scores, share = scores[:, among], cohort.weight[among] / cohort.weight[among].sum()
    means = scores @ share
    influence = (scores - means[:, None]) * share
    if cohort.cluster is not None:
        cluster = np.unique(cohort.cluster[among], return_inverse=True)[1]
        influence, share = (
            np.array([np.bincount(cluster, row) for row in influence]),
            np.bincount(cluster, share),
        )
    squares, units = influence**2 / np.maximum(1 - share, 1e-9), len(share)
    variance = squares.sum(axis=1).mean()
    error = math.sqrt(variance + means.var())
    freedom = min(max(2 * units * squares.mean() ** 2 / (squares.var() + 1e-300), 4), max(units - 1, 1))
    half = float(
        max(error * stdtrit(freedom, 0.975), math.sqrt(variance) * stdtrit(freedom, 1 - 0.025 / contenders))
    )
    centre = float(means.mean())
    return {"estimate": centre, "lower": centre - half, "upper": centre + half, "se": error}


def within(interval: Interval, low: float, high: float) -> Interval:
    """Without what cannot be true. That costs no coverage."""
    return interval | {key: min(max(interval[key], low), high) for key in ("estimate", "lower", "upper")}


def beats_every(policy: Floats, others: list[Floats], cohort: Cohort) -> tuple[int, dict[str, Any]]:
    """The best of `others`, and a test that `policy` beats them all.

    The policy must beat each in its own test, so choosing the best costs no error rate (Berger 1982).
    """
    # Scores that differ by rounding alone are those of one policy.
    noise = 1e-9 * abs(policy).mean()
    gains = [estimate((policy - other) * (abs(policy - other) > noise), cohort) for other in others]
    best = min(range(len(gains)), key=lambda j: gains[j]["estimate"])
    z = min(gain["estimate"] / gain["se"] if gain["se"] else 0.0 for gain in gains)
    better = z > 0 and all(gain["lower"] > 0 for gain in gains)
    return best, {"gain": gains[best], "p_value": math.erfc(z / math.sqrt(2)) / 2, "better": better}


def sensitivity(
    gain: Interval, cohort: Cohort, departed: Floats, outcome: Floats, policy: Floats
) -> dict[str, Any]:
    """How strong an unrecorded confounder must be to erase the gain, or to take its interval to 0.

    `share` is the robustness value (Cinelli and Hazlett 2020; Chernozhukov et al. 2022): the share
    of the unexplained variation in both treatment and outcome that it must account for. The bias is
    at most σ ν R²/√(1 - R²), where ν² = E[(weight - 1)²], and σ ν is the spread of the scored gain.
    `e_value` is the risk ratio that it must have with both (VanderWeele and Ding 2017), among the patients
    whose care `departed` from the policy. A yes or no has its own risk ratio. Any other goal is converted
    from a standardised difference.
    """
    estimand, weight = Estimand(cohort.schema), cohort.weight
    changed = max(float(np.average(departed, weights=weight)), 1e-9)
    spread, deviation = (
        math.sqrt(np.cov(each, aweights=weight, ddof=0)) + 1e-300 for each in (policy - outcome, outcome)
    )
    low, high = estimand.bounds
    before = max(float(np.average(outcome, weights=weight * departed + 1e-12)) - low, 1e-3 * (high - low))

    def strength(size: float) -> dict[str, float]:
        size = max(size, 0.0)
        if estimand.binary:
            risk = max(min(before + size / changed, high - low) / before, 1.0)
        else:
            risk = math.exp(min(0.91 * size / changed / deviation, 20))
        ratio = size / spread
        share = (math.sqrt(ratio**4 + 4 * ratio**2) - ratio**2) / 2
        return {"share": share, "e_value": risk + math.sqrt(risk * (risk - 1))}

    return {"estimate": strength(gain["estimate"]), "lower": strength(gain["lower"])}
