"""The table that `oncourse recommend` writes."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from oncourse.arrays import Bools, Floats
from oncourse.cohort import rules
from oncourse.cohort.patients import Queries
from oncourse.estimand import Estimand
from oncourse.parallel import progress
from oncourse.qlearning.advisor import Advice, Advisor, interval
from oncourse.qlearning.reasons import in_words

TEXTS = "decision", "recommended", "usual"
NUMBERS = "gain", "gain_lower", "gain_upper", "confidence"


class Caveat(NamedTuple):
    """Something that the reader of a recommendation should know, and to whom it applies."""

    applies: Bools
    kind: Literal["unclear", "unlike", "unsupported", "rule", "imputed", "other"]
    text: str
    column: str | None = None


def recommend(policy: Advisor, queries: Queries, reasons: bool = False) -> pd.DataFrame:
    texts = {name: np.full(len(queries), None, object) for name in (*TEXTS, "reasons")}
    numbers = np.full((len(NUMBERS), len(queries)), np.nan)
    notes = queries.note.astype(object)
    work = [
        (k, asked[block])
        for k in range(len(policy.models))
        if len(asked := np.flatnonzero(queries.stage == k))
        for block in policy.blocks(len(asked), k)
    ]
    for done, (k, rows) in enumerate(work, 1):
        stage, values = policy.schema.stages[k], queries.values[rows]
        advice, options = policy.advise(values, k), np.array(stage.options, object)
        texts["decision"][rows], texts["recommended"][rows] = stage.decision, options[advice.choice]
        texts["usual"][rows] = options[advice.choices.chance.argmax(axis=1)]
        numbers[:, rows] = gains = gain_over_runner_up(policy, advice)
        for applies, _, remark, _ in caveats(policy, k, values, advice, gains[1] <= 0):
            before = notes[rows[applies]]
            notes[rows[applies]] = np.where(before == "", remark, before + " " + remark)
        if reasons:
            texts["reasons"][rows] = in_words(policy, k, values, advice)
        if len(work) > 8:
            progress.get()("Recommending", done, len(work))

    columns = {name: pd.array(texts[name], "str") for name in TEXTS} | dict(
        zip(NUMBERS, numbers, strict=True)
    )
    columns["note"] = pd.array(notes, "str")
    if reasons:
        columns["reasons"] = pd.array(texts["reasons"], "str")
    name = policy.schema.study.data.id or "row"
    return pd.DataFrame({f"{name}_id" if name in columns else name: queries.ids, **columns})


def gain_over_runner_up(policy: Advisor, advice: Advice) -> Floats:
    """(4, patients): the gain, its interval, and the confidence. All are blank where there is no second option."""
    patients = np.arange(len(advice.choice))
    gain = advice.q[patients, advice.choice] - advice.q[patients, advice.runner_up]
    refits = advice.refits[:, patients, advice.choice] - advice.refits[:, patients, advice.runner_up]
    table = np.array([gain, *interval(gain, refits), advice.confidence])
    low, high = Estimand(policy.schema).bounds
    table[:3] = table[:3].clip(low - high, high - low)
    table[:, advice.runner_up < 0] = np.nan
    if not policy.intervals:
        table[1:] = np.nan
    return table


def caveats(policy: Advisor, k: int, values: Floats, advice: Advice, unclear: Bools) -> Iterator[Caveat]:
    schema, model, choices = policy.schema, policy.models[k], advice.choices
    stage, estimand = schema.stages[k], Estimand(schema)
    yield Caveat(unclear, "unclear", "The options cannot be told apart.")
    for name, binds in rules.binding(schema, values, k).items():
        yield Caveat(binds, "rule", f"The rule {name!r} applied.")
    supported = choices.open[np.arange(len(values)), advice.choice]
    never = "such patients were hardly ever given it."
    yield Caveat(~supported, "unsupported", f"The data cannot speak for this option: {never}")
    for option, name in enumerate(stage.options):
        closed = supported & choices.allowed[:, option] & ~choices.open[:, option]
        yield Caveat(closed, "other", f"Option {name!r} was not considered: {never}")
    late = estimand.moot(schema.starts(values, k))
    yield Caveat(late, "other", "This decision falls after the horizon, so usual care stands.")

    features, sources = model.encoder.transform(values), model.encoder.sources
    outside = (features < model.summary[1]) | (features > model.summary[2])
    unlike: dict[int, Bools] = {}
    for feature in np.flatnonzero(outside.any(axis=0)):
        column = sources[feature][0]
        if schema.columns[column].kind != "unordered":
            unlike[column] = unlike.get(column, False) | outside[:, feature] & ~np.isnan(values[:, column])
    for column, applies in unlike.items():
        name = schema.columns[column].name
        yield Caveat(applies, "unlike", f"Unlike the cohort in {name!r}.", name)

    used = {column for source in sources for column in source}
    for earlier in schema.stages[: k + 1]:
        # A stage that the patient skipped has nothing to record.
        came = (earlier is stage) | ~np.isnan(values[:, schema.index[earlier.decision]])
        for name in (*earlier.covariates, *filter(None, [earlier.time])):
            if schema.index[name] in used and (blank := np.isnan(values[:, schema.index[name]]) & came).any():
                yield Caveat(blank, "imputed", f"{name!r} is blank and was imputed.", name)
