"""Charts that compare the arms of a virtual trial. An arm has the same colour in all of them."""

import itertools
from collections.abc import Iterable
from typing import Any

import altair as alt
from markupsafe import Markup

from oncourse.report.charts import INK, PALETTE, POLICY, USUAL, svg
from oncourse.report.dosing_words import Words

Rows = list[dict[str, Any]]

COLOURS = {
    "standard": USUAL,
    "fixed": PALETTE[1],
    "markov": PALETTE[3],
    "plan": PALETTE[2],
    "controller": POLICY,
}
COLOURS |= {"semi-personalised": PALETTE[5], "personalised": POLICY}
RULE_COLOURS = (PALETTE[5], PALETTE[4], PALETTE[7], "#8C6D31", "#5E3C99")
# A browser may draw long labels wider than the renderer reckoned.
PADDING = {"left": 20, "top": 5, "right": 25, "bottom": 5}
PANELS_IN_A_ROW = 4


def colours(arms: Iterable[str]) -> dict[str, str]:
    spare = itertools.cycle(RULE_COLOURS)
    return {name: COLOURS.get(name) or next(spare) for name in dict.fromkeys(arms)}


def coloured(arms: dict[str, str]) -> Any:
    scale = alt.Scale(domain=list(arms), range=list(arms.values()))
    return alt.Color("arm:N", scale=scale, title=None, legend=alt.Legend(columnPadding=26, symbolOpacity=1))


def chart(rows: Rows) -> Any:
    return alt.Chart({"values": rows})


def success(arms: dict[str, Any], words: Words) -> Markup:
    """Each arm's result and, where there are conditions, its breaches beside the risk that is allowed."""

    def panel(rows: Rows, x: Any, *, labels: bool) -> Any:
        y = alt.Y("arm:N", sort=list(arms), title=None, axis=alt.Axis(labels=labels))
        base = chart(rows).encode(y=y, color=coloured(colours(arms)).legend(None))
        return base.mark_rule(size=2).encode(x=x, x2="upper:Q") + base.mark_circle(size=70, opacity=1).encode(
            x="estimate:Q"
        )

    rows = [{"arm": name, **words.figure(arm)} for name, arm in arms.items()]
    main, height = panel(rows, _result(alt.X, words, "lower"), labels=True), 30 * len(arms)
    if words.risk is None:
        return svg(main.properties(height=height, width=640, padding=PADDING))
    rows = [
        {"arm": name, "estimate": arm["breach"], "lower": arm["breach_lower"], "upper": arm["breach_upper"]}
        for name, arm in arms.items()
    ]
    scale = alt.Scale(domain=[0, min(1, max(2 * words.risk, *(it["breach_upper"] for it in arms.values())))])
    x = alt.X("lower:Q", title="Broke a safety limit", scale=scale, axis=alt.Axis(format="%", tickCount=4))
    allowed = chart([{"risk": words.risk}]).mark_rule(strokeDash=[4, 3], color=INK).encode(x="risk:Q")
    breaches = (panel(rows, x, labels=False) + allowed).properties(height=height, width=220)
    return svg(alt.hconcat(main.properties(height=height, width=380), breaches, spacing=30, padding=PADDING))


def survival(arms: dict[str, Any], words: Words) -> Markup:
    rows = [
        {"arm": name, "day": day, "free": free}
        for name, arm in arms.items()
        for day, free in zip(arm["time"]["days"], arm["time"]["event_free"], strict=True)
    ]
    x = alt.X(
        "day:Q", title="Day", scale=alt.Scale(domain=[0, words.days], nice=False), axis=alt.Axis(tickCount=6)
    )
    y = alt.Y(
        "free:Q", title=f"Free of {words.event}", scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(format="%")
    )
    curves = chart(rows).mark_line(interpolate="step-after").encode(x=x, y=y, color=coloured(colours(arms)))
    half = chart([{"free": 0.5}]).mark_rule(strokeDash=[4, 3], color=INK).encode(y="free:Q")
    return svg((curves + half).properties(width=640, height=300, padding=PADDING))


