import copy
import html
import re

import numpy as np
import pandas as pd
import pytest

import oncourse
from oncourse.report.axis import Axis
from oncourse.report.cohort import render_report, verdict_sentence

HOSTILE = "<script>alert('{{ 1 }}')</script>"
SURVIVAL = {"time": "months", "unit": "months", "event": {"column": "dead", "is": [1]}, "horizon": 24}


def cohort(outcome=SURVIVAL, size=400, **study):
    """The second option of the first decision helps where the marker is positive, and harms elsewhere."""
    rng = np.random.default_rng(0)
    marker, first, second = rng.normal(size=size), rng.random(size) < 0.5, rng.random(size) < 0.5
    score = 0.6 * np.sign(marker) * (2 * first - 1) + 0.4 * rng.normal(size=size)
    life, end = np.exp(2.3 + score), rng.uniform(5, 60, size)
    table = pd.DataFrame(
        {
            "marker": marker,
            "site": rng.choice(["tongue", HOSTILE], size),
            "first": np.where(first, HOSTILE, "A"),
            "second_at": np.where(np.minimum(life, end) > 4, 4.0, np.nan),
            "second": pd.Series(np.where(second, "C", "D")).where(
                (np.minimum(life, end) > 4) | ("time" not in outcome)
            ),
            "months": np.minimum(life, end),
            "dead": 1 * (life <= end),
            "score": score,
            "toxic": 1 * (rng.random(size) < 0.2),
        }
    )
    stages = [
        {"decision": "first", "covariates": ["marker", "site"]},
        {"decision": "second"} | ({"time": "second_at"} if "time" in outcome else {}),
    ]
    labels = {"first": {"label": f"Drug {HOSTILE}"}}
    return oncourse.load(
        {"title": HOSTILE, "columns": labels, "stage": stages, "outcome": outcome, **study}, table
    )


def text(result):
    page = re.sub(r"<style>.*?</style>", "", render_report(result), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", re.sub(r"</?(b|i|code)>", "", page))).split())


@pytest.fixture(scope="module")
def fitted():
    return oncourse.fit(cohort(), "bj", bootstrap=20).result


@pytest.fixture
def result(fitted):
    return copy.deepcopy(fitted)


def with_gain(result, verdict, estimate, lower, upper):
    result["value"]["gain"] = {
        "estimate": estimate,
        "lower": lower,
        "upper": upper,
        "se": (upper - lower) / 4,
    }
    return result | {"verdict": verdict}


def test_a_report_loads_nothing_and_keeps_users_text_as_text(result):
    page = render_report(result)
    assert "<script" not in page
    assert HOSTILE in text(result)
    assert not re.search(r'(src|href)="(?!#|data:)|url\((?!#)|@import', page)
    assert page.count("medical device") == 1
    assert set(re.findall(r'href="#(\w+)"', page)) <= set(re.findall(r'id="(\w+)"', page))


@pytest.mark.parametrize(
    ("gain", "expected"),
    [
        (
            ("better", 2.04, 0.5, 3.6),
            "raise mean survival over the first 24 months by an estimated 2.0 months",
        ),
        (("better", 2.0, 0.004, 4.0), "(95% interval 0.004 to 4.000), if nothing unrecorded"),
        (
            ("worse", -2.0, -3.6, -0.5),
            "lower mean survival over the first 24 months by an estimated 2.0 months",
        ),
        (("worse", -2.0, -3.6, -0.5), "(95% interval 0.5 to 3.6)"),
        (("inconclusive", 0.4, -1.1, 1.9), "anything from −1.1 to +1.9 fits the data"),
    ],
)
def test_the_verdict_gives_the_gain_in_the_outcomes_unit(result, gain, expected):
    result = with_gain(result, *gain)
    assert expected in verdict_sentence(result)
    assert verdict_sentence(result) in text(result)


def test_only_a_randomised_study_gets_an_unqualified_verdict(result):
    assert "appears better" in verdict_sentence(result)
    for stage in result["overlap"]:
        stage["randomised"] = True
    assert verdict_sentence(result).startswith("The policy is better")
    assert "unrecorded" not in verdict_sentence(result)


def test_a_doubted_gain_is_kept_out_of_the_verdict_and_marked_elsewhere(result):
    result |= {"verdict": "inconclusive", "doubts": ["Only 3 events occurred before the horizon."]}
    assert re.findall(r"\d+", verdict_sentence(result)) == ["3"]
    assert "Gain (not reliable)" in text(result)
    assert "no reason to change practice" in text(result)


def test_the_first_screen_says_what_a_small_cohort_cannot_show(result):
    first = text(with_gain(result, "inconclusive", 0.0, -2.0, 2.0)).partition("What it is worth")[0]
    assert "too small to show who gains most" in first
    assert "With 400 patients, a true gain under about 2.8 months could well be missed" in first


def test_tailoring_is_not_credited_while_the_policys_favourite_sequence_has_no_value(result):
    assert "Does tailoring help? Yes." in text(result)
    result["personalising"] |= {"better": False, "p_value": None, "unvalued_rival": ["A", "C"]}
    assert "Does tailoring help? Cannot be tested." in text(result)
    assert "Does tailoring help? Yes." not in text(result)


def test_the_flow_repairs_and_coefficients_are_all_there(result):
    result["notes"].append("Left out: 7 patients.")
    shown, stage = text(result), result["stages"][0]
    assert f"{stage['died_before_next']} died before this decision" in shown
    assert "Left out: 7 patients." in shown
    assert re.search(r"marker [+−]\d\.\d+ [+−]\d\.\d+ to [+−]\d\.\d+", shown)
    assert "5-fold cross-fitting" in shown


@pytest.mark.parametrize(
    ("outcome", "learner", "expected"),
    [
        (SURVIVAL | {"goal": "alive_at_horizon"}, "ipcw", "percentage points"),
        (
            SURVIVAL | {"goal": "alive_at_horizon", "reward": {"toxic": -0.5}},
            "linear",
            "100 × (alive at 24 months − 0.5 × toxic)",
        ),
        (SURVIVAL | {"reward": {"toxic": -2}}, "bj-tabular", "months alive − 2 × toxic"),
        ({"reward": {"score": 1}}, "auto", "What auto chose"),
        ({"reward": {"score": 1, "toxic": -1}}, "tree", "The price of a short rule"),
    ],
)
def test_each_kind_of_outcome_and_learner_reads_properly(outcome, learner, expected):
    rule = {"name": "No C for the tongue", "if_all": {"site": ["tongue"]}, "forbid": {"second": ["C"]}}
    study = cohort(outcome, rule=[rule], evaluation={"folds": 2, "repeats": 1})
    shown = text(oncourse.fit(study, learner, bootstrap=0).result)
    assert expected in shown
    assert re.search(r"No C for the tongue \d+ \d\d% 100%", shown)
    assert not re.search(r"\b(nan|inf)\b|None(?![, ])|[a-z]\.[A-Z]", shown)
    if learner == "tree":
        assert re.search(r"If marker is at most -?0\.\d+.*, give A\.", shown)


def test_a_users_own_rule_has_a_report():
    assert "A given rule, tested on 400 patients" in text(oncourse.value(cohort(), ["A", "C"]))


def test_an_axis_holds_its_intervals_and_has_round_ticks():
    axis = Axis.around([{"lower": 0.012, "upper": 0.212}, {"lower": None, "upper": None}], 0, 100)
    assert [label for _, label in axis.ticks()] == ["0", "5", "10", "15", "20"]
    assert (axis.at(0), axis.at(0.106), axis.at(0.212)) == ("4.5%", "50.0%", "95.5%")
