"""What tailoring must beat: one option for each decision, given wherever it is open and the rules allow it."""

import numpy as np

from oncourse.arrays import Ints
from oncourse.cohort import rules
from oncourse.cohort.patients import Cohort
from oncourse.nuisance.models import Nuisances
from oncourse.qlearning.model import Choices


def wherever_open(
    cohort: Cohort, nuisances: list[Nuisances], policy: Ints, sequences: list[tuple[int, ...]]
) -> tuple[Ints, tuple[int, ...]]:
    """Choices (rivals, stages, patients) for each sequence and then for the policy's favourite, and that favourite.

    Where its option is not to be had, a rival falls back on the others in one order for everyone: by how
    often the policy takes each when it could take another.
    """
    choices, favourite = np.zeros((len(sequences) + 1, *policy.shape), np.int16), []
    for k, (known, reached) in enumerate(zip(nuisances, cohort.reached.T, strict=True)):
        values = cohort.values[reached]
        chance, is_open = known.propensity.predict(values)
        usable = Choices(
            chance[:, known.rank], is_open[:, known.rank], rules.allowed(cohort.schema, values, k)
        ).usable
        contested = usable.sum(axis=1) > 1
        wins = np.bincount(policy[k, reached][contested], minlength=len(known.order))
        order = known.order[
            np.argsort(-(wins / np.maximum(usable[contested].sum(axis=0), 1))[known.order], kind="stable")
        ]
        fallback = order[usable[:, order].argmax(axis=1)]
        favourite.append(int(order[0]))
        for rival, option in zip(choices, [*(each[k] for each in sequences), order[0]], strict=True):
            rival[k, reached] = np.where(usable[:, option], option, fallback)
    return choices, tuple(favourite)
