"""Patients who are not independent or do not count alike: `cluster`, `weight`, and the signs of an unnamed cluster."""

from dataclasses import replace

import numpy as np

from oncourse.arrays import Floats, Ints
from oncourse.cohort.columns import learn_column
from oncourse.cohort.patients import Cohort
from oncourse.cohort.reader import Reader
from oncourse.cohort.survey import Survey
from oncourse.errors import InputError
from oncourse.tables.spelling import key, named

SITE = (
    r"sites?|cent(re|er)|hosp\w*|clinic|inst|institut\w*|facility|ward|practice|cluster|physician|surgeon|"
    r"doctor|provider|village|school|litter|family|household"
)
WEIGHT = r"(sampl\w*|survey|design|inclusion|population) ?(weights?|wt|wgt)|pweight"
_AREA = r"region|country|district|county|province|trust|network|trial|study|cohort|registry"
"""With no more groups than options, such a column merely names the option."""
_NO_SITE = (
    r"ds|disease|tumou?r|primary|cancer|anatom\w*|recur\w*|metast\w*|sub|biopsy|history|stay|days?|type"
)
_TREATMENT = r"treat\w*|tx|rx|\w*therapy|chemo\w*|regimen|drugs?|doses?|arm|modality|summary|protocol"
FEWEST_CLUSTERS = 4
CONSTANT = 0.9
"""From this intraclass correlation on, an option counts as given to whole groups."""
DESIGN_EFFECT = 1.2
"""A site that the study ignores is refused if it multiplies the gain's variance by this much."""


def with_sampling(reader: Reader, cohort: Cohort) -> Cohort:
    data = reader.study.data
    for word, name in ("cluster", data.cluster), ("weight", data.weight):
        if name and not reader.has(name):
            raise InputError(
                f"{reader.table.name} has no column {name!r}, which is the study's {word}. Add it, with the same "
                f"value for every patient if they are all {'of one cluster' if word == 'cluster' else 'alike'}.",
                "column",
                name,
            )
    for name in reader.table.headers if data.weight is None and not reader.inherited else ():
        if named(name, WEIGHT) and reader.table.column(name).nunique() > 1:
            raise InputError(
                f"{reader.table.name}, column {name!r} looks like sampling weights, without which a value can be "
                f'far off. Add weight = "{name}" under [data] or, if they are none, weight = false.',
                "bias",
                name,
            )
    if data.cluster:
        cohort = replace(cohort, cluster=_clusters(reader, data.cluster))
    if data.weight:
        cohort = replace(cohort, sampling_weight=_weights(reader, data.weight))
    return cohort


def cluster_markers(cohort: Cohort) -> list[str]:
    """The covariates whose every level lies within one cluster."""
    if cohort.cluster is None:
        return []
    schema, found = cohort.schema, []
    for name in (name for stage in schema.stages for name in stage.covariates):
        cells = cohort.values[:, schema.index[name]]
        if schema.column(name).kind != "numeric" and (known := ~np.isnan(cells)).any():
            pairs = np.unique(cohort.cluster[known] * len(schema.column(name).levels) + cells[known])
            found += [name] * (len(pairs) == len(np.unique(cells[known])))
    return found


def assigned_whole(cohort: Cohort, k: int) -> bool:
    """Whether all but a few patients of each cluster had one option at a stage."""
    decided = cohort.action[:, k] >= 0
    if cohort.cluster is None or k < 0:
        return False
    return _intraclass(cohort.cluster[decided], _indicators(cohort.action[decided, k]))[0] >= CONSTANT


def refuse_unnamed_clusters(survey: Survey) -> None:
    cohort, schema = survey.cohort, survey.cohort.schema
    if cohort.cluster is not None or schema.study.data.cluster is False:
        return
    decisions = {survey.header(stage.decision) for stage in schema.stages}
    for k, stage in enumerate(schema.stages):
        covariates = {survey.header(name) for name in stage.history}
        for name, codes in survey.codes.items():
            rows = (cohort.action[:, k] >= 0) & (codes >= 0)
            if (
                name in decisions
                or rows.sum() < 0.9 * (cohort.action[:, k] >= 0).sum()
                or named(name, _TREATMENT)
            ):
                continue
            if sign := _sign(
                name, codes[rows], cohort.action[rows, k], _outcome(cohort)[rows], name in covariates
            ):
                where = "Refit with" if survey.reader.inherited else "Add"
                raise InputError(
                    f"{survey.reader.table.name}, column {name!r}: {stage.decision!r} {sign}, so its patients "
                    f'are not independent and the interval would be too narrow. {where} cluster = "{name}" '
                    "under [data]. If it is no group of patients who were treated together, set cluster = false.",
                    "bias",
                    name,
                )


