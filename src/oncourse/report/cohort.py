"""The report of a fit or of an evaluation, made from its result alone. docs/report.md says how to read it."""

from importlib.metadata import version
from typing import Any

from oncourse.estimand import Words
from oncourse.migration import migrated
from oncourse.report import cohort_charts, page, verdict
from oncourse.report.axis import Axis
from oncourse.report.svg import svg
from oncourse.report.twin import twin_section
from oncourse.report.units import Units, horizon
from oncourse.report.verdict import verdict_sentence
from oncourse.report.wording import decimals

__all__ = ["render_report", "verdict_sentence"]


def render_report(result: dict[str, Any]) -> str:
    """One HTML file that works offline and prints. It holds nothing about any one patient."""
    result = migrated(result)
    return page.render(
        "cohort.html",
        result=result,
        units=Units.of(result),
        horizon=horizon(result) if result["horizon"] else "",
        decisions=result["agreement"]["stages"],
        words=verdict,
        terms=Words(result["event"]),
        draw=cohort_charts,
        svg=svg,
        Axis=Axis,
        decimals=decimals,
        version=version("oncourse"),
        twin=twin_section(result),
    )
