"""The report's section on the twin."""

from typing import Any

from markupsafe import Markup

from oncourse.report import charts, page
from oncourse.report.charts import Figure
from oncourse.report.svg import svg
from oncourse.report.units import Units
from oncourse.report.wording import MISSING, decimals, number, percent, signed

SKILL_THAT_MATTERS = 0.02
"""A prediction is called better than a constant guess if it cuts the squared error by this share."""


def twin_section(result: dict[str, Any]) -> Markup:
    """Empty for a result that has no twin."""
    if not (twin := result.get("twin")):
        return Markup()
    tested = [row for row in twin["start_to_finish"] or twin["one_step"] if row["outcome"]]
    outcomes = {outcome["name"]: outcome for outcome in twin["outcomes"]}
    return Markup(
        page.render(
            "twin.html",
            result=result,
            twin=twin,
            units=Units.of(result),
            outcomes=outcomes,
            tested=tested,
            uninformed=[row["label"] for row in tested if skill(row) < SKILL_THAT_MATTERS],
            level=level,
            change=change,
            calibration=svg(calibration_chart(result)) if twin["calibration"] else None,
            trade_off=svg(trade_off_chart(result)) if twin["trade_off"] else None,
        )
    )


def skill(row: dict[str, Any]) -> float:
    """The share of a constant guess's squared error that the twin removes."""
    ours, constant = (
        (row["brier"], row["baseline_brier"])
        if "brier" in row
        else (row["rmse"] ** 2, row["baseline_rmse"] ** 2)
    )
    return float(1 - ours / constant) if constant else 0.0


def level(outcome: dict[str, Any], value: float | None) -> str:
    return (
        percent(value, 1)
        if outcome["share"]
        else number(value, decimals(outcome["usual_care"]["estimate"], 3))
    )


def change(outcome: dict[str, Any], value: float | None) -> str:
    if value is None:
        return MISSING
    return (
        signed(100 * value, 1)
        if outcome["share"]
        else signed(value, decimals(outcome["usual_care"]["estimate"], 3))
    )


def calibration_chart(result: dict[str, Any]) -> Figure:
    figure, axes = charts.panel(340, 300)
    axes.plot([0, 1], [0, 1], **charts.DASHED)
    marks = {}
    for curve, colour in zip(result["twin"]["calibration"], charts.PALETTE, strict=False):
        x, y = charts.columns(curve["bins"], "predicted", "observed")
        marks[curve["label"]] = charts.line(axes, x, y, colour, marker="o")
    axes.set(xlim=(0, 1), ylim=(0, 1))
    charts.scale(axes.xaxis, "Predicted", share=True)
    charts.scale(axes.yaxis, "Observed", share=True)
    charts.legend(figure, marks, across=2)
    return figure


def trade_off_chart(result: dict[str, Any]) -> Figure:
    trade_off, outcomes = result["twin"]["trade_off"], {it["name"]: it for it in result["twin"]["outcomes"]}
    names = trade_off["moved"], trade_off["against"]
    x, y = charts.columns([it["outcomes"] for it in (*trade_off["points"], trade_off["usual_care"])], *names)
    figure, axes = charts.panel(520, 220)
    charts.line(axes, x[:-1], y[:-1], charts.POLICY, marker="o", markersize=8, linewidth=1)
    charts.dots(axes, x[-1:], y[-1:], charts.USUAL, "s")
    weights = [f"{it['weight']:g}".replace("-", "−") for it in trade_off["points"]]
    charts.labels(axes, x, y, [*weights, "Usual care"])
    axes.margins(0.1, 0.15)
    for axis, name in zip((axes.xaxis, axes.yaxis), names, strict=True):
        charts.scale(axis, outcomes[name]["label"], share=outcomes[name]["share"])
    return figure
