import numpy as np
import pandas as pd
import pytest

from oncourse import dosing
from oncourse.dosing.control.card import card
from oncourse.dosing.control.following import RulePolicy
from oncourse.dosing.control.rollout import course_under
from oncourse.dosing.control.tuning import tuned
from oncourse.errors import InputError
from oncourse.report.dosing import dosing_report

HOLD_AND_STEP = [{"when": "X < 1.5", "then": "hold"}, {"when": "lowest(X) < 0.5", "then": "step down"}]


def scripted(counts, cases, *, cycles=True, **rule):
    """A model whose weekly readings of X are `counts`, whatever is given, with a dose due every three weeks."""
    days = 7 * len(counts)
    return {
        "parameters": {"hidden": 1},
        "states": {"C": 0},
        "definitions": {
            "X": " + ".join(f"{it}*(floor(t/7 + 0.5) == {week})" for week, it in enumerate(counts))
        },
        "equations": {"C": "-C"},
        "quantities": {"X": {"label": "neutrophils"}},
        "drugs": {"d": {"adds_to": "C", "unit": "mg", "levels": [55, 75, 100]}},
        "course": {"total_days": days}
        | ({"cycles": days // 21, "cycle_length": 21} if cycles else {"treat_days": days}),
        "objective": {"reward": "C"},
        "observation": {"clinic": {"reads": ["X"], "every_hours": 168}},
        "rule": [
            {
                "name": "mine",
                "start": {"d": 100},
                "cases": cases,
                "every_days": None if cycles else 21,
                **rule,
            }
        ],
    }


def given(content):
    model = dosing.load_model(content)
    schedule = course_under(model, RulePolicy(model, "mine", {}), {}, 0, 0)
    return dict(zip(schedule.hour // 168, schedule.d, strict=True))


def test_hold_and_step_down_skips_a_cycle_or_waits_for_a_visit():
    counts = [5, 0.4, 2, 1.2, 3, 3, 4, 0.6, 3, 4, 0.3, 3, 4, 0.3, 3, 4, 4, 4]
    assert given(scripted(counts, HOLD_AND_STEP)) == {0: 100, 6: 75, 9: 75, 12: 55}
    counts = [5, 0.4, 2, 1.2, 3, 3, 4, 4, 4]
    assert given(scripted(counts, HOLD_AND_STEP, cycles=False)) == {0: 100, 4: 75, 7: 75}


def test_stop_at_half_and_restart_at_baseline():
    cases = [{"when": "X <= 0.5*start(X)", "then": "stop"}, {"when": "X >= start(X)", "then": "restart"}]
    counts = np.repeat([10, 7, 5, 7, 9, 11, 8, 4], 3)
    assert list(given(scripted(counts, cases))) == [0, 3, 15, 18]


def test_a_rule_may_work_out_a_dose_and_ask_for_several_things():
    cases = [
        {"when": ["t > 0", "highest(X) > 6"], "then": {"d": "0.75*dose(d)"}},
        {"when": "X < 2", "then": "step up"},
    ]
    assert given(scripted([9, 7, 5, 5, 5, 5, 5, 7, 5, 5, 5, 5, 1, 1, 1], cases)) == {
        0: 100,
        3: 75,
        6: 75,
        9: 55,
        12: 75,
    }


def test_the_card_says_the_rule_in_the_models_words():
    cases = [*HOLD_AND_STEP, {"when": ["X >= up*start(X)", "t > 1e1"], "then": {"d": 75}}]
    model = dosing.load_model(scripted([1] * 3, cases, tune={"up": [1, 2]}))
    found = card(RulePolicy(model, "mine", {"up": 1.25}))
    assert [found["start"], *found["cases"]] == [
        "Start with 100 mg of d, in cycles of 21 days.",
        "If neutrophils < 1.5: hold treatment this time.",
        "If the lowest neutrophils since the last decision < 0.5: step treatment down one level.",
        "If neutrophils ≥ 1.25 × baseline neutrophils and the day > 1e1: give 75 mg of d.",
    ]


@pytest.fixture
def gated(content):
    """One dose cures, and is a breach if `frailty` is over 0.8. So the best rule treats up to 0.8 + risk."""
    content["parameters"]["frailty"] = 0.5
    content |= {"course": {"treat_days": 1, "total_days": 20}, "limits": {"max_dose": 5}, "standard": None}
    content["success"]["always"] = ["C*frailty < 20"]
    content["population"] = {"frailty": {"distribution": "uniform", "low": 0, "high": 1}}
    content["objective"]["weights"] = {"dose": 0.01}
    content["observation"] = {"error": 0, "clinic": {"reads": ["frailty"]}}
    cases = [{"when": "frailty > most", "then": "hold"}]
    content["rule"] = [{"name": "<b>gate", "start": {"drug": 5}, "cases": cases, "tune": {"most": [0.3, 1]}}]
    return content


def test_a_tuned_threshold_is_the_best_round_one_within_the_risk(gated):
    result = dosing.trial(gated, size=4000, arms=["<b>gate"], sensitivities=False).result
    arm, page = result["arms"]["<b>gate"], dosing_report(result)
    assert arm["card"]["thresholds"]["most"] in (0.83, 0.84)
    assert (arm["success"], arm["reads"]) == (pytest.approx(0.8, abs=0.02), ["frailty"])
    assert "If frailty &gt; 0.8" in page
    assert "<b>gate" not in page.replace("<b>&lt;b&gt;gate", "")


def test_a_rule_that_no_threshold_makes_safe_is_said_to_be_unsafe(gated):
    gated["rule"][0]["tune"]["most"] = [0.9, 1]
    found = tuned(dosing.load_model(gated), "<b>gate", 0, 0)
    assert (found.unsafe, found.policy.thresholds) == (True, {"most": 0.9})


def test_the_controller_does_not_lose_to_a_rule_and_keeps_it_when_saved(gated, tmp_path):
    gated["limits"] = {"max_dose": 5, "dose_step": 5}
    dosing.train(gated, effort=0.001, model_error=0).save(tmp_path / "run")  # too little to learn anything
    run = dosing.open_run(tmp_path / "run")
    assert run.result["unseen"]["success"] == pytest.approx(0.8, abs=0.03)
    assert run.result["unseen"]["breach"] < 0.055
    assert run.recommend(pd.DataFrame({"frailty": [0.1, 0.75, 0.9]})).drug.tolist() == [5, 5, 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cases": [{"when": "C < 1", "then": "hold"}]}, r"reads 'C', which no clinic observes"),
        (
            {"cases": [{"when": "lowest(hidden) < 1", "then": "hold"}]},
            r"reads 'hidden', which no clinic observes",
        ),
        ({"start": {"d": "75*hidden"}}, "no clinic observes"),
        ({"cases": [{"when": "x < 1", "then": "hold"}]}, "unknown symbol 'x'"),
        ({"cases": [{"when": "X", "then": "hold"}]}, "compares nothing"),
        ({"cases": [{"when": "X < 1", "then": "halve"}]}, "'hold', 'stop'"),
        ({"cases": [{"when": "X < 1", "then": {"d": 60}}]}, "no level"),
        ({"cases": [{"when": "X < 1", "then": "hold", "drug": "e"}]}, "no drug"),
        ({"tune": {"low": [1, 2]}}, "never uses it"),
        ({"tune": {"X": [1, 2]}}, "new name"),
        ({"name": "plan"}, "no other arm has"),
        ({"start": None}, "no first dose"),
        ({"every_days": 7}, "the cycles say when"),
    ],
)
def test_a_rule_that_cannot_be_followed_is_refused(change, message):
    content = scripted([1] * 3, HOLD_AND_STEP)
    content["rule"][0] |= change
    with pytest.raises(InputError, match=message):
        dosing.load_model(content)
