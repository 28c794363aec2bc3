"""Three error laws, for outcomes that may be right-censored: normal, logistic and extreme value."""

import math

import numpy as np

from oncourse.arrays import Bools, Floats
from oncourse.compiled import kernel

NORMAL, LOGISTIC, EXTREME = range(3)


@kernel
def _likelihood(distribution: int, u: float, observed: bool) -> tuple[float, float, float]:
    """The log density at u (or log survival, if censored), and minus its first and second derivatives."""
    if distribution == LOGISTIC:
        small = math.exp(-abs(u))
        cdf = (1.0 if u > 0 else small) / (1.0 + small)
        log_survival = -max(u, 0.0) - math.log(1.0 + small)
        if observed:
            return u + 2 * log_survival, 2 * cdf - 1, 2 * cdf * (1 - cdf)
        return log_survival, cdf, cdf * (1 - cdf)
    if distribution == EXTREME:
        # Past u = 3 the hazard is continued as a line, so that one long survivor cannot rule the fit.
        hazard, past = math.exp(min(u, 3.0)), max(u - 3.0, 0.0)
        total = hazard * (1 + past + past * past / 2)
        return u * observed - total, hazard * (1 + past) - observed, hazard
    log_density = -0.5 * u * u - 0.9189385332046727
    if observed:
        return log_density, u, 1.0
    if u > 20:
        return log_density - math.log(u), u + 1 / u, 1.0
    survival = 0.5 * math.erfc(u * 0.7071067811865476)
    hazard = math.exp(log_density) / survival
    return math.log(survival), hazard, hazard * (hazard - u)


@kernel
def fit_distribution(
    distribution: int, residual: Floats, event: Bools, weight: Floats, a: float, b: float
) -> Floats:
    """Newton's method for u = a × residual - b, in which the likelihood is concave: (a, b, log likelihood)."""
    total = 0.0
    for _ in range(25):
        total = ga = gb = haa = hab = hbb = events = 0.0
        for i in range(len(residual)):
            r, w = residual[i], weight[i]
            if w == 0:
                continue
            value, slope, curve = _likelihood(distribution, a * r - b, event[i])
            total += w * value
            events += w * event[i]
            ga, gb = ga - w * slope * r, gb + w * slope
            haa, hab, hbb = haa + w * curve * r * r, hab - w * curve * r, hbb + w * curve
        events = max(events, 1.0)
        total += events * math.log(a)
        ga, haa, hbb = ga + events / a, haa + events / (a * a), hbb + 1e-6
        determinant = haa * hbb - hab * hab
        da, db = (hbb * ga - hab * gb) / determinant, (haa * gb - hab * ga) / determinant
        share = min(1.0, 0.7 * a / (abs(da) + 1e-300), 2.0 / (abs(db) + 1e-300))
        a, b = a + share * da, b + share * db
        gain = da * ga + db * gb
        if gain < 2.0:
            total += gain / 2
            break
    return np.array([a, b, total])


@kernel
def derivatives(distribution: int, u: Floats, event: Bools) -> tuple[Floats, Floats]:
    """Each patient's score and information for the location, in units of the distribution's scale.

    The observed information vanishes at an outlier, where Newton's steps would then run away. It is
    moved towards its expectation: 1/3 for the logistic distribution, and the chance of an event for the extreme.
    """
    score, information = np.empty(len(u)), np.empty(len(u))
    for i in range(len(u)):
        _, score[i], information[i] = _likelihood(distribution, u[i], event[i])
        if distribution == LOGISTIC and event[i]:
            information[i] = 1 / 3
        elif distribution == EXTREME:
            information[i] = 0.7 * information[i] + 0.3 * event[i]
    return score, information
