"""Repeated cross-fitting: each patient is scored by models, and a policy, that never saw them."""

import math
from collections import Counter
from dataclasses import dataclass, fields

import numpy as np

from oncourse.arrays import Floats, Ints
from oncourse.cohort.patients import Cohort
from oncourse.evaluate.inference import estimate
from oncourse.evaluate.rivals import wherever_open
from oncourse.evaluate.scores import Scores, score
from oncourse.nuisance.missing import complete_rewards
from oncourse.nuisance.models import Nuisances
from oncourse.nuisance.propensity import Propensity
from oncourse.nuisance.segment import PRELUDE, Segment
from oncourse.parallel import Workers
from oncourse.qlearning.base import Learner
from oncourse.qlearning.induction import induce
from oncourse.qlearning.policy import Policy

# The folds are drawn at least this often, for a cohort of up to that size.
REPEATS_UP_TO = ((500, 3), (10_000, 2))
# Then they are drawn again until another seed would move the gain by about this share of its standard error,
STEADY = 0.24
# but no more often than this, and than makes this many patients in all.
MOST_REPEATS, MOST_PATIENTS = 8, 30_000
# A prelude with fewer patients than this gets no models of its own.
FEWEST_IN_PRELUDE = 2


@dataclass(frozen=True)
class CrossFit:
    """Policies are in the order: usual care, those learned, those given, then the rivals of `rivals.py`."""

    scores: Floats
    """(repeats, policies, patients)."""
    mean: Scores
    """Averaged over the repeats."""
    folds: int
    recorded: Floats
    """Each patient's chance of a recorded reward."""
    favourite: tuple[int, ...]
    """The options that the policy after usual care most often preferred to all others."""


@dataclass(frozen=True)
class _Job:
    cohort: Cohort
    propensities: list[Propensity]
    learners: list[Learner]
    given: Ints
    sequences: list[tuple[int, ...]]
    folds: int
    seed: int