def frontier(points: Rows, arms: dict[str, Any], words: Words) -> Markup:
    units = {words.unit(drug) for drug in words.drugs}
    # Doses in different units are added up as shares of the most that any arm gives.
    most = {
        drug: 1 if len(units) == 1 else max(it["dose"][drug] for it in arms.values()) or 1
        for drug in words.drugs
    }

    def total(arm: dict[str, Any]) -> float:
        return float(sum(dose / most[drug] for drug, dose in arm["dose"].items()))

    curve = [{**it, "total": total(it), "dose": None, "label": f"×{it['price']:g}"} for it in points]
    drawn, colour = {it["arm"] for it in points}, coloured(colours(arms))
    others = [
        {"arm": name, "total": total(it), "success": it["success"]}
        for name, it in arms.items()
        if name not in drawn
    ]
    x = alt.X(
        "total:Q", title=f"Mean total dose, in {units.pop() if len(units) == 1 else 'shares of the largest'}"
    )
    base = chart(curve).encode(x=x, y=_result(alt.Y, words, "success"), color=colour)
    layers = [
        base.mark_line(point=True).encode(order="price:Q"),
        base.mark_rule(opacity=0.5).encode(y="lower:Q", y2="upper:Q"),
        base.transform_filter("datum.price != 1").mark_text(dy=-11).encode(text="label:N"),
        chart(others).mark_square(size=90, opacity=1).encode(x=x, y="success:Q", color=colour),
    ]
    return svg(alt.layer(*layers).properties(width=640, padding=PADDING))


def by_error(points: Rows, arms: dict[str, str], words: Words) -> Markup:
    rows = [{"arm": it["arm"], "error": it["error"], **words.figure(it)} for it in points]
    x = alt.X("error:Q", title="True error of a usual reading", axis=alt.Axis(format="%", tickCount=5))
    base = chart(rows).encode(x=x, color=coloured({it["arm"]: arms[it["arm"]] for it in rows}))
    band = base.mark_area(opacity=0.15).encode(y=_result(alt.Y, words, "lower"), y2="upper:Q")
    return svg((band + base.mark_line(point=True).encode(y="estimate:Q")).properties(width=640, height=220))


def by_parameter(moved: Rows, base: dict[str, float], change: float, words: Words) -> Markup:
    sides = {"low": f"{change:.0%} lower", "high": f"{change:.0%} higher"}
    names = [
        f"{words.label(it)} ({it})" if words.label(it) != it else it
        for it in (row["parameter"] for row in moved)
    ]
    panels: list[Any] = []
    for (arm, usual), colour in zip(base.items(), colours(base).values(), strict=True):
        rows = [
            {"parameter": name, "side": label, "result": row[side][arm], "base": usual}
            for name, row in zip(names, moved, strict=True)
            for side, label in sides.items()
        ]
        axis = alt.Axis(labels=len(panels) % PANELS_IN_A_ROW == 0, labelLimit=330)
        x = _result(alt.X, words, "result")
        x = x.axis(tickCount=2).title(None) if words.by_mean else x.axis(format="%", values=[0, 0.5, 1])
        marks = alt.Scale(domain=list(sides.values()), range=["triangle-down", "triangle-up"])
        points = chart(rows).encode(x=x, y=alt.Y("parameter:N", sort=names, title=None, axis=axis))
        layers = [
            points.mark_rule(color=colour).encode(x2="base:Q"),
            points.mark_point(filled=True, size=70, opacity=1, color=colour).encode(
                shape=alt.Shape("side:N", scale=marks, title=None, legend=alt.Legend(symbolFillColor=INK))
            ),
            chart([{"result": usual}]).mark_rule(strokeDash=[3, 3], color=INK).encode(x="result:Q"),
        ]
        panels.append(alt.layer(*layers).properties(width=125, height=22 * len(names), title=arm))
    grid = alt.concat(*panels, columns=PANELS_IN_A_ROW, spacing=24, padding=PADDING | {"left": 50})
    return svg(grid.resolve_scale(x="shared"))


def learning(points: Rows, words: Words, title: str = "") -> Markup:
    """Success on validation patients after each epoch, or the loss, with one `line` for each training."""
    lines = list(dict.fromkeys(it["line"] for it in points))
    colour = alt.Color("line:N", sort=lines, title=None)
    drawn = (
        chart(points).mark_line(point=True).properties(title=title, width=360 if title else 640, height=220)
    )
    x = alt.X("epoch:Q", title="Epoch", axis=alt.Axis(tickMinStep=1))
    y = (
        alt.Y("loss:Q", title="Loss", scale=alt.Scale(zero=False))
        if words.by_mean
        else _result(alt.Y, words, "success")
    )
    return svg(drawn.encode(x=x, y=y, color=colour if len(lines) > 1 else colour.legend(None)))


def _result(channel: Any, words: Words, field: str) -> Any:
    if words.by_mean:
        return channel(f"{field}:Q", title=words.heading, axis=alt.Axis(tickCount=6))
    return channel(
        f"{field}:Q",
        title=words.heading,
        scale=alt.Scale(domain=[0, 1]),
        axis=alt.Axis(format="%", tickCount=5),
    )
