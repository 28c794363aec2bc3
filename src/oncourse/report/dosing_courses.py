"""The chart of whole courses: a column for each patient, with each arm's doses over its curves."""

import itertools
import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from oncourse.report import charts
from oncourse.report.charts import DASHED, INK, Figure
from oncourse.report.dosing_charts import Rows, colours
from oncourse.report.dosing_words import Words

PANEL = 250
MOST_MARKS = 120  # in a lane. Daily tablets are drawn as a band of some of them
LOGARITHMIC = 100  # a tumour that must fall this many times gets a log scale


def courses(examples: Rows, settings: dict[str, Any], words: Words) -> Figure:
    examples = [{"threshold": settings["success"].get("tumour_below"), **course} for course in examples]
    arms, patients = (
        colours(it["arm"] for it in examples),
        list(dict.fromkeys(it["patient"] for it in examples)),
    )
    drugs = list(dict.fromkeys(dose["drug"] for course in examples for dose in course["doses"]))
    lanes, floor = list(itertools.product(arms, drugs)), _floor(examples)
    curves = [("tumour", "threshold"), ("second", "bound")][: 1 + bool(words.curves["second"])]
    heights = [17 * max(1, len(lanes)), 160, 130][: 1 + len(curves)]
    figure, grid = charts.panels([PANEL] * len(patients), heights, (56, 18), sharex=True)
    areas, key = _areas(examples, drugs, words)
    marks = {}
    for course in examples:
        (given, *below), colour = grid[:, patients.index(course["patient"])], arms[course["arm"]]
        for drug in drugs:
            doses = [dose for dose in course["doses"] if dose["drug"] == drug]
            hours, sizes = charts.columns(doses[:: 1 + len(doses) // MOST_MARKS], "hour", "dose")
            lane = np.full(len(hours), lanes.index((course["arm"], drug)))
            given.scatter(hours / 24, lane, areas[drug] * sizes, colour, alpha=0.85, lw=0, clip_on=False)
        for axes, (curve, _) in zip(below, curves, strict=True):
            values = np.array(course[curve], float).clip(floor if floor and curve == "tumour" else -np.inf)
            marks[course["arm"]] = charts.line(axes, course["days"], values, colour, linewidth=1.6)
    names = [f"{arm}: {words.label(drug)}" if drugs[1:] else arm for arm, drug in lanes] or [""]
    for place, (given, *below) in enumerate(grid.T):
        charts.heading(given, patients[place].capitalize())
        charts.rows(given, [""] * len(names) if place else names)
        given.tick_params(axis="y", pad=12)
        course = next(it for it in examples if it["patient"] == patients[place])
        for axes, (curve, limit) in zip(below, curves, strict=True):
            axes.update_datalim([(0, 0)])
            axes.autoscale(axis="y")
            if isinstance(course.get(limit), int | float):
                axes.axhline(course[limit], **DASHED)
            charts.scale(axes.yaxis, "" if place else words.curves[curve], ticks=5)
            axes.yaxis.set_major_formatter(lambda value, _: _brief(value))
        if floor:
            _logarithmic(below[0], floor, max(axes.dataLim.y1 for axes in grid[1]))
        _days(below[-1], settings["course"], examples)
    marks |= {name: charts.dots(grid[0, 0], [], [], INK, size=area**0.5) for name, area in key.items()}
    charts.legend(figure, marks, across=8)
    return figure


def _days(axes: Axes, course: dict[str, Any], examples: Rows) -> None:
    """Stretched at its start, where treatment is over early. It ends with the last curve."""
    drawn = (
        day
        for it in examples
        for day, value in zip(it["days"], it["tumour"], strict=True)
        if value is not None
    )
    days = max(drawn, default=0) or course["total_days"]
    axes.set_xlim(0, days)
    charts.scale(axes.xaxis, "Day", ticks=5)
    if 2 * course["treat_days"] < course["total_days"]:
        axes.set_xscale("function", functions=(lambda day: np.sign(day) * np.abs(day) ** 0.5, np.square))
        marked = [
            it for it in (0, 1, 7, 14, 28, 56, 120, 240, 365, 730, 1825) if it == 0 or days / 60 < it <= days
        ]
        axes.set_xticks(marked, map(str, marked))


def _floor(examples: Rows) -> float | None:
    """The least tumour that a log scale shows. None where the scale is linear."""
    largest = max((it for course in examples for it in course["tumour"] if it is not None), default=0)
    gone = min((it["threshold"] for it in examples if isinstance(it["threshold"], int | float)), default=0)
    return gone / 100 if 0 < gone * LOGARITHMIC < largest else None


def _logarithmic(axes: Axes, floor: float, top: float) -> None:
    decades = range(math.ceil(math.log10(floor)), math.floor(math.log10(top)) + 1)
    axes.set(ylim=(floor, top), yscale="log")
    ticks = [10.0**it for it in decades[:: math.ceil(len(decades) / 6)]]
    axes.set_yticks(ticks, map(_brief, ticks))
    axes.yaxis.set_minor_locator(NullLocator())


def _brief(value: float) -> str:
    return f"{value:z.4g}".replace("e+0", "e").replace("e+", "e").replace("-", "−")


def _areas(examples: Rows, drugs: list[str], words: Words) -> tuple[dict[str, float], dict[str, float]]:
    """A mark's area for a unit of each drug, and the key to the areas. Drugs in one unit share a scale."""
    doses = [dose for course in examples for dose in course["doses"]]
    full = 30 if max(len(course["doses"]) for course in examples) > 30 * len(drugs) else 190
    largest = {drug: max(it["dose"] for it in doses if it["drug"] == drug) for drug in drugs}
    key = {"half": full / 2, "the drug's largest dose": float(full)}
    if len(units := {words.unit(drug) for drug in drugs}) == 1:
        top, unit = max(largest.values()), units.pop()
        largest = dict.fromkeys(drugs, top)
        key = {f"{top * share:.3g} {unit}": full * share for share in (0.25, 1)}
    return {drug: full / (top or 1) for drug, top in largest.items()}, key if len(
        {it["dose"] for it in doses}
    ) > 1 else {}
