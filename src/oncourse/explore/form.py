"""The form that a run calls for, and a typical patient to fill it with. Neither is any real patient's."""

from collections.abc import Mapping

import numpy as np

from oncourse.arrays import Floats
from oncourse.cohort import conditions
from oncourse.cohort.features import commonest_first
from oncourse.cohort.schema import Column
from oncourse.explore.answers import Answer, Cell, rounded
from oncourse.explore.patient import asked_at, read_patient, spelled
from oncourse.qlearning.model import MARGIN, StageModel
from oncourse.report.wording import decimals
from oncourse.run import Run
from oncourse.twin.courses import Plan

COURSES = 64


class Field(Answer):
    name: str
    label: str
    levels: list[str]
    """Its possible values. Empty for a number."""
    unit: str
    typical: Cell
    """The cohort's median or commonest value."""
    low: float | None
    high: float | None
    """Nearly all of the cohort lay from low to high."""
    block: str | None
    """The block of principal components that it belongs to."""


class FormStage(Answer):
    decision: str
    label: str
    options: list[str]
    randomised: bool
    fields: list[Field]
    """What is first known at this decision."""


def form_of(run: Run) -> list[FormStage]:
    schema, stages = run.policy.schema, []
    blocks = {name: block.name for block in schema.blocks for name in block.columns}
    for k, stage in enumerate(schema.stages):
        fills, ranges = _from_models(run.policy.models[k:])
        fields = []
        for column in map(schema.column, asked_at(schema, k)):
            place = schema.index[column.name]
            if place not in fills and (test := schema.study.stages[k].eligible.get(column.name)):
                codes = np.arange(2.0 if column.binary else len(column.levels))
                if len(eligible := codes[conditions.holds(column, test, codes)]):
                    fills[place] = eligible[0]
            if place not in fills and run.cohort is not None:
                fills[place] = _middle(column, run.cohort.values[run.cohort.reached[:, k], place])
            low, high = (None, None) if column.binary or column.levels else ranges.get(place, (None, None))
            fields.append(
                Field(
                    name=column.name,
                    label=column.label,
                    levels=["0", "1"] if column.binary else list(column.levels),
                    unit=schema.unit if column.name == stage.time else column.suffix,
                    typical=_shown(column, fills.get(place, 0 if len(column.levels) == 1 else np.nan)),
                    low=low,
                    high=high,
                    block=blocks.get(column.name),
                )
            )
        label = schema.column(stage.decision).label
        stages.append(
            FormStage(
                decision=stage.decision,
                label=label,
                options=list(stage.options),
                randomised=run.result["overlap"][k]["randomised"],
                fields=fields,
            )
        )
    return stages


def complete(run: Run, form: list[FormStage], patient: Mapping[str, Cell], stage: int) -> dict[str, Cell]:
    """`patient`, with what it leaves out up to `stage` made typical. Earlier decisions follow the policy.

    A later covariate depends on what went before (there is no response to a treatment that was never
    given), so it comes from the most ordinary of the twin's courses for this patient.
    """
    schema, filled = run.policy.schema, dict(patient)
    expected: dict[str, Cell] = {}
    for k, part in enumerate(form[: stage + 1]):
        for field in part.fields:
            filled.setdefault(field.name, expected.get(field.name, field.typical))
        if k == stage:
            break
        queries = read_patient(schema, filled, k + 1)
        if queries.stage[0] < 0:
            filled.setdefault(part.decision, None)
            continue
        filled.setdefault(part.decision, part.options[run.policy.choose(queries.values, k)[0]])
        given = read_patient(schema, filled, k + 1).values[0, schema.index[part.decision]]
        expected = {} if np.isnan(given) else _ordinary_course(run, queries.values, k, int(given))
    return filled


def _ordinary_course(run: Run, values: Floats, stage: int, option: int) -> dict[str, Cell]:
    if run.twin.model is None:
        return {}
    schema = run.policy.schema
    fixed = np.full((1, len(schema.stages)), -1)
    fixed[0, stage] = option
    courses = run.twin.courses(values, stage, Plan(fixed, run.policy.choose), COURSES)
    came = courses.reach[:, stage + 1] > 0
    drawn = courses.values[came] if came.any() else courses.values
    columns = [schema.column(name) for name in asked_at(schema, stage + 1)]
    oddness = np.zeros(len(drawn))
    for column in columns:
        cells = drawn[:, schema.index[column.name]]
        if column.kind == "numeric" and np.isfinite(cells).mean() > 0.5:
            oddness += np.nan_to_num(np.abs(cells - np.nanmedian(cells)) / (np.nanstd(cells) or 1), nan=1)
        else:
            codes = np.nan_to_num(cells, nan=-1)
            oddness += (codes[:, None] != codes).mean(axis=1)
    course = drawn[oddness.argmin()]
    return {column.name: _shown(column, course[schema.index[column.name]]) for column in columns}


def _from_models(models: tuple[StageModel, ...]) -> tuple[dict[int, float], dict[int, tuple[float, float]]]:
    """By column: what a blank is filled with, and the range of the cohort. The earliest model has the say."""
    fills: dict[int, float] = {}
    ranges: dict[int, tuple[float, float]] = {}
    for model in reversed(models):
        for encoder in model.propensity.encoder, model.encoder:
            fills |= {
                p.column: p.fill for product in encoder.products for p in product if p.kind != "unknown"
            }
            for block in encoder.blocks:
                fills |= dict(zip(block.columns, block.fill, strict=True))
        bounds = model.summary[1:] * model.encoder.scale + model.encoder.centre
        for (part, *others), (low, high) in zip(model.encoder.products, bounds.T, strict=False):
            if not others and part.kind == "value" and not part.function and np.isfinite(high - low):
                margin, places = (high - low) * MARGIN / (1 + 2 * MARGIN), decimals(high - low)
                ranges[part.column] = round(low + margin, places) + 0.0, round(high - margin, places) + 0.0
    return fills, ranges


def _middle(column: Column, cells: Floats) -> float:
    known = cells[~np.isnan(cells)]
    if not len(known):
        return np.nan
    return commonest_first(known)[0] if column.kind == "unordered" else float(np.median(known))


def _shown(column: Column, value: float) -> Cell:
    cell = spelled(column, value)
    if not isinstance(cell, float):
        return cell
    return str(round(cell)) if column.binary else float(round(cell)) if abs(cell) >= 20 else rounded(cell)
