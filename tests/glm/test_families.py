"""Each family's unpenalised fit to synthetic patients, against statsmodels or lifelines."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import LogLogisticAFTFitter, LogNormalAFTFitter, WeibullAFTFitter
from scipy import stats
from scipy.special import expit

from oncourse.glm.design import Design
from oncourse.glm.families import Hazard, Location, Logit, Restricted
from oncourse.glm.fitting import fit_terms
from oncourse.glm.terms import linear_terms

N = 800
_rng = np.random.default_rng(0)
FEATURES, ACTION = _rng.normal(size=(N, 2)), _rng.integers(2, size=N)
WEIGHT = _rng.integers(1, 4, N).astype(float)
DESIGN, TERMS = Design(FEATURES, ACTION, 2), linear_terms(np.array([True, False]), 2)
# The same model written out: both features, the option, and the option times the first feature.
X = np.column_stack([FEATURES, ACTION - 0.5, (ACTION - 0.5) * FEATURES[:, 0]])
WITH_CONSTANT, ETA = sm.add_constant(X), X @ [0.5, -0.3, 0.4, 0.6]
ERRORS = {
    "normal": (stats.norm, LogNormalAFTFitter, "mu_"),
    "logistic": (stats.logistic, LogLogisticAFTFitter, "alpha_"),
    "extreme": (stats.gumbel_l, WeibullAFTFitter, "lambda_"),
}


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def assert_same(glm, reference):
    """Within a thousandth of a standard error."""
    np.testing.assert_allclose(
        (np.append(glm.intercept, glm.coef) - reference.params) / reference.bse, 0, atol=1e-3
    )


def standard_errors(family, glm):
    information = family.working(glm.eta, glm.used)[1]
    return np.sqrt(np.diag(np.linalg.inv(WITH_CONSTANT.T * information @ WITH_CONSTANT)))


def test_normal_errors_give_weighted_least_squares(rng):
    y = 3 + ETA + rng.normal(size=N)
    glm = fit_terms(DESIGN, family := Location(y, WEIGHT), TERMS)
    reference = sm.GLM(y, WITH_CONSTANT, freq_weights=WEIGHT).fit()
    assert_same(glm, reference)
    np.testing.assert_allclose(standard_errors(family, glm), reference.bse, rtol=1e-4)
    np.testing.assert_allclose(glm.predict(FEATURES)[np.arange(N), ACTION], reference.predict(), atol=1e-6)


@pytest.mark.filterwarnings("ignore::pandas.errors.Pandas4Warning:lifelines")
@pytest.mark.parametrize(
    ("errors", "follow_up"),
    [*((errors, end) for errors in ERRORS for end in ("censored", "complete")), ("logistic", "not a time")],
)
def test_location_finds_the_error_distribution_and_its_accelerated_failure_time_model(rng, errors, follow_up):
    distribution, fitter, location = ERRORS[errors]
    y, end = ETA + 0.7 * distribution.rvs(size=N, random_state=rng), rng.normal(0.5, 1, N)
    event = (y < end) | (follow_up != "censored")
    y = np.where(event, y, end)
    family = Location(y, WEIGHT, None if follow_up == "not a time" else event)
    family.reconsider(fit_terms(DESIGN, family, TERMS).eta)
    table = pd.DataFrame(X, columns=list("abcd")).assign(time=np.exp(y), event=event, weight=WEIGHT)
    reference = (
        fitter().fit(table, "time", "event", weights_col="weight").summary.loc[location].loc[list("abcd")]
    )
    # The error distribution has a location of its own, so the intercepts are not comparable.
    gaps = (fit_terms(DESIGN, family, TERMS).coef - reference["coef"]) / reference["se(coef)"]
    np.testing.assert_allclose(gaps, 0, atol=0.01)


def test_logit_is_logistic_regression(rng):
    y = 1.0 * (rng.random(N) < expit(ETA - 1))
    glm = fit_terms(DESIGN, family := Logit(y, WEIGHT), TERMS)
    reference = sm.GLM(y, WITH_CONSTANT, sm.families.Binomial(), freq_weights=WEIGHT).fit()
    assert_same(glm, reference)
    np.testing.assert_allclose(standard_errors(family, glm), reference.bse, rtol=1e-4)


def test_a_ridge_is_a_normal_prior(rng):
    y, ridge = 1.0 * (rng.random(N) < expit(0.1 * ETA)), 30.0
    terms = linear_terms(np.array([True, False]), 2, main=ridge, contrast=ridge)
    glm = fit_terms(DESIGN, Logit(y, np.ones(N)), terms)
    model = sm.GLM(y, WITH_CONSTANT, sm.families.Binomial())
    reference = model.fit_regularized(alpha=np.array([0, 1, 1, 0, 1]) * ridge / N, L1_wt=0)
    np.testing.assert_allclose(np.append(glm.intercept, glm.coef), reference.params, atol=2e-4)


def test_a_share_is_quasi_binomial(rng):
    y = rng.beta(8 * expit(ETA), 8 * expit(-ETA))
    glm = fit_terms(DESIGN, family := Logit(y, WEIGHT, share=True), TERMS)
    reference = sm.GLM(y, WITH_CONSTANT, sm.families.Binomial(), freq_weights=WEIGHT).fit(scale="X2")
    assert_same(glm, reference)
    # Our dispersion is a ratio of sums, and Pearson's is a sum of ratios.
    np.testing.assert_allclose(standard_errors(family, glm), reference.bse, rtol=0.02)


def test_a_restricted_time_solves_its_quasi_likelihood_equations(rng):
    sigma, offset, grid = 0.6, rng.uniform(0, 1, N), np.linspace(-5, 2.5, 1501)
    y = np.minimum(np.exp(ETA / 2 - offset + sigma * rng.normal(size=N)), 1)
    # The mean and variance of min(exp(x + σ ε), 1), by quadrature and not by the closed form.
    times = np.minimum(np.exp(grid[:, None] + sigma * stats.norm.ppf((np.arange(4000) + 0.5) / 4000)), 1)
    mean, variance = times.mean(axis=1), times.var(axis=1)

    class Link(sm.families.links.Link):
        def __call__(self, p):
            return np.interp(p, mean, grid)

        def inverse(self, z):
            return np.interp(z, grid, mean)

        def deriv(self, p):
            return 1 / np.interp(self(p), grid, np.gradient(mean, grid))

    def variance_function(p):
        own = np.interp(p, mean, variance)
        return own + 0.25 * np.average(own, weights=WEIGHT)

    family = sm.families.Gaussian(Link(), check_link=False)
    family.variance = variance_function
    with pytest.warns(sm.tools.sm_exceptions.DomainWarning):
        model = sm.GLM(y, WITH_CONSTANT, family, offset=-offset, freq_weights=WEIGHT)
    glm, reference = fit_terms(DESIGN, Restricted(y, WEIGHT, offset, sigma), TERMS), model.fit(np.zeros(5))
    np.testing.assert_allclose(
        (np.append(glm.intercept, glm.coef) - reference.params) / reference.bse, 0, atol=0.01
    )


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("late", [False, True])
def test_hazard_is_coxs_model_with_breslows_ties(rng, late, tied):
    entry = rng.uniform(0, 8, N) * late
    death, end = entry + rng.exponential(8 * np.exp(-ETA)), entry + rng.exponential(16, N)
    leave, event = np.minimum(death, end), death < end
    if tied:
        entry, leave = np.floor(entry), np.ceil(leave)
    glm = fit_terms(DESIGN, family := Hazard(entry, leave, event, WEIGHT), TERMS)
    # A weight is so many copies. Here a patient who is censored at the time of an event leaves before it.
    copies, leave = np.repeat(np.arange(N), WEIGHT.astype(int)), leave - 0.5 * (tied & ~event)
    reference = sm.PHReg(leave[copies], X[copies], event[copies], entry[copies], ties="breslow").fit()
    np.testing.assert_allclose((glm.coef - reference.params) / reference.bse, 0, atol=1e-3)
    times, before, _ = reference.baseline_cumulative_hazard[0]
    np.testing.assert_array_equal(family.times, times)
    np.testing.assert_allclose(family.baseline(X @ reference.params)[:-1], before, atol=1e-9)
