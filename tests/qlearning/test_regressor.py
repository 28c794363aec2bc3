import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tuning_designs import DESIGNS

import oncourse


@pytest.fixture(scope="module")
def cohort_and_table():
    table, study = DESIGNS["t-exact"].sample(0, 200)
    return oncourse.load(study, data=table), table.drop(columns=["a1", "a2"])


def test_linear_regression_is_the_linear_learner_and_can_be_saved(cohort_and_table, tmp_path):
    cohort, table = cohort_and_table
    policy = oncourse.learn(cohort, LinearRegression(), bootstrap=10)
    pd.testing.assert_frame_equal(
        policy.recommend(table), oncourse.learn(cohort, "linear", bootstrap=10).recommend(table)
    )
    policy.save(tmp_path)
    pd.testing.assert_frame_equal(oncourse.Policy.open(tmp_path).recommend(table), policy.recommend(table))


def test_the_seed_reaches_a_nested_model(cohort_and_table):
    cohort, table = cohort_and_table
    model = make_pipeline(StandardScaler(), RandomForestRegressor(5))
    first, again, other = (
        oncourse.learn(cohort, model, bootstrap=0, seed=s).recommend(table) for s in (1, 1, 2)
    )
    assert first.equals(again)
    assert not first.equals(other)


def test_a_model_that_holds_rows_is_not_saved(cohort_and_table, tmp_path):
    run = oncourse.fit(cohort_and_table[0], KNeighborsRegressor(), bootstrap=0)
    with pytest.raises(oncourse.InputError, match="KNeighborsRegressor cannot be saved"):
        run.save(tmp_path / "run")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("learner", "message"), [("dwls", "Did you mean 'dwols'"), (StandardScaler(), "neither a name")]
)
def test_an_unknown_learner_is_refused(cohort_and_table, learner, message):
    with pytest.raises(oncourse.InputError, match=message):
        oncourse.learn(cohort_and_table[0], learner)
