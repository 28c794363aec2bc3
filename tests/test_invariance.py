"""Results owe nothing to row order, option labels or the unit of time."""

import functools

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from tuning_designs import DESIGNS

import oncourse

TABLE, STUDY = DESIGNS["t-delayed"].sample(1, 250)


@functools.cache
def results(learner, order=None, labels=("0", "1"), unit=1.0):
    table = TABLE if order is None else TABLE.sample(frac=1, random_state=order)
    table = table.assign(y=table["y"] * unit, t2=table["t2"] * unit)
    table = table.assign(**{name: table[name].map(dict(enumerate(labels))) for name in ("a1", "a2")})
    study = {
        **STUDY,
        "outcome": {**STUDY["outcome"], "horizon": STUDY["outcome"]["horizon"] * unit},
        "evaluation": {"repeats": 1},
    }
    run = oncourse.fit(oncourse.load(study, data=table), learner, bootstrap=5)
    answers = run.policy.recommend(table.sort_values("id").filter(regex="^(id|x)"))
    numbers = [run.result["value"][name][key] for name in ("policy", "gain") for key in ("estimate", "lower")]
    return answers["recommended"].map(labels.index).tolist(), np.array(
        [*numbers, *answers["gain_lower"]]
    ) / unit


@pytest.mark.parametrize("learner", ["auto", "bj", "dwols"])
@settings(max_examples=3, phases=[Phase.generate])
@given(
    st.integers(0, 1000),
    st.sampled_from([("surgery", "Chemo"), ("2", "1"), ("b", "a")]),
    st.sampled_from([30.4375, 1 / 12]),
)
def test_rows_labels_and_unit_change_nothing(learner, order, labels, unit):
    (choices, numbers), (expected_choices, expected) = results(learner, order, labels, unit), results(learner)
    assert choices == expected_choices
    np.testing.assert_allclose(numbers, expected, atol=1e-4)
