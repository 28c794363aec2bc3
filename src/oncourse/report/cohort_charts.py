"""The cohort report's charts. They are plain Vega-Lite, which spares each fit the import of Altair."""

from typing import Any

from markupsafe import Markup

from oncourse.cohort.events import DEATH
from oncourse.report import charts


def survival_curves(result: dict[str, Any]) -> Markup:
    curves, names = result["curves"], {"policy": "Policy", "usual_care": "Usual care"}
    points = [
        {"time": time, "alive": alive, "care": name}
        for key, name in names.items()
        for time, alive in zip(curves["time"], curves[key], strict=True)
    ]
    unit = (result["unit"] or "time").capitalize()
    by_care = {"field": "care", "title": None, "legend": {"symbolType": "stroke"}}
    return charts.svg(
        {
            "data": {"values": points},
            "mark": {"type": "line", "interpolate": "step-after", "strokeWidth": 2.2},
            "width": 780,
            "height": 250,
            "encoding": {
                "x": _axis("time", f"{unit} from the first decision", result["horizon"]),
                "y": _axis(
                    "alive", "Surviving" if result["event"] == DEATH else "With no event", 1, format="%"
                ),
                "color": by_care | {"scale": {"range": [charts.POLICY, charts.USUAL]}},
                "strokeDash": by_care | {"scale": {"range": [[1, 0], [5, 3]]}},
            },
        }
    )


def overlap_histogram(option: dict[str, Any]) -> Markup:
    """Those given the option stand above the line and the others hang below it, by their chance of it."""
    sides = ("given", "Were given it", 1), ("others", "Were not", -1)
    bins = len(option["histogram"]["given"])
    bars = [
        {"from": k / bins, "to": (k + 1) / bins, "patients": sign * patients, "who": name}
        for key, name, sign in sides
        for k, patients in enumerate(option["histogram"][key])
    ]
    colours = {"domain": [name for _, name, _ in sides], "range": [charts.PALETTE[2], charts.PALETTE[1]]}
    counts = {"labelExpr": "format(abs(datum.value), ',')", "tickCount": 5, "tickMinStep": 1}
    return charts.svg(
        {
            "data": {"values": bars},
            "mark": {"type": "rect", "stroke": "white", "strokeWidth": 0.5},
            "width": 330,
            "height": 130,
            "encoding": {
                "x": _axis("from", "Chance of it under usual care", 1, format="%"),
                "x2": {"field": "to"},
                "y": {"field": "patients", "type": "quantitative", "title": "Patients", "axis": counts},
                "y2": {"datum": 0},
                "color": {"field": "who", "title": None, "scale": colours},
            },
        }
    )


def _axis(field: str, title: str, end: float, **settings: str) -> dict[str, Any]:
    scale = {"domain": [0, end], "nice": False}
    return {
        "field": field,
        "type": "quantitative",
        "title": title,
        "scale": scale,
        "axis": {"tickCount": 6, **settings},
    }
