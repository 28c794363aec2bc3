import json
from pathlib import Path

import pytest

from oncourse import InputError, dosing

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures/format-1"


@pytest.fixture(scope="module")
def timed():
    return dosing.trial("adaptive-therapy", size=20, arms=["standard"], sensitivities=False)


def test_a_trial_has_a_row_for_each_arm():
    run = dosing.open_run(FIXTURES / "trial")
    fixed, table = run.result["arms"]["fixed"], run.summary()
    assert list(table.index) == ["standard", "fixed"]
    assert table.loc["fixed", "estimate"] == fixed["success"]
    assert table.loc["fixed", "gain_lower"] == fixed["gain"]["lower"]
    assert run.summary("doses").loc["fixed"].to_dict() == fixed["dose"]
    assert f"{fixed['success']:.1%}" in repr(run)
    assert json.loads(json.dumps(run.result)) == run.result


def test_a_controller_prints_its_caveat_and_result_and_none_of_its_weights():
    run = dosing.open_run(FIXTURES / "controller")
    assert run.summary().loc["controller", "estimate"] == run.result["unseen"]["success"]
    assert run.result["caveat"] in repr(run)
    assert len(repr(run)) < 1000


def test_a_goal_of_time_is_shown_in_days(timed):
    assert timed.summary().loc["standard", "estimate"] == timed.result["arms"]["standard"]["mean"]["estimate"]
    assert "Mean days before" in timed._repr_html_()


def test_the_plot_draws_the_arms_or_their_curves(timed):
    run = dosing.open_run(FIXTURES / "trial")
    assert [label.get_text() for label in run.plot().axes[0].get_yticklabels()] == ["standard", "fixed"]
    curve = timed.result["arms"]["standard"]["time"]["event_free"]
    assert curve in [list(line.get_ydata()) for line in timed.plot("survival").axes[0].lines]
    with pytest.raises(InputError, match="no chart 'survival'"):
        run.plot("survival")
