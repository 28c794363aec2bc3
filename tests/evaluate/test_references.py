"""The doubly robust value, against R. tests/reference/README.md says where each result came from."""

import json
from pathlib import Path

import pandas as pd
import pytest

import oncourse

STORED = Path(__file__).parents[1] / "reference"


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
