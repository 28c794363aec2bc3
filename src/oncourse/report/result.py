"""A cohort's result in Python. To add a table, write a function of the result and name it in `TABLES`."""

from collections.abc import Callable
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, Literal, cast

import pandas as pd

from oncourse.errors import Note
from oncourse.report import verdict
from oncourse.report.display import Displayed, Interval, pick
from oncourse.report.units import Units
from oncourse.report.wording import count

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Verdict = Literal["better", "worse", "inconclusive"]
# The best few fixed sequences are printed. A study may have hundreds.
SEQUENCES_SHOWN = 4


class Result(Displayed):
    """What a policy is worth. `result.gain.lower` is `result["value"]["gain"]["lower"]`, as in result.json."""

    @property
    def verdict(self) -> Verdict:
        return cast(Verdict, self["verdict"])

    @property
    def policy(self) -> Interval:
        return Interval.of(self["value"]["policy"])

    @property
    def usual_care(self) -> Interval:
        return Interval.of(self["value"]["usual_care"])

    @property
    def gain(self) -> Interval:
        """Of the policy over usual care, on the same patients."""
        return Interval.of(self["value"]["gain"])

    @property
    def doubts(self) -> list[str]:
        """Why the records cannot bear out the value."""
        return list(self["doubts"])

    @property
    def notes(self) -> list[Note]:
        """Every repair and exclusion. Notes on the fitted models come last, and are about no column."""
        abouts = zip_longest(self["notes"], self.get("notes_about", ()), fillvalue=dict[str, Any]())
        return [Note(str(text), **about) for text, about in abouts]

    def summary(self, table: str = "values") -> pd.DataFrame:
        """`values` (the policy, usual care, the gain and each fixed sequence), `subgroups`, `overlap` or `weights`."""
        return pick(TABLES, table, "table")(self)

    def plot(self, chart: str = "values") -> "Figure":
        """`values`, with their intervals, or `survival` curves where the outcome is a time."""
        from oncourse.report import cohort_charts

        timed = {"survival": cohort_charts.survival_curves} if self["curves"] else {}
        return pick({"values": cohort_charts.values, **timed}, chart, "chart")(self)

    def _brief(self) -> tuple[list[str], pd.DataFrame, list[str]]:
        units, value = Units.of(self), self["value"]
        fixed = sorted(
            (it for it in self["fixed"] if it["estimate"] is not None), key=lambda it: -it["estimate"]
        )
        rows = {
            "Policy": value["policy"],
            "Usual care": value["usual_care"],
            "Gain": value["gain"],
            **{verdict.sequence(self, it["sequence"]): it for it in fixed[:SEQUENCES_SHOWN]},
        }
        cells = {name: (units.value(it["estimate"]), units.values(it)) for name, it in rows.items()}
        cells["Gain"] = units.gain(self.gain.estimate), units.gains(value["gain"])
        patients = count(self["patients"], "synthetic patient" if self["synthetic"] else "patient")
        learner = f", and a policy learned by {self['learner']}" if self["learner"] else ""
        above = [
            self["title"],
            f"{patients}{learner}.",
            f"Goal: {units.goal}{f' ({units.level})' if units.level else ''}.",
        ]
        below = [f"Verdict: {self.verdict}. {verdict.headline(self)}.", *self.doubts]
        if others := len(self["fixed"]) - len(fixed[:SEQUENCES_SHOWN]):
            below.append(f"See .summary() for {count(others, 'other sequence')}.")
        if self.notes:
            below.append(f"See .notes for {count(len(self.notes), 'note')}.")
        table = pd.DataFrame.from_dict(cells, orient="index", columns=["Estimate", "95% interval"])
        return list(filter(None, above)), table, below


def _values(result: Result) -> pd.DataFrame:
    rows = [{"strategy": name, **it, "patients": result["patients"]} for name, it in result["value"].items()]
    rows += [{"strategy": verdict.sequence(result, it["sequence"]), **it} for it in result["fixed"]]
    return _frame(rows, ["strategy"], ["estimate", "lower", "upper", "se", "patients", "reason"])


def _subgroups(result: Result) -> pd.DataFrame:
    """The gain in each."""
    rows = [it | it["gain"] for it in result["subgroups"]]
    return _frame(rows, ["column", "level"], ["estimate", "lower", "upper", "se", "patients"])


def _overlap(result: Result) -> pd.DataFrame:
    rows = [stage | it | it["chance"] for stage in result["overlap"] for it in stage["options"]]
    return _frame(rows, ["decision", "option"], ["patients", "open", "p5", "median", "p95"])


def _weights(result: Result) -> pd.DataFrame:
    rows = [{"strategy": name, **it} for name, it in result["weights"].items() if name != "cap"]
    return pd.DataFrame(rows).set_index("strategy")


def _frame(rows: list[dict[str, Any]], index: list[str], columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=[*index, *columns]).set_index(index)


TABLES: dict[str, Callable[[Result], pd.DataFrame]] = {
    "values": _values,
    "subgroups": _subgroups,
    "overlap": _overlap,
    "weights": _weights,
}
