"""What a policy is worth on a cohort, and whether that can be believed. docs/results.md gives the keys."""

from typing import Any

import numpy as np

from oncourse.arrays import Floats, Ints
from oncourse.cohort.patients import Cohort
from oncourse.cohort.sampling import FEWEST_CLUSTERS
from oncourse.estimand import Estimand
from oncourse.evaluate.crossfit import CrossFit, cross_fit, seed_deviation
from oncourse.evaluate.inference import Interval, beats_every, estimate, sensitivity, within
from oncourse.evaluate.overlap import LITTLE_CHOICE, overlap_of
from oncourse.evaluate.scores import USUAL, weight_cap
from oncourse.evaluate.sequences import fixed_sequences
from oncourse.evaluate.subgroups import subgroups
from oncourse.nuisance.censoring import LEAST_UNCENSORED
from oncourse.nuisance.models import Nuisances
from oncourse.parallel import Workers
from oncourse.qlearning.base import Learner
from oncourse.qlearning.registry import DEFAULT, build

POLICY = 1
CURVE_POINTS = 60
FEWEST_EFFECTIVE = 30
FEWEST_FOR_A_SEQUENCE = 10
FEWEST_EVENTS = 10
CLEAR_LEAD = 3.5
"""A fixed sequence that trails a learned policy by fewer standard errors could as well have been learned."""
MOST_UNSUPPORTED = 0.05
MOST_TRUNCATED = 0.2
"""The share of all weight that may rest on patients whose weight was capped."""
LEAST_REPRESENTED = 0.6
"""Weights should average 1. Far less means that part of the cohort has no one to stand in for it."""


def estimate_value(
    stages: list[Nuisances], policy: Learner | Ints, seed: int, workers: Workers, folds: int | None = None
) -> dict[str, Any]:
    """The policy's value beside usual care and the fixed sequences.

    `policy` is a learner, to be refitted in each fold, or the choices (stages, patients) of a given policy.
    """
    cohort = stages[0].segment.cohort
    sequences = fixed_sequences(cohort)
    scored = [sequence.options for sequence in sequences if not sequence.reason]
    given = np.repeat(np.array(scored, np.int16).reshape(-1, len(stages), 1), len(cohort), axis=2)
    learners = []
    if isinstance(policy, Learner):
        learners = [policy, build(DEFAULT, {})] if policy.name == "tree" else [policy]
    else:
        given = np.concatenate([policy[None], given])
    fit = cross_fit(stages, learners, given, scored, seed, workers, folds)
    scores, mean, (low, high) = fit.scores, fit.mean, Estimand(cohort.schema).bounds

    def level(place: int) -> Interval:
        return within(estimate(scores[:, place], cohort), low, high)

    gains = scores[:, POLICY] - scores[:, USUAL]
    leads = [
        estimate(scores[:, POLICY] - rival, cohort) for rival in scores.swapaxes(0, 1)[-1 - len(scored) : -1]
    ]
    close = (
        sum(lead["estimate"] <= CLEAR_LEAD * lead["se"] + 1e-9 * abs(gains).max() for lead in leads)
        if learners
        else 1
    )
    contenders = int(np.clip(close, 1, max(len(stage.options) for stage in cohort.schema.stages)))
    usual, gain = level(USUAL), estimate(gains, cohort, contenders=contenders)
    value = {"policy": level(POLICY), "usual_care": usual, "gain": gain}
    gain["estimate"] = value["policy"]["estimate"] - usual["estimate"]
    gain["lower"] = min(max(gain["lower"], low - usual["upper"]), gain["estimate"])
    gain["upper"] = max(min(gain["upper"], high - usual["lower"]), gain["estimate"])
    overlap = overlap_of(stages)
    doubts = _doubts(cohort, fit, POLICY) + _general_doubts(cohort, fit, overlap)
    if learners and fit.folds == 1:
        doubts.append("With one fold, the policy was tested on the patients that it was learned from.")
    noticeable = 1e-9 * abs(mean.score[USUAL]).mean()
    verdict = "better" if gain["lower"] > noticeable else "inconclusive"
    verdict = "worse" if gain["upper"] < -noticeable else verdict

    fixed, place = [], len(mean.score) - 2 * len(scored) - 1
    for sequence in sequences:
        reason = sequence.reason or " ".join(_doubts(cohort, fit, place, FEWEST_FOR_A_SEQUENCE))
        numbers = dict.fromkeys(("estimate", "lower", "upper", "se")) if reason else level(place)
        about = {"patients": sequence.patients, "reason": reason or None}
        fixed.append({"sequence": _names(cohort, sequence.options), **numbers, **about})
        place += not sequence.reason

    result: dict[str, Any] = {
        "value": value,
        "verdict": "inconclusive" if doubts else verdict,
        "doubts": doubts,
        "fixed": fixed,
        "personalising": _personalising(cohort, fit, [*scored, fit.favourite], not doubts),
        "subgroups": [
            {
                **group,
                "patients": int(members.sum()),
                "gain": within(estimate(gains, cohort, members), low - high, high - low),
            }
            for group, members in subgroups(cohort)
            if cohort.cluster is None or len(np.unique(cohort.cluster[members])) >= FEWEST_CLUSTERS
        ],
        "sensitivity": None,
        "overlap": overlap,
        "weights": {
            "cap": weight_cap(len(cohort)),
            "policy": _weights(cohort, fit, POLICY),
            "usual_care": _weights(cohort, fit, USUAL),
        },
        "curves": _curves(cohort, fit),
        "evaluation": {
            "folds": fit.folds,
            "repeats": len(scores),
            "gain_by_repeat": np.average(gains, axis=1, weights=cohort.weight),
            "seed_sd": seed_deviation(gains, cohort),
            "relearned": bool(learners),
            "missing_rewards": int(np.isnan(cohort.reward).sum()),
        },
    }
    if gain["estimate"] > 0 and not all(stage["randomised"] for stage in overlap):
        result["sensitivity"] = sensitivity(
            gain, cohort, mean.departed[POLICY], mean.score[USUAL], mean.score[POLICY]
        )
    if len(learners) > 1:
        result["given_up"] = {
            "against": DEFAULT,
            **estimate(scores[:, POLICY + 1] - scores[:, POLICY], cohort),
        }
    return result


