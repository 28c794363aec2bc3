"""The page of `oncourse reproduce dyad`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from oncourse.report import charts, page
from oncourse.report.charts import Figure
from oncourse.report.svg import svg
from oncourse.report.wording import MISSING, number, signed

JUDGES = {"published_twin": "Paper's twin", "calibrated_twin": "Calibrated twin", "truth": "Truth"}
NETWORKS = {False: "Default networks", True: "Paper's networks"}
FEATURES = {False: "Without radiomics", True: "With radiomics"}


def render_report(result: dict[str, Any]) -> str:
    kinds = sorted(
        {
            (model["with_harm"], model["paper"])
            for model in result["models"]
            if not model["paper"] or model["layers"] != result["best_layers"]
        },
        reverse=True,
    )
    goals = {False: result["outcomes"][0], True: " with ".join(result["outcomes"])}
    return page.render(
        "dyad.html",
        result=result,
        best={paper: best_model(result, paper) for paper in (True, False)},
        judges={key: name for key, name in JUDGES.items() if key in result["models"][0]},
        networks=NETWORKS,
        features=FEATURES,
        goals=goals,
        depth_charts=[
            (with_harm, paper, svg(_by_depth(result, with_harm, paper))) for with_harm, paper in kinds
        ],
        rate_chart=svg(_rates(result, goals)),
        ranged=ranged,
    )


def best_model(result: dict[str, Any], paper: bool) -> dict[str, Any]:
    """The one that the paper calls best: both outcomes, no radiomics, two layers."""
    wanted = {
        "paper": paper,
        "radiomics": False,
        "with_harm": len(result["outcomes"]) > 1,
        "layers": result["best_layers"],
    }
    return next(dict(model) for model in result["models"] if wanted.items() <= model.items())


def ranged(figure: Sequence[float] | None, factor: float = 100, sign: bool = False) -> Markup:
    """A figure and its range, in percent."""
    if not figure:
        return Markup(MISSING)
    middle, low, high = (
        (signed if sign else number)(None if each is None else factor * each, 1) for each in figure
    )
    return Markup('{} <span class="note">({} to {})</span>').format(middle, low, high)


def _by_depth(result: dict[str, Any], with_harm: bool, paper: bool) -> Figure:
    figures = {
        (outcome, FEATURES[model["radiomics"]], judge, model["layers"]): figure
        for model in result["models"]
        for key, judge in JUDGES.items()
        for outcome, figure in zip(result["outcomes"], model.get(key, ()), strict=False)
        if (model["with_harm"], model["paper"]) == (with_harm, paper)
    }
    return _faceted(figures, [charts.PALETTE[1], charts.POLICY, charts.INK])


def _rates(result: dict[str, Any], goals: dict[bool, str]) -> Figure:
    figures = {
        (decision, goals[model["with_harm"]], NETWORKS[model["paper"]], model["layers"]): figure
        for model in result["models"]
        for decision, figure in zip(result["decisions"], model["rates"], strict=True)
        if not model["radiomics"]
    }
    return _faceted(figures, charts.PALETTE)


def _faceted(figures: dict[tuple[str, str, str, int], list[float]], colours: list[str]) -> Figure:
    """Medians and ranges, each keyed by its panel's row and column, its series and its hidden layers."""
    rows, columns, series, layers = (list(dict.fromkeys(level)) for level in zip(*figures, strict=True))
    figure, grid = charts.panels([360] * len(columns), [170] * len(rows), (24, 20), sharex=True, sharey=True)
    layers, marks = sorted(layers), {}
    for (row, column, name, depth), (middle, low, high) in figures.items():
        axes, k = grid[rows.index(row), columns.index(column)], series.index(name)
        x, y = layers.index(depth) + (k + 1) / (len(series) + 1) - 0.5, 100 * np.array([low, middle, high])
        marks[name] = charts.line(axes, [x] * 3, y, colours[k], marker="o", markevery=[1], linewidth=1.3)
    for axes in grid.flat:
        axes.axhline(0, color=charts.USUAL, linewidth=1)
        charts.categories(axes, [str(depth) for depth in layers])
    for axes, row in zip(grid[:, 0], rows, strict=True):
        charts.scale(axes.yaxis, f"{row}\nChange, points")
    for top, bottom, column in zip(grid[0], grid[-1], columns, strict=True):
        charts.heading(top, column)
        bottom.set_xlabel("Hidden layers", **charts.TEXT)
    charts.legend(figure, marks)
    return figure
