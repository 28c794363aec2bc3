"""The chart of whole courses: a column for each patient, with each arm's doses over its curves."""

import math
from typing import Any

import altair as alt
from markupsafe import Markup

from oncourse.report.charts import INK, svg
from oncourse.report.dosing_charts import PADDING, Rows, chart, coloured, colours
from oncourse.report.dosing_words import Words

PANEL = 250
MOST_MARKS = 120  # in a lane. Daily tablets are drawn as a band of some of them
LOGARITHMIC = 100  # a tumour that must fall this many times gets a log scale


def courses(examples: Rows, settings: dict[str, Any], words: Words) -> Markup:
    arms = colours(course["arm"] for course in examples)
    examples = [{"threshold": settings["success"].get("tumour_below"), **course} for course in examples]
    day, colour = _day(settings["course"], examples), coloured(arms)
    burden, floor = _burden(examples)
    drugs = list(dict.fromkeys(dose["drug"] for course in examples for dose in course["doses"]))
    lanes = {
        (arm, drug): f"{arm}: {words.label(drug)}" if drugs[1:] else arm for arm in arms for drug in drugs
    }
    size, scales = _size(examples, drugs, words)
    columns: list[Any] = []
    for patient in dict.fromkeys(course["patient"] for course in examples):
        own, first = [course for course in examples if course["patient"] == patient], not columns
        doses = [
            {
                "arm": it["arm"],
                "lane": lanes[it["arm"], drug],
                "day": dose["hour"] / 24,
                "dose": dose["dose"] / scales[drug],
            }
            for it in own
            for drug in drugs
            for given in [[dose for dose in it["doses"] if dose["drug"] == drug]]
            for dose in given[:: 1 + len(given) // MOST_MARKS]
        ]
        points = [
            {
                "arm": it["arm"],
                "day": when,
                "tumour": None if tumour is None else max(tumour, floor),
                "second": more,
            }
            for it in own
            for when, tumour, more in zip(
                it["days"], it["tumour"], it["second" if "second" in it else "tumour"], strict=True
            )
        ]
        lane = alt.Y(
            "lane:N",
            scale=alt.Scale(domain=list(lanes.values())),
            title=None,
            axis=alt.Axis(labels=first, offset=8),
        )
        given = (
            chart(doses).mark_circle(opacity=0.85).encode(x=day.title(None), y=lane, size=size, color=colour)
        )
        lines = (
            chart([it for it in points if it["tumour"] is not None])
            .mark_line(size=1.6)
            .encode(x=day, color=colour)
        )
        main = lines.encode(y=burden.title(words.curves["tumour"] if first else None))
        panels = [
            given.properties(width=PANEL, height=17 * max(1, len(lanes)), title=patient.capitalize()),
            (main + _dashed("tumour", own[0]["threshold"])).properties(width=PANEL, height=160),
        ]
        if second := words.curves["second"]:
            other = alt.Y(
                "second:Q", title=second if first else None, axis=alt.Axis(format=".2~g", tickCount=4)
            )
            below = lines.encode(y=other) + _dashed("second", own[0].get("bound"))
            panels.append(below.properties(width=PANEL, height=130))
        columns.append(alt.vconcat(*panels, spacing=8))
    return svg(alt.hconcat(*columns, spacing=10, padding=PADDING))


def _dashed(field: str, level: float | None) -> Any:
    rows = [{field: level}] if isinstance(level, int | float) else []
    return chart(rows).mark_rule(strokeDash=[4, 3], color=INK).encode(y=f"{field}:Q")


def _day(course: dict[str, Any], examples: Rows) -> Any:
    """Stretched at its start, where treatment is over early. It ends with the last curve."""
    drawn = (
        day
        for it in examples
        for day, value in zip(it["days"], it["tumour"], strict=True)
        if value is not None
    )
    days = max(drawn, default=0) or course["total_days"]
    if 2 * course["treat_days"] >= course["total_days"]:
        return alt.X(
            "day:Q", scale=alt.Scale(domain=[0, days], nice=False), title="Day", axis=alt.Axis(tickCount=5)
        )
    marked = [
        it for it in (0, 1, 7, 14, 28, 56, 120, 240, 365, 730, 1825) if it == 0 or days / 60 < it <= days
    ]
    time = alt.Scale(type="sqrt", domain=[0, days], nice=False)
    return alt.X("day:Q", scale=time, title="Day", axis=alt.Axis(values=marked))


def _burden(examples: Rows) -> tuple[Any, float]:
    """The main curve's axis, and the least value that it shows."""
    values = [it for course in examples for it in course["tumour"] if it is not None] or [0]
    gone = min((it["threshold"] for it in examples if isinstance(it["threshold"], int | float)), default=0)
    if not 0 < gone * LOGARITHMIC < max(values):
        return alt.Y("tumour:Q", axis=alt.Axis(format=".3~g", tickCount=5)), -math.inf
    floor, top = gone / 100, max(values)
    decades = range(math.ceil(math.log10(floor)), math.ceil(math.log10(top)) + 1)
    ticks = [10.0**it for it in decades][:: math.ceil(len(decades) / 6)]
    scale = alt.Scale(type="log", domain=[floor, top])
    return alt.Y("tumour:Q", scale=scale, axis=alt.Axis(values=ticks, format=".0e")), floor


def _size(examples: Rows, drugs: list[str], words: Words) -> tuple[Any, dict[str, float]]:
    """The marks' size, and what each drug's doses are divided by. With several units, that is its largest."""
    doses = [dose for course in examples for dose in course["doses"]]
    largest = {drug: max(it["dose"] for it in doses if it["drug"] == drug) for drug in drugs}
    units = {words.unit(drug) for drug in drugs}
    title, top = "Share of the drug's largest dose", 1.0
    if len(units) == 1:
        title, top, largest = f"Dose ({units.pop()})", max(largest.values()), dict.fromkeys(drugs, 1.0)
    legend = (
        alt.Legend(orient="bottom", direction="horizontal") if len({it["dose"] for it in doses}) > 1 else None
    )
    crowded = max(len(course["doses"]) for course in examples) > 30 * len(drugs)
    scale = alt.Scale(domain=[0, top], range=[0, 30 if crowded else 190])
    return alt.Size("dose:Q", scale=scale, title=title, legend=legend), largest