def _names(cohort: Cohort, options: tuple[int, ...]) -> list[str]:
    return [stage.options[a] for stage, a in zip(cohort.schema.stages, options, strict=True)]


def _personalising(
    cohort: Cohort, fit: CrossFit, rivals: list[tuple[int, ...]], reliable: bool
) -> dict[str, Any] | None:
    """`rivals` are the last policies of `fit`, and the last of them is the policy's own favourite."""
    places = range(len(fit.mean.score) - len(rivals), len(fit.mean.score))
    valued = [place for place in places if not _doubts(cohort, fit, place, FEWEST_FOR_A_SEQUENCE)]
    if not valued:
        return None
    best, test = beats_every(fit.scores[:, POLICY], [fit.scores[:, place] for place in valued], cohort)
    found = {"best_fixed": _names(cohort, rivals[valued[best] - places[0]]), **test, "unvalued_rival": None}
    # Beating the others says nothing of tailoring while the policy's own favourite is left out.
    if places[-1] not in valued:
        found |= {"better": False, "p_value": None, "unvalued_rival": _names(cohort, rivals[-1])}
    return found | {"better": found["better"] and reliable}


def _effective(weight: Floats) -> float:
    return float(weight.sum() ** 2 / (weight @ weight + 1e-300))


def _weights(cohort: Cohort, fit: CrossFit, policy: int) -> dict[str, float]:
    mean, share = fit.mean, cohort.weight / cohort.weight.sum()
    weight, complete = mean.weight[policy], mean.complete[policy] * share
    return {
        "effective": _effective(weight * share),
        "effective_uncensored": _effective(complete),
        "largest": float(weight.max()),
        "truncated": round(mean.truncated[policy].sum()),
        "truncated_share": float(mean.truncated[policy] @ complete / (complete.sum() + 1e-300)),
        "represented": float(complete.sum()),
        "unsupported": float(min(mean.unsupported[policy] @ share, 1)),
    }


def _doubts(cohort: Cohort, fit: CrossFit, policy: int, fewest: int = FEWEST_EFFECTIVE) -> list[str]:
    """Why the records cannot bear out this policy's value."""
    weights = _weights(cohort, fit, policy)
    if weights["unsupported"] > MOST_UNSUPPORTED:
        return [
            f"It would give {weights['unsupported']:.0%} of patients an option that such patients hardly ever had."
        ]
    if weights["effective"] < fewest:
        return [
            f"The patients whose care matched it count for only {weights['effective']:.0f}, after weighting."
        ]
    if cohort.units is not None:
        clusters = _effective(1.0 * np.bincount(cohort.units, fit.mean.weight[policy] * cohort.weight))
        if clusters < FEWEST_CLUSTERS - 0.5:
            return [f"The clusters whose care matched it count for only {clusters:.0f}, after weighting."]
    if weights["truncated_share"] > MOST_TRUNCATED:
        return [
            f"{weights['truncated_share']:.0%} of its weight rests on a few unusual patients, and had to be capped."
        ]
    if weights["represented"] < LEAST_REPRESENTED:
        return [
            f"Patients whose care matched it, and whose outcome is known, stand for only "
            f"{weights['represented']:.0%} of the cohort."
        ]
    return []


def _general_doubts(cohort: Cohort, fit: CrossFit, overlap: list[dict[str, Any]]) -> list[str]:
    doubts, horizon = [], cohort.schema.horizon
    if all(stage["with_choice"] < LITTLE_CHOICE for stage in overlap):
        doubts.append("Patients' histories all but fix their treatment, so the options cannot be compared.")
    events = int((cohort.event & (cohort.time <= (horizon or 0))).sum())
    if horizon and events < FEWEST_EVENTS and not cohort.schema.study.outcome.reward:
        doubts.append(f"Only {events} events occurred before the horizon.")
    if (unseen := np.average(fit.recorded < LEAST_UNCENSORED, weights=cohort.weight)) > MOST_UNSUPPORTED:
        doubts.append(
            f"The reward is almost never recorded for {unseen:.0%} of patients, so theirs is a guess."
        )
    return doubts


def _curves(cohort: Cohort, fit: CrossFit) -> dict[str, Any] | None:
    """Survival among the patients who followed each policy, weighted to stand for everyone."""
    if (horizon := cohort.schema.horizon) is None:
        return None
    times = np.linspace(0, horizon, CURVE_POINTS + 1)
    cell = np.where(cohort.event, np.searchsorted(times, cohort.time).clip(1), len(times))
    curves: dict[str, Any] = {"time": times}
    for name, policy in ("policy", POLICY), ("usual_care", USUAL):
        mass = np.bincount(cell, fit.mean.complete[policy] * cohort.weight, len(times) + 1)
        curves[name] = 1 - np.cumsum(mass)[:-1] / (mass.sum() + 1e-300)
    return curves
