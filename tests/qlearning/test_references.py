"""Agreement with R's DynTxRegime and DTRreg, and with the same methods written out by hand."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tuning_designs import DESIGNS

import oncourse
from oncourse.evaluate.models import describe_models

STORED = Path(__file__).parents[1] / "reference"


def contrasts(cohort, policy, stage, option):
    rows = describe_models(cohort, policy)[stage]["coefficients"]
    return {row["term"]: row["estimate"] * (1 if row["option"] == option else -1) for row in rows}


def test_textbook_linear_matches_dyntxregime():
    # qLearn(moMain = ~race+parentBMI+month4BMI, moCont = the same), then the first stage on its maximum.
    reference, table = (
        json.loads((STORED / "qlearn_bmi.json").read_text()),
        pd.read_csv(STORED / "bmi_input.csv"),
    )
    study = {
        "stage": [
            {"decision": "A1", "covariates": ["race", "parentBMI", "baselineBMI"]},
            {"decision": "A2", "covariates": ["month4BMI"], "formula": "y ~ A2*(race+parentBMI+month4BMI)"},
        ],
        "outcome": {"reward": {"y": 1}},
        "learner": {"name": "linear", "future": "max"},
    }
    policy = oncourse.learn(cohort := oncourse.load(study, data=table), bootstrap=0)
    for stage, expected in enumerate((reference["stage1"], reference["stage2"])):
        q = policy.q(cohort.values, stage)[0]
        for place, option in enumerate(cohort.schema.stages[stage].options):
            np.testing.assert_allclose(q[:, place], expected[f"Q_{option}"], atol=1e-6)
        assert policy.recommend(table, stage=stage + 1)["recommended"].tolist() == expected["recommended"]
        assert contrasts(cohort, policy, stage, "MR")["parentBMI"] == pytest.approx(
            expected["coefficients"][f"parentBMI:A{stage + 1}MR"]
        )


@pytest.mark.parametrize("future", ["max", "regret"])
def test_linear_is_least_squares_backwards(future):
    table, study = DESIGNS["t-exact"].sample(0, 300)
    cohort = oncourse.load({**study, "learner": {"name": "linear", "future": future}}, data=table)
    policy, target = oncourse.learn(cohort, bootstrap=0), table["y"].to_numpy()
    for stage, later in (1, ["a1", "z2", "w2"]), (0, []):
        x = np.column_stack([np.ones(300), table[["x0", "x1", "x2", "x3", *later]]])
        action = table[f"a{stage + 1}"].to_numpy(int)
        q = np.column_stack([x @ np.linalg.lstsq(x[action == a], target[action == a])[0] for a in (0, 1)])
        np.testing.assert_allclose(policy.q(cohort.values, stage)[0], q, atol=1e-8)
        target = q.max(axis=1) + (future == "regret") * (target - q[np.arange(300), action])


def test_dwols_matches_dwsurv():
    # The call of DWSurv is in the stored file.
    reference = json.loads((STORED / "dwsurv_noisy.json").read_text())
    table = pd.read_csv(STORED / "dwsurv_noisy_input.csv")
    table["time"], table["second"] = (
        table["T1"] + table["T2"].fillna(0),
        table["T1"].where(table["T2"].notna()),
    )
    table["A2"] = table["A2"].where(table["T2"].notna())
    first = {"formula": "A1*X11 + X12", "treatment_formula": "X11", "censoring_formula": "1"}
    second = {"formula": "A2*X21 + X22 + X11", "treatment_formula": "1", "censoring_formula": "X11"}
    study = {
        "stage": [
            {"decision": "A1", "covariates": ["X11", "X12"], **first},
            {"decision": "A2", "time": "second", "covariates": ["X21", "X22"], **second},
        ],
        "outcome": {
            "time": "time",
            "event": {"column": "delta", "is": [1]},
            "horizon": table["second"].max() + 1,
        },
    }
    cohort = oncourse.load(study, data=table)
    policy = oncourse.learn(cohort, "dwols", bootstrap=0)
    for stage, psi in enumerate(reference["psi"]):
        np.testing.assert_allclose(
            list(contrasts(cohort, policy, stage, "1").values()), list(psi.values()), atol=1e-5
        )


def test_dwols_is_right_when_only_the_model_of_usual_care_is():
    rng, n = np.random.default_rng(0), 20_000
    x = rng.normal(size=n)
    a = rng.random(n) < 1 / (1 + np.exp(1 - 1.5 * x))
    table = pd.DataFrame({"x": x, "a": 1 * a, "y": np.exp(x) + a * (1 + 0.5 * x) + rng.normal(size=n)})
    cohort = oncourse.load(
        {"stage": [{"decision": "a", "covariates": ["x"]}], "outcome": {"reward": {"y": 1}}}, data=table
    )
    weighted, plain = (
        contrasts(cohort, oncourse.learn(cohort, name, bootstrap=0), 0, "1") for name in ("dwols", "linear")
    )
    assert weighted == pytest.approx({"(intercept)": 1, "x": 0.5}, abs=0.12)
    assert abs(plain["x"] - 0.5) > 1
