"""The doubly robust value, against R. tests/reference/README.md says where each result came from."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import oncourse

STORED = Path(__file__).parents[1] / "reference"
SURVIVAL = {"time": "months", "event": {"column": "dead", "is": [1]}}
# In the peer's standard errors. On the same patients, two efficient estimators share their sampling error
# and differ only by their nuisance models, so the gap should be less than that error. Over the seeds 0 to 4,
# the 35 gaps have a median of 0.12 and one is over 1. The stored seed's largest is 0.48.
TOLERANCE = 1.0


def test_matches_polle():
    # policy_eval(M = 1), with the same formulas in g_glm and q_glm.
    reference = json.loads((STORED / "polle_dr_value.json").read_text())["results"]
    first = {"treatment_formula": "B+L_1+C_1", "outcome_formula": "A_1*(B+L_1+C_1)"}
    second = {"treatment_formula": "B+L_2+C_2", "outcome_formula": "A_2*(B+L_1+C_1+A_1+L_2+C_2)"}
    study = {
        "stage": [
            {"decision": "A_1", "covariates": ["B", "L_1", "C_1"], **first},
            {"decision": "A_2", "covariates": ["L_2", "C_2", "U_2"], **second},
        ],
        "outcome": {"reward": {"U_1": 1, "U_2": 1, "U_3": 1}},
    }
    cohort = oncourse.load(study, data=pd.read_csv(STORED / "polle_two_stage_input.csv"))
    rules = {"always_1": [1, 1], "treat_if_C_positive": lambda h, decision: 1 * (h[f"C_{decision[-1]}"] > 0)}
    for name, rule in rules.items():
        found = oncourse.value(cohort, rule, folds=1)["value"]["policy"]
        assert found["estimate"] == pytest.approx(reference[name]["dr"]["value"], abs=1e-6)
        assert found["se"] == pytest.approx(reference[name]["dr"]["se"], rel=1e-3)


def one_decision(seed):
    """Synthetic. The frail are treated more, and they and the treated are lost sooner."""
    rng, n = np.random.default_rng(seed), 4000
    frailty, marker = rng.uniform(-1.5, 1.5, (2, n))
    a = 1 * (rng.random(n) < expit(0.9 * frailty))
    life = np.exp(2.4 - 0.5 * frailty + a * (0.25 + 0.4 * marker) + 0.6 * rng.normal(size=n))
    end = rng.exponential(50 * np.exp(-0.4 * frailty - 0.7 * a))
    return pd.DataFrame(
        {
            "frailty": frailty,
            "marker": marker,
            "a": a,
            "months": np.minimum(life, end),
            "dead": 1 * (life <= end),
        }
    )


def two_decisions(seed):
    """Synthetic. The first treatment lowers the burden, which drives the second, and both death and loss.

    In each half year every loss comes before every death, so that lmtp's discrete time loses nothing.
    """
    rng, n = np.random.default_rng(seed), 6000
    table, burden = pd.DataFrame({"months": np.full(n, 13.0), "dead": 0}), rng.uniform(-1.5, 1.5, n)
    for k, start in (1, 0), (2, 6):
        here, a = table["months"] > start, 1 * (rng.random(n) < expit(0.8 * burden))
        lost = rng.random(n) < expit(-1.8 + 0.6 * burden + 0.5 * a)
        dies = ~lost & (rng.random(n) < expit(-0.9 + burden - a * (0.5 + 0.6 * burden)))
        when = start + np.where(lost, rng.uniform(0.01, 1, n), rng.uniform(1, 6, n))
        for name, column in ("at", start), ("burden", burden), ("a", a):
            table[f"{name}_{k}"] = np.where(here, column, np.nan)
        table["months"] = np.where(here & (lost | dies), when, table["months"])
        table["dead"] |= here & dies
        burden = 0.6 * burden - 0.4 * a + rng.uniform(-0.8, 0.8, n)
    return table.drop(columns="at_1").astype({"dead": int})


def against_grf(table, stored, covariates=("frailty", "marker")):
    """Pairs of estimates, ours and grf's, of what two rules gain over treating nobody."""
    for goal in "mean_survival", "alive_at_horizon":
        outcome = SURVIVAL | {"horizon": 18, "goal": goal}
        cohort = oncourse.load(
            {"stage": [{"decision": "a", "covariates": covariates}], "outcome": outcome}, table
        )
        rules = {"never": [0], "always": [1], "by_marker": lambda history: 1 * (history["marker"] > 0)}
        ours = {
            name: oncourse.value(cohort, rule)["value"]["policy"]["estimate"] for name, rule in rules.items()
        }
        for name, theirs in stored["grf"][goal].items():
            yield ours[name] - ours["never"], theirs


def against_lmtp(table, stored, adjusted=True):
    """Pairs of estimates, ours and lmtp's, of the share alive at a year under each strategy."""
    stages = [{"decision": f"a_{k}", "covariates": [f"burden_{k}"] * adjusted} for k in (1, 2)]
    stages[1]["time"] = "at_2"
    outcome = SURVIVAL | {"horizon": 12, "goal": "alive_at_horizon"}
    cohort = oncourse.load({"stage": stages, "outcome": outcome}, table)
    rules = {"never": [0, 0], "always": [1, 1]}
    if adjusted:
        rules["by_burden"] = lambda history, decision: 1 * (history[f"burden_{decision[-1]}"] > 0)
    for name, rule in rules.items():
        yield oncourse.value(cohort, rule)["value"]["policy"]["estimate"], stored["lmtp"][name]


def gaps(pairs):
    """In the peer's standard errors."""
    return np.array([(ours - theirs["estimate"]) / theirs["se"] for ours, theirs in pairs])


@pytest.fixture(scope="module")
def stored():
    stored = json.loads((STORED / "censored_value.json").read_text())
    for generate in one_decision, two_decisions:
        assert generate(0)["months"].mean() == pytest.approx(stored["mean_months"][generate.__name__])
    return stored


def test_censored_values_match_grf(stored):
    assert np.abs(gaps(against_grf(one_decision(0), stored))).max() < TOLERANCE


def test_censored_values_over_two_decisions_match_lmtp(stored):
    assert np.abs(gaps(against_lmtp(two_decisions(0), stored))).max() < TOLERANCE


def test_ignoring_confounding_or_censoring_would_not_match(stored):
    one, two = one_decision(0), two_decisions(0)
    for wrong in (
        against_grf(one, stored, covariates=["marker"]),
        against_grf(one.assign(dead=1), stored),
        against_grf(one.query("dead == 1 or months > 18"), stored),
        against_lmtp(two, stored, adjusted=False),
        against_lmtp(two.assign(dead=1), stored),
    ):
        assert abs(gaps([next(wrong)])[0]) > 2 * TOLERANCE


if __name__ == "__main__":  # benchmarks/censored_value.R asks for the tables
    for generate in one_decision, two_decisions:
        generate(int(sys.argv[2])).to_csv(Path(sys.argv[1]) / f"{generate.__name__}.csv", index=False)
