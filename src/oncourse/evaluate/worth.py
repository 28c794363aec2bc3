"""What a policy is worth on a cohort, and whether that can be believed. docs/results.md gives the keys."""

from typing import Any

import numpy as np

from oncourse.arrays import Ints
from oncourse.cohort.patients import Cohort
from oncourse.evaluate.crossfit import CrossFit, cross_fit
from oncourse.evaluate.inference import beats_every, estimate, sensitivity
from oncourse.evaluate.overlap import LITTLE_CHOICE, overlap_of
from oncourse.evaluate.scores import USUAL, weight_cap
from oncourse.evaluate.sequences import fixed_sequences
from oncourse.evaluate.subgroups import subgroups
from oncourse.nuisance.models import LEAST_FOLLOWED, Nuisances
from oncourse.parallel import Workers
from oncourse.qlearning.base import Learner
from oncourse.qlearning.registry import DEFAULT, build

POLICY = 1
CURVE_POINTS = 60
FEWEST_EFFECTIVE = 30
FEWEST_EVENTS = 10
MOST_UNSUPPORTED = 0.05
MOST_TRUNCATED = 0.2
"""The share of all weight that may rest on patients whose weight was capped."""
LEAST_REPRESENTED = 0.6
"""Weights should average 1. Far less means that part of the cohort has no one to stand in for it."""


def appraise(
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
    fit = cross_fit(cohort, learners, given, seed, workers, folds)
    scores, mean = fit.scores, fit.mean

    gains = scores[:, POLICY] - scores[:, USUAL]
    value = {
        "policy": estimate(scores[:, POLICY]),
        "usual_care": estimate(scores[:, USUAL]),
        "gain": estimate(gains),
    }
    overlap = overlap_of(stages)
    doubts = _doubts(fit, POLICY) + _general_doubts(cohort, fit, overlap)
    noticeable = 1e-9 * abs(mean.score[USUAL]).mean()
    verdict = "better" if value["gain"]["lower"] > noticeable else "inconclusive"
    verdict = "worse" if value["gain"]["upper"] < -noticeable else verdict

    commonest = fit.chosen.argmax(axis=1)
    fixed, rivals, place = [], [], len(mean.score) - len(scored)
    for sequence in sequences:
        names = [stage.options[a] for stage, a in zip(cohort.schema.stages, sequence.options, strict=True)]
        reason = sequence.reason or " ".join(_doubts(fit, place, fewest=FEWEST_EFFECTIVE // 3))
        numbers = (
            dict.fromkeys(("estimate", "lower", "upper", "se")) if reason else estimate(scores[:, place])
        )
        fixed.append({"sequence": names, **numbers, "patients": sequence.patients, "reason": reason or None})
        rivals += [] if reason else [(names, scores[:, place])]
        place += not sequence.reason

    result: dict[str, Any] = {
        "value": value,
        "verdict": "inconclusive" if doubts else verdict,
        "doubts": doubts,
        "fixed": fixed,
        "personalising": None,
        "subgroups": [
            {**group, "patients": int(members.sum()), "gain": estimate(gains[:, members])}
            for group, members in subgroups(cohort)
        ],
        "sensitivity": None,
        "overlap": overlap,
        "weights": {
            "cap": weight_cap(len(cohort)),
            "policy": _weights(fit, POLICY),
            "usual_care": _weights(fit, USUAL),
        },
        "curves": _curves(cohort, fit),
        "evaluation": {
            "folds": fit.folds,
            "repeats": len(scores),
            "gain_by_repeat": gains.mean(axis=1),
            "relearned": bool(learners),
            "missing_rewards": int(np.isnan(cohort.reward).sum()),
        },
    }
    if rivals:
        best, test = beats_every(scores[:, POLICY], [each for _, each in rivals])
        result["personalising"] = {
            "best_fixed": rivals[best][0],
            **test,
            "better": test["better"] and not doubts,
            "unvalued_rival": None,
        }
        # Beating the other sequences says nothing of personalising while the policy's own favourite is left out.
        favourite = [stage.options[a] for stage, a in zip(cohort.schema.stages, commonest, strict=True)]
        if favourite not in [names for names, _ in rivals]:
            result["personalising"] |= {"better": False, "p_value": None, "unvalued_rival": favourite}
    if value["gain"]["estimate"] > 0 and not all(stage["randomised"] for stage in overlap):
        result["sensitivity"] = sensitivity(
            value["gain"], mean.weight[POLICY], mean.score[USUAL], mean.score[POLICY]
        )
    if len(learners) > 1:
        result["given_up"] = {"against": DEFAULT, **estimate(scores[:, POLICY + 1] - scores[:, POLICY])}
    return result


def _weights(fit: CrossFit, policy: int) -> dict[str, float]:
    mean = fit.mean
    weight, complete = mean.weight[policy], mean.complete[policy]
    return {
        "effective": float(weight.sum() ** 2 / (weight @ weight + 1e-300)),
        "effective_uncensored": float(complete.sum() ** 2 / (complete @ complete + 1e-300)),
        "largest": float(weight.max()),
        "truncated": round(mean.truncated[policy].sum()),
        "truncated_share": float(mean.truncated[policy] @ complete / (complete.sum() + 1e-300)),
        "represented": float(complete.mean()),
        "unsupported": float(min(mean.unsupported[policy].mean(), 1)),
    }


def _doubts(fit: CrossFit, policy: int, fewest: int = FEWEST_EFFECTIVE) -> list[str]:
    """Why the records cannot bear out this policy's value."""
    weights = _weights(fit, policy)
    if weights["unsupported"] > MOST_UNSUPPORTED:
        return [
            f"It would give {weights['unsupported']:.0%} of patients an option that such patients hardly ever had."
        ]
    if weights["effective"] < fewest:
        return [
            f"The patients whose care matched it count for only {weights['effective']:.0f}, after weighting."
        ]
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
    if (unseen := np.mean(fit.recorded < LEAST_FOLLOWED)) > MOST_UNSUPPORTED:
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
        mass = np.bincount(cell, fit.mean.complete[policy], len(times) + 1)
        curves[name] = 1 - np.cumsum(mass)[:-1] / (mass.sum() + 1e-300)
    return curves
