"""Repeated cross-fitting: each patient is scored by models, and a policy, that never saw them."""

from dataclasses import dataclass, fields

import numpy as np

from oncourse.arrays import Floats, Ints
from oncourse.cohort.patients import Cohort
from oncourse.evaluate.scores import Scores, score
from oncourse.nuisance.missing import complete_rewards
from oncourse.nuisance.models import Nuisances
from oncourse.nuisance.segment import PRELUDE, Segment
from oncourse.parallel import Workers
from oncourse.qlearning.base import Learner
from oncourse.qlearning.induction import induce, stages_of
from oncourse.qlearning.policy import Policy

# The luck of one split matters less as the cohort grows.
REPEATS_UP_TO = ((500, 3), (10_000, 2))
# A prelude with fewer patients than this gets no models of its own.
FEWEST_IN_PRELUDE = 2


@dataclass(frozen=True)
class CrossFit:
    """Policies are in the order: usual care, those learned, those given."""

    scores: Floats
    """(repeats, policies, patients)."""
    mean: Scores
    """Averaged over the repeats."""
    folds: int
    recorded: Floats
    """Each patient's chance of a recorded reward."""
    chosen: Ints
    """(stages, options): how often the policy after usual care chose each option."""


@dataclass(frozen=True)
class _Job:
    cohort: Cohort
    learners: list[Learner]
    given: Ints
    folds: Ints
    seed: int


def cross_fit(
    cohort: Cohort,
    learners: list[Learner],
    given: Ints,
    seed: int,
    workers: Workers,
    folds: int | None = None,
) -> CrossFit:
    """`given` is (policies, stages, patients): the choices of policies that owe nothing to this cohort."""
    settings, patients = cohort.schema.study.evaluation, len(cohort)
    count = min(folds or settings.folds, patients)
    repeats = settings.repeats or next((times for most, times in REPEATS_UP_TO if patients <= most), 1)
    repeats = 1 if count == 1 else repeats
    job = _Job(
        cohort, learners, given, np.array([_split(cohort, count, [seed, r]) for r in range(repeats)]), seed
    )
    items = [(repeat, fold) for repeat in range(repeats) for fold in range(count)]
    results = workers.holding(cohort.values.size).map(_fold, job, items, "Evaluating")

    shape = repeats, 1 + len(learners) + len(given), patients
    arrays, recorded = (
        {field.name: np.empty(shape) for field in fields(Scores)},
        np.empty((repeats, patients)),
    )
    for (repeat, fold), (scores, chance, _) in zip(items, results, strict=True):
        held = job.folds[repeat] == fold
        recorded[repeat, held] = chance
        for name, array in arrays.items():
            array[repeat][:, held] = getattr(scores, name)
    mean = Scores(**{name: array.mean(axis=0) for name, array in arrays.items()})
    return CrossFit(
        arrays["score"],
        mean,
        count,
        recorded.mean(axis=0),
        np.sum([counts for *_, counts in results], axis=0),
    )


def choices_of(policy: Policy, cohort: Cohort) -> Ints:
    """(stages, patients): what the policy would choose at each recorded history."""
    choices = np.zeros(cohort.reached.T.shape, np.int16)
    for stage, reached in enumerate(cohort.reached.T):
        choices[stage, reached] = policy.choose(cohort.values[reached], stage)
    return choices


def _split(cohort: Cohort, count: int, seed: list[int]) -> Ints:
    """Folds that share out each sequence of options, and its events, evenly."""
    kinds = np.column_stack([cohort.action, cohort.event])
    _, first, kind = np.unique(kinds, axis=0, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(cohort)), first[kind]))
    folds = np.empty(len(cohort), int)
    folds[order] = np.arange(len(cohort)) % count
    return folds


def _fold(job: _Job, item: tuple[int, int]) -> tuple[Scores, Floats, Ints]:
    cohort, held = job.cohort, job.folds[item[0]] == item[1]
    train = held if held.all() else ~held
    training = cohort.take(train)
    reward, recorded = complete_rewards(cohort, train)
    nuisances = stages_of(training)
    policies = [induce(nuisances, reward[train], learner, 0, job.seed) for learner in job.learners]
    learned = [choices_of(policy, cohort)[None] for policy in policies]
    choices = np.concatenate([np.zeros((1, *job.given.shape[1:]), np.int16), *learned, job.given])

    segments = [Segment.of(cohort, known.segment.stage) for known in nuisances]
    if (~training.reached[:, 0]).sum() >= FEWEST_IN_PRELUDE:
        nuisances = [Nuisances(Segment.of(training, PRELUDE)), *nuisances]
        segments = [Segment.of(cohort, PRELUDE), *segments]
    scores = score(segments, nuisances, choices, reward, train)
    most = max(len(stage.options) for stage in cohort.schema.stages)
    counts = [
        np.bincount(row[held & came], minlength=most)
        for row, came in zip(choices[1], cohort.reached.T, strict=True)
    ]
    return (
        Scores(*(getattr(scores, field.name)[:, held] for field in fields(Scores))),
        recorded[held],
        np.array(counts),
    )
