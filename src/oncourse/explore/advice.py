"""One patient's recommendation: the row that `oncourse recommend` writes, and the grounds for it."""

from typing import Any, Literal

import numpy as np

from oncourse.arrays import Floats
from oncourse.cohort.patients import Queries
from oncourse.errors import Note
from oncourse.estimand import Estimand
from oncourse.evaluate.neighbours import Neighbours
from oncourse.explore.answers import Answer, Cell, Interval, finite
from oncourse.explore.patient import spelled
from oncourse.qlearning.advisor import Advice, interval
from oncourse.qlearning.policy import Policy
from oncourse.qlearning.reasons import contributions
from oncourse.qlearning.recommend import Caveat, caveats, gain_over_runner_up
from oncourse.report.verdict import headline

MOST_REASONS = 6
# A covariate that moves the gain by less than this share of the largest mover is left out.
NOTABLE = 0.05


class Option(Answer):
    option: str
    expected: Interval | None
    """The goal under this option, with the policy's decisions afterwards. Null if the option is not open."""
    capped: bool
    """The model's estimate lay beyond what is possible, and was cut back to that."""
    usual_share: float
    """How often clinicians gave it to such patients."""
    open: bool
    """Enough such patients were given it to learn from."""
    allowed: bool
    """No rule forbids it."""


class Reason(Answer):
    name: str
    label: str
    value: Cell
    effect: float
    """What this value, in place of a typical one, adds to the gain."""


class Remark(Answer):
    kind: Literal["verdict", "unclear", "unlike", "unsupported", "rule", "imputed", "other"]
    text: str
    field: str | None = None


class Recommendation(Answer):
    """Up to `note`, the row that `oncourse recommend` writes. With nothing to decide, `note` says why."""

    decision: str | None = None
    recommended: str | None = None
    usual: str | None = None
    gain: float | None = None
    gain_lower: float | None = None
    gain_upper: float | None = None
    confidence: float | None = None
    note: str
    runner_up: str | None = None
    clear: bool = False
    """The gain's interval excludes 0."""
    options: list[Option] = []  # noqa: RUF012
    reasons: list[Reason] = []  # noqa: RUF012
    remarks: list[Remark] = []  # noqa: RUF012
    """What to know before acting on it, gravest first."""


def advise_one(
    policy: Policy, queries: Queries, result: dict[str, Any], neighbours: list[Neighbours]
) -> Recommendation:
    """`neighbours` has one entry for each stage, or none."""
    k, values, note = int(queries.stage[0]), queries.values, queries.note[0]
    if k < 0:
        return Recommendation(note=note)
    stage, advice = policy.schema.stages[k], policy.advise(values, k)
    gains = gain_over_runner_up(policy, advice)
    gain, lower, upper, confidence = map(finite, gains[:, 0])
    said = [each for each in caveats(policy, k, values, advice, gains[1] <= 0) if each.applies[0]]
    options, contested = _options(policy, k, values, advice), advice.runner_up[0] >= 0

    found = [_remark(policy, caveat) for caveat in said]
    if result["verdict"] != "better":
        found.append(Remark(kind="verdict", text=f"{headline(result)}."))
    if contested and lower is None:
        found.append(Remark(kind="unclear", text="This run has no intervals, so the choice may be chance."))
    if neighbours and neighbours[k].isolated(values):
        found.append(Remark(kind="unlike", text="Hardly any patient of the cohort was like this one."))
    if any(option.capped for option in options):
        text = "The model's estimate lies beyond what is possible and is shown at that limit: trust it less."
        found.append(Remark(kind="unsupported", text=text))
    if note:
        # A rule that could not be checked may be the one that forbids this choice.
        unchecked = isinstance(note, Note) and note.kind == "rule"
        found.append(Remark(kind="unsupported" if unchecked else "other", text=note))
    gravity = ["verdict", "unclear", "unlike", "unsupported", "rule", "imputed", "other"]
    return Recommendation(
        decision=stage.decision,
        recommended=stage.options[advice.choice[0]],
        usual=stage.options[advice.choices.chance[0].argmax()],
        gain=gain,
        gain_lower=lower,
        gain_upper=upper,
        confidence=confidence,
        note=" ".join(filter(None, [note, *(caveat.text for caveat in said)])),
        runner_up=stage.options[advice.runner_up[0]] if contested else None,
        clear=lower is not None and lower > 0,
        options=options,
        reasons=_reasons(policy, k, values, advice),
        remarks=sorted(found, key=lambda remark: gravity.index(remark.kind)),
    )


def possible(policy: Policy, values: Floats, stage: int) -> tuple[float, float]:
    """The least and the most that the goal can still come to. A reward that is not 0 or 1 has no bounds."""
    schema, estimand = policy.schema, Estimand(policy.schema)
    start = schema.starts(values, stage)
    low = float(estimand.secured(values, stage, start)[0])
    high = low + float(estimand.ceiling(start)[0])
    for name, weight in schema.study.outcome.reward.items():
        if weight and not schema.column(name).binary:
            return -np.inf, np.inf
        if name not in schema.stages[stage].history or np.isnan(values[0, schema.index[name]]):
            low, high = low + min(weight, 0), high + max(weight, 0)
    return low, high


def _options(policy: Policy, k: int, values: Floats, advice: Advice) -> list[Option]:
    q, (low, high), choices = advice.q[0], possible(policy, values, k), advice.choices
    limits = interval(q, advice.refits[:, 0] if policy.intervals else advice.refits[:0, 0])
    figures, slack = np.clip([q, *limits], low, high), 1e-6 * np.maximum(np.abs(q), 1)
    beyond = ~(np.abs(figures[0] - q) <= slack)
    # An interval around an impossible estimate would be cut to a sliver, and look certain.
    figures[1:, beyond] = np.nan
    return [
        Option(
            option=name,
            expected=Interval.of(*figures[:, j]) if choices.open[0, j] else None,
            capped=bool(choices.open[0, j] and beyond[j]),
            usual_share=finite(choices.chance[0, j]) or 0.0,
            open=bool(choices.open[0, j]),
            allowed=bool(choices.allowed[0, j]),
        )
        for j, name in enumerate(policy.schema.stages[k].options)
    ]


def _reasons(policy: Policy, k: int, values: Floats, advice: Advice) -> list[Reason]:
    schema, (names, moved) = policy.schema, contributions(policy, k, values, advice)
    effects, reasons = np.nan_to_num(moved[0]), []
    for j in np.argsort(-np.abs(effects), kind="stable")[:MOST_REASONS]:
        if abs(effects[j]) > NOTABLE * np.abs(effects).max() + 1e-9:
            label, value = names[j], None
            if label in schema.index:
                column = schema.column(label)
                cell = spelled(column, values[0, schema.index[label]])
                label, value = column.label, "unknown" if cell is None else cell
            reasons.append(Reason(name=names[j], label=label, value=value, effect=effects[j]))
    return reasons


def _remark(policy: Policy, caveat: Caveat) -> Remark:
    """With the column's label in place of its name."""
    text, name = caveat.text, caveat.column
    text = text.replace(repr(name), policy.schema.column(name).label) if name else text
    return Remark(kind=caveat.kind, text=text, field=name)