def _sign(name: str, codes: Ints, action: Ints, outcome: Floats, adjusted: bool) -> str:
    sizes = np.bincount(codes)
    groups = np.count_nonzero(sizes)
    site = (named(name, SITE) or (named(name, _AREA) and groups > len(np.unique(action)))) and not named(
        name, _NO_SITE
    )
    if not 2 <= groups <= 0.75 * len(codes) or (groups < 8 and not site):
        return ""
    correlation, evidence = _intraclass(codes, _indicators(action))
    if correlation >= CONSTANT and evidence > 6:
        # A description of treatment also fixes the option, but it has one value for all the untreated.
        lumped = any(
            np.bincount(codes[action == a]).max() > 0.4 * (action == a).sum() for a in np.unique(action)
        )
        grouped = (sizes == 1).sum() < 0.1 * len(codes) and not (
            lumped or named(name, "time|date|day|week|month")
        )
        if (site and (groups >= FEWEST_CLUSTERS or not adjusted)) or (grouped and not adjusted):
            return f"is all but constant within each of its {groups:,} groups"
    if site and not adjusted and evidence > 4:
        inflation = (
            1 + (sizes @ sizes / len(codes) - 1) * correlation * _intraclass(codes, outcome[:, None])[0]
        )
        if inflation >= DESIGN_EFFECT:
            return f"and the outcome both differ between its {groups:,} groups"
    return ""


def _intraclass(codes: Ints, values: Floats) -> tuple[float, float]:
    """The intraclass correlation of the columns of `values`, and its size in standard errors were there none."""
    _, codes, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    patients, groups = len(codes), len(sizes)
    centred = values - values.mean(axis=0)
    total = (centred**2).sum()
    if groups < 2 or patients == groups or not total:
        return 0.0, 0.0
    between = sum((np.bincount(codes, column) ** 2 / sizes).sum() for column in centred.T)
    within, typical = (
        (total - between) / (patients - groups),
        (patients - sizes @ sizes / patients) / (groups - 1),
    )
    excess = between / (groups - 1) - within
    error = np.sqrt(2 * (groups - 1) * (patients - groups) / patients)
    return excess / (excess + typical * within), ((patients - 1) * between / total - groups + 1) / error


def _indicators(action: Ints) -> Floats:
    return np.equal.outer(action, np.unique(action)).astype(float)


def _outcome(cohort: Cohort) -> Floats:
    """The reward, or the martingale residual of a constant hazard."""
    if cohort.time.any():
        return np.asarray(cohort.event - cohort.time * cohort.event.sum() / cohort.time.sum())
    return np.where(np.isnan(cohort.reward), np.nanmean(cohort.reward), cohort.reward)


def _clusters(reader: Reader, name: str) -> Ints | None:
    own = Reader(reader.table, reader.study, reader.inherited)
    cells = own.cells(name, known=True)
    reader.refuse_blanks(name, ~cells.filled(), "the cluster")
    cells = cells.respell([key(text) for text in cells.texts])
    if len(cells.texts) >= FEWEST_CLUSTERS:
        reader.note(f"The patients come in {len(cells.texts):,} clusters, by {name!r}.", "assumption", name)
        return cells.codes
    if not reader.inherited:
        raise InputError(
            f"{reader.table.name}, column {name!r} has {len(cells.texts)} clusters, too few to tell how they "
            f"vary (the least is {FEWEST_CLUSTERS}). Remove cluster under [data], and make it a covariate.",
            "size",
            name,
        )
    reader.note(
        f"{name!r} has too few clusters to tell how they vary, so patients count as independent.",
        "size",
        name,
    )
    return None


def _weights(reader: Reader, name: str) -> Floats:
    weight = learn_column(reader, name, "reward")[1]
    reader.refuse_blanks(name, np.isnan(weight), "the weight")
    if (weight <= 0).any():
        remedy = f'Correct it, or add keep = {{ "{name}" = {{ above = 0 }} }} under [data].'
        reader.refuse(name, weight <= 0, f"a sampling weight must be above 0. {remedy}")
    effective = weight.sum() ** 2 / (weight @ weight)
    reader.note(
        f"Patients are weighted by {name!r}, and count for {effective:,.0f} unweighted ones.",
        "assumption",
        name,
    )
    return weight
