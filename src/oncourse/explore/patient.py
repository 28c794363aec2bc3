"""One patient's values, read exactly as a row of a table is."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from oncourse.cohort import read_queries, rules
from oncourse.cohort.frames import RECODED
from oncourse.cohort.patients import Queries
from oncourse.cohort.queries import stage_index
from oncourse.cohort.schema import Column, Schema
from oncourse.errors import InputError, suggest
from oncourse.explore.answers import Cell, FieldError, at_a_field

MOST_MISTAKES = 10


def asked_at(schema: Schema, stage: int) -> list[str]:
    """The columns, decisions apart, that are first known at a stage and can bear on an answer."""
    last, decisions = len(schema.stages) - 1, {each.decision for each in schema.stages}
    timed = [name for name in [schema.stages[stage].time] if name]
    names = [*timed, *schema.stages[last].history, *rules.columns_used(schema, last)]
    return [name for name in dict.fromkeys(names) if schema.known_at[name] == stage and name not in decisions]


def read_patient(schema: Schema, patient: Mapping[str, Cell], stage: str | int | None = None) -> Queries:
    """Levels are spelled as the study has them once recoded. What is absent or None is unknown."""
    if strangers := [name for name in patient if name not in schema.index][:MOST_MISTAKES]:
        raise FieldError(
            {name: f"The study has no such column. {suggest(name, schema.index)}" for name in strangers}
        )
    if stage is not None:
        stage_of(schema, stage)
    row: dict[str, Cell] = {name: None for k in range(len(schema.stages)) for name in asked_at(schema, k)}
    decisions = [each.decision for each in schema.stages]
    row |= dict.fromkeys(decisions) | dict(patient)
    for name, settings in schema.study.columns.items():
        if name in row and row[name] in (None, "") and name not in decisions:
            row[name] = settings.recode.get("") or None

    # The reader stops at the first mistake. Blanking that one brings out the next.
    mistakes: dict[str, str] = {}
    while len(mistakes) < MOST_MISTAKES:
        frame = pd.DataFrame(np.array([list(row.values())], object), columns=list(row), dtype=object)
        frame.attrs[RECODED] = True
        try:
            queries = read_queries(schema, frame, stage)
        except InputError as error:
            name = error.column or ""
            if error.row is None or name not in row or name in mistakes:
                if mistakes:
                    break
                raise
            mistakes[name], row[name] = at_a_field(error), None
        else:
            if not mistakes:
                return queries
            break
    raise FieldError(mistakes)


def stage_of(schema: Schema, stage: str | int) -> int:
    try:
        return stage_index(schema, stage)
    except InputError as error:
        raise FieldError({"stage": str(error)}) from None


def spelled(column: Column, value: float) -> Cell:
    """A held value as the user would give it."""
    if np.isnan(value):
        return None
    return float(value) if column.kind == "numeric" else column.levels[int(value)]
