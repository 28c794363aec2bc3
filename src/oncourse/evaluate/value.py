"""What a policy is worth on a cohort, beside the other strategies. docs/results.md gives the keys."""

from typing import Any

import numpy as np

from oncourse.arrays import Floats, Ints
from oncourse.cohort.patients import Cohort
from oncourse.cohort.sampling import FEWEST_CLUSTERS
from oncourse.estimand import Estimand
from oncourse.evaluate.agreement import agreement
from oncourse.evaluate.crossfit import cross_fit, seed_deviation, stages_for
from oncourse.evaluate.doubts import doubts_of, general_doubts, weights_of
from oncourse.evaluate.inference import Interval, beats_every, estimate, sensitivity, within
from oncourse.evaluate.overlap import overlap_of
from oncourse.evaluate.scores import Scores, weight_cap
from oncourse.evaluate.sequences import fixed_sequences
from oncourse.evaluate.strategies import Fixed, Given, Learned, Ranked, Strategy, UsualCare
from oncourse.evaluate.subgroups import subgroups
from oncourse.nuisance.models import Nuisances
from oncourse.parallel import Workers
from oncourse.qlearning.base import Learner
from oncourse.qlearning.registry import build

CURVE_POINTS = 60
FEWEST_FOR_A_SEQUENCE = 10
"""A fixed sequence is no verdict, so it needs a smaller effective size than a policy does."""
CLEAR_LEAD = 3.5
"""A fixed sequence that trails a learned policy by fewer standard errors could as well have been learned."""


def estimate_value(
    nuisances: list[Nuisances],
    choices: Ints,
    learner: Learner | None,
    seed: int,
    workers: Workers,
    folds: int | None = None,
) -> dict[str, Any]:
    """`choices` (stages, patients) are the policy's. With a `learner`, each fold learns its own."""
    cohort = nuisances[0].segment.cohort
    stages, sequences = stages_for(cohort, nuisances, cohort.reward, seed), fixed_sequences(cohort)
    scored = [sequence.options for sequence in sequences if not sequence.reason]
    favourite = Ranked.like([stage.decision for stage in stages], choices)
    rivals = list(dict.fromkeys([*scored, favourite.options]))
    strategies: dict[Any, Strategy] = {
        "usual_care": UsualCare(),
        "policy": Learned(learner) if learner else Given(choices),
    }
    strategies |= {("fixed", options): Fixed(options) for options in scored}
    strategies |= {options: favourite.headed_by(options) for options in rivals}
    if learner and learner.yardstick:
        strategies["yardstick"] = Learned(build(learner.yardstick, {}))
    fit = cross_fit(nuisances, list(strategies.values()), seed, workers, folds)
    scores, means = (
        dict(zip(strategies, fit.scores, strict=True)),
        dict(zip(strategies, fit.means, strict=True)),
    )
    policy, usual_care, (low, high) = means["policy"], means["usual_care"], Estimand(cohort.schema).bounds

    def level(name: Any) -> Interval:
        return within(estimate(scores[name], cohort), low, high)

    def names(options: tuple[int, ...]) -> list[str]:
        return [stage.options[a] for stage, a in zip(cohort.schema.stages, options, strict=True)]

    gains, noticeable = scores["policy"] - scores["usual_care"], 1e-9 * abs(usual_care.score).mean()
    leads = [estimate(scores["policy"] - scores[options], cohort) for options in rivals if learner]
    close = sum(lead["estimate"] <= CLEAR_LEAD * lead["se"] + noticeable for lead in leads)
    contenders = int(np.clip(close, 1, max(len(stage.options) for stage in cohort.schema.stages)))
    usual, gain = level("usual_care"), estimate(gains, cohort, contenders=contenders)
    value = {"policy": level("policy"), "usual_care": usual, "gain": gain}
    gain["estimate"] = value["policy"]["estimate"] - usual["estimate"]
    gain["lower"] = min(max(gain["lower"], low - usual["upper"]), gain["estimate"])
    gain["upper"] = max(min(gain["upper"], high - usual["lower"]), gain["estimate"])
    overlap = overlap_of(nuisances)
    doubts = doubts_of(cohort, policy) + general_doubts(cohort, fit.recorded, overlap)
    if learner and fit.folds == 1:
        doubts.append("With one fold, the policy was tested on the patients that it was learned from.")
    verdict = (
        "better" if gain["lower"] > noticeable else "worse" if gain["upper"] < -noticeable else "inconclusive"
    )

    fixed = []
    for sequence in sequences:
        name = "fixed", sequence.options
        reason = sequence.reason or " ".join(doubts_of(cohort, means[name], FEWEST_FOR_A_SEQUENCE))
        numbers = dict.fromkeys(gain) if reason else level(name)
        fixed.append(
            {
                "sequence": names(sequence.options),
                **numbers,
                "patients": sequence.patients,
                "reason": reason or None,
            }
        )

    personalising = None
    if valued := [each for each in rivals if not doubts_of(cohort, means[each], FEWEST_FOR_A_SEQUENCE)]:
        best, test = beats_every(scores["policy"], [scores[each] for each in valued], cohort)
        personalising = test | {
            "best_fixed": names(valued[best]),
            "better": test["better"] and not doubts,
            "unvalued_rival": None,
        }
        # Beating the others says nothing of tailoring while the policy's own favourite is left out.
        if favourite.options not in valued:
            personalising |= {"better": False, "p_value": None, "unvalued_rival": names(favourite.options)}

    shown = {name: means[name] for name in ("policy", "usual_care")}
    result: dict[str, Any] = {
        "value": value,
        "verdict": "inconclusive" if doubts else verdict,
        "doubts": doubts,
        "fixed": fixed,
        "personalising": personalising,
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
        "weights": {"cap": weight_cap(len(cohort))}
        | {name: weights_of(cohort, each) for name, each in shown.items()},
        "curves": _curves(cohort, shown),
        "agreement": agreement(stages, choices),
        "evaluation": {
            "folds": fit.folds,
            "repeats": len(gains),
            "gain_by_repeat": np.average(gains, axis=1, weights=cohort.weight),
            "seed_sd": seed_deviation(gains, cohort),
            "relearned": learner is not None,
            "missing_rewards": int(np.isnan(cohort.reward).sum()),
        },
    }
    if gain["estimate"] > 0 and not all(stage["randomised"] for stage in overlap):
        result["sensitivity"] = sensitivity(gain, cohort, policy.departed, usual_care.score, policy.score)
    if learner and learner.yardstick:
        result["given_up"] = {
            "against": learner.yardstick,
            **estimate(scores["yardstick"] - scores["policy"], cohort),
        }
    return result


def _curves(cohort: Cohort, means: dict[str, Scores]) -> dict[str, Floats] | None:
    """Survival among the patients who followed each strategy, weighted to stand for everyone."""
    if (horizon := cohort.schema.horizon) is None:
        return None
    times = np.linspace(0, horizon, CURVE_POINTS + 1)
    cell = np.where(cohort.event, np.searchsorted(times, cohort.time).clip(1), len(times))
    masses = {
        name: np.bincount(cell, each.complete * cohort.weight, len(times) + 1) for name, each in means.items()
    }
    return {"time": times} | {
        name: 1 - np.cumsum(mass)[:-1] / (mass.sum() + 1e-300) for name, mass in masses.items()
    }