def cross_fit(
    stages: list[Nuisances],
    learners: list[Learner],
    given: Ints,
    sequences: list[tuple[int, ...]],
    seed: int,
    workers: Workers,
    folds: int | None = None,
) -> CrossFit:
    """`given` is (policies, stages, patients): the choices of policies that owe nothing to this cohort.

    Each of `sequences` is valued as a rival: given wherever it is open.
    """
    cohort = stages[0].segment.cohort
    settings, patients = cohort.schema.study.evaluation, len(cohort)
    count = int(min(folds or settings.folds, patients if cohort.units is None else cohort.units.max() + 1))
    wanted = next((times for most, times in REPEATS_UP_TO if patients <= most), 1)
    most = max(wanted, min(MOST_REPEATS, MOST_PATIENTS // patients))
    if settings.repeats or count == 1:
        wanted = most = 1 if count == 1 else settings.repeats or 1
    job = _Job(cohort, [known.propensity for known in stages], learners, given, sequences, count, seed)
    items: list[tuple[int, int]] = []
    results: list[tuple[Scores, Floats, tuple[int, ...]]] = []
    while (done := len(items) // count) < wanted:
        more = [(repeat, fold) for repeat in range(done, wanted) for fold in range(count)]
        results += workers.holding(cohort.values.size).map(_fold, job, more, "Evaluating")
        items += more
        fit = _gathered(job, items, results)
        gains = fit.scores[:, 1] - fit.scores[:, 0]
        share = seed_deviation(gains, cohort) / (estimate(gains, cohort)["se"] + 1e-300)
        wanted = min(most, math.ceil(wanted * (share / STEADY) ** 2)) if share > STEADY else wanted
    return fit


def seed_deviation(scores: Floats, cohort: Cohort) -> float:
    """How far another seed would move the mean of scores (repeats, patients), as a standard deviation.

    A few repeats say little by their means alone, so each patient's spread over them gives a floor.
    """
    if len(scores) < 2:
        return np.nan
    weighted = scores * cohort.weight / cohort.weight.sum()
    variance = max(weighted.sum(axis=1).var(ddof=1), weighted.var(axis=0, ddof=1).sum())
    return math.sqrt(variance / len(scores))


def _gathered(
    job: _Job, items: list[tuple[int, int]], results: list[tuple[Scores, Floats, tuple[int, ...]]]
) -> CrossFit:
    folds = [split(job.cohort, job.folds, [job.seed, repeat]) for repeat in range(items[-1][0] + 1)]
    shape = len(folds), len(results[0][0].score), len(job.cohort)
    arrays, recorded = {field.name: np.empty(shape) for field in fields(Scores)}, np.empty(shape[::2])
    for (repeat, fold), (scores, chance, _) in zip(items, results, strict=True):
        held = folds[repeat] == fold
        recorded[repeat, held] = chance
        for name, array in arrays.items():
            array[repeat][:, held] = getattr(scores, name)
    mean = Scores(**{name: array.mean(axis=0) for name, array in arrays.items()})
    [(favourite, _)] = Counter(each for *_, each in results).most_common(1)
    return CrossFit(arrays["score"], mean, job.folds, recorded.mean(axis=0), favourite)


def choices_of(policy: Policy, cohort: Cohort) -> Ints:
    """(stages, patients): what the policy would choose at each recorded history."""
    choices = np.zeros(cohort.reached.T.shape, np.int16)
    for stage, reached in enumerate(cohort.reached.T):
        choices[stage, reached] = policy.choose(cohort.values[reached], stage)
    return choices


def split(cohort: Cohort, count: int, seed: list[int]) -> Ints:
    """Folds that keep clusters whole, and share out each sequence of options, and its events, evenly."""
    kinds = np.column_stack([cohort.action, cohort.event])
    if cohort.units is not None:
        totals = np.array([np.bincount(cohort.units, each) for each in cohort.action.T]).T
        kinds = np.round(totals / np.bincount(cohort.units)[:, None])
    _, first, kind = np.unique(kinds, axis=0, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(kinds)), first[kind]))
    folds = np.empty(len(kinds), int)
    folds[order] = np.arange(len(kinds)) % count
    return folds if cohort.units is None else folds[cohort.units]


def _fold(job: _Job, item: tuple[int, int]) -> tuple[Scores, Floats, tuple[int, ...]]:
    cohort, held = job.cohort, split(job.cohort, job.folds, [job.seed, item[0]]) == item[1]
    train = held if held.all() else ~held
    training = cohort.take(train)
    reward, recorded = complete_rewards(cohort, train)
    nuisances = [Nuisances(Segment.of(training, each.stage), each) for each in job.propensities]
    seed = int(np.random.SeedSequence([job.seed, *item]).generate_state(1)[0])
    policies = [induce(nuisances, reward[train], learner, 0, seed) for learner in job.learners]
    learned = [choices_of(policy, cohort)[None] for policy in policies]
    choices = np.concatenate([np.zeros((1, *job.given.shape[1:]), np.int16), *learned, job.given])
    rivals, favourite = wherever_open(cohort, nuisances, choices[1], job.sequences)
    choices = np.concatenate([choices, rivals])
    # Most rivals are a fixed sequence over again.
    firsts: dict[bytes, int] = {}
    same = [firsts.setdefault(row.tobytes() if j else b"", j) for j, row in enumerate(choices)]
    distinct, place = np.unique(same, return_inverse=True)

    segments = [Segment.of(cohort, known.segment.stage) for known in nuisances]
    if (~training.reached[:, 0]).sum() >= FEWEST_IN_PRELUDE:
        nuisances = [Nuisances(Segment.of(training, PRELUDE)), *nuisances]
        segments = [Segment.of(cohort, PRELUDE), *segments]
    scores = score(segments, nuisances, choices[distinct], reward, train)
    kept = (getattr(scores, field.name)[:, held][place] for field in fields(Scores))
    return Scores(*kept), recorded[held], favourite
