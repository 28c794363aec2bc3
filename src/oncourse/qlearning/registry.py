"""The learners by name. Each is imported only when it is chosen."""

import pkgutil
from collections.abc import Mapping
from typing import Any

from oncourse.cohort.study import Study
from oncourse.errors import InputError, suggest
from oncourse.qlearning.base import Learner
from oncourse.settings import check

LEARNERS = {
    "auto": "auto.Auto",
    "bj": "linear.BuckleyJamesQ",
    "bj-boost": "auto.Boosted",
    "bj-penalised": "penalised.Penalised",
    "bj-tabular": "tabular.Tabular",
    "dql": "dql.Dql",
    "dwols": "linear.Dwols",
    "ipcw": "linear.Ipcw",
    "linear": "linear.Linear",
    "tree": "tree.Tree",
}
REPLICAS = {"dql": "oncourse.reproduce.paper_dql.PaperDql"}
"""What `paper = true` takes instead."""
DEFAULT = "auto"


def build(name: str, settings: Mapping[str, Any]) -> Learner:
    if name not in LEARNERS:
        raise InputError(f"There is no learner {name!r}. {suggest(name, LEARNERS)}")
    replica = settings.get("paper") is True and REPLICAS.get(name)
    kind: type[Learner] = pkgutil.resolve_name(replica or f"oncourse.qlearning.learners.{LEARNERS[name]}")
    return check(kind, settings, f"The [learner] settings for {name!r}")


def resolve(learner: Any, study: Study) -> Learner:
    """The study's settings apply unless the study names one learner and the caller another."""
    if isinstance(learner, Learner):
        return learner
    settings = dict(study.learner)
    named = settings.pop("name", None)
    if learner is None or isinstance(learner, str):
        name = str(learner or named or DEFAULT)
        return build(name, settings if named in (None, name) else {})
    from oncourse.qlearning.learners.regressor import Regressor

    return Regressor.of(learner, {} if named else settings)
