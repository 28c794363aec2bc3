"""What a dosing result calls things: its goal, its drugs and its quantities."""

import itertools
from typing import Any

from oncourse.report.wording import number, percent


class Words:
    """A result of the first release has no labels, units or risk, and its goal is the tumour."""

    def __init__(self, result: dict[str, Any]) -> None:
        settings = result["settings"]
        self.goal: str = result.get("goal", "tumour")
        self.objective, self.success = settings["objective"], settings["success"]
        self.days: float = settings["course"]["total_days"]
        self.cycle: int | None = settings["course"].get("cycle_length")
        self.drugs: dict[str, Any] = {name: {} for name in result["drugs"]} | settings.get("drugs", {})
        self._named = self.drugs | settings.get("quantities", {})
        self.event: str = self.objective.get("event", "progression")
        self.called: str = self.success.get("called", "success")
        self.risk: float | None = self.success.get("risk") if self.success["always"] else None
        second = next(iter(self.objective["peaks"]), self.objective.get("harm"))
        self.curves: dict[str, Any] = result.get("curves", {"tumour": "Tumour", "second": second})
        # A time or a reward is a mean. The other goals are a share of patients.
        self.by_mean = self.goal in ("time", "reward")

    @property
    def heading(self) -> str:
        """Of the figure by which arms are compared."""
        means = {"time": f"Mean days before {self.event}", "reward": "Mean reward"}
        return means.get(self.goal, self.called[0].upper() + self.called[1:])

    def figure(self, arm: dict[str, Any]) -> dict[str, float]:
        """That figure, with its interval."""
        if self.by_mean:
            return dict(arm["mean"])
        return {"estimate": arm["success"], "lower": arm["lower"], "upper": arm["upper"]}

    def label(self, name: str) -> str:
        return str(self._named.get(name, {}).get("label", name))

    def unit(self, name: str) -> str:
        if name in self.drugs and "unit" not in self.drugs[name]:
            return "periods" if "lasts_days" in self.drugs[name] else "standard doses"
        return str(self._named.get(name, {}).get("unit", ""))

    def titled(self, name: str) -> str:
        return f"{self.label(name)} ({unit})" if (unit := self.unit(name)) else self.label(name)

    def totals(self, arm: dict[str, Any]) -> str:
        return ", ".join(
            f"{number(it)} {self.unit(name)} of {self.label(name)}" for name, it in arm["dose"].items()
        )

    def day(self, day: float | None) -> str:
        return f"over {self.days:,.0f}" if day is None else number(day, 0 if self.days > 50 else 1)

    def achieves(self, arm: dict[str, Any]) -> str:
        """The end of a sentence that begins with the arm's name."""
        if self.goal == "time":
            return f"gives a median of {self.day(arm['time']['median'])} days before {self.event}"
        if self.goal == "reward":
            return f"gives a mean reward of {number(arm['mean']['estimate'])}"
        verb = {"cure": "cures", "success": "succeeds in"}.get(self.called, f"brings {self.called} in")
        return f"{verb} {percent(arm['success'], 1)}"

    def too_risky(self, arm: dict[str, Any]) -> bool:
        return self.risk is not None and arm["breach_lower"] > self.risk

    def schedule(self, doses: list[dict[str, Any]]) -> list[str]:
        """A line for each drug, with equal doses in a row taken together."""
        lines = []
        for drug, about in self.drugs.items():
            parts = []
            for dose, rows in itertools.groupby(
                (it for it in doses if it["drug"] == drug), lambda it: it["dose"]
            ):
                days = [it["hour"] / 24 for it in rows]
                when = f"on day{'s' * (len(days) > 1)} {', '.join(f'{it:g}' for it in days)}"
                if len(days) > 8 and ((self.cycle and "lasts_days" not in about) or _even(days)):
                    when = f"{len(days):,} times, from day {days[0]:g} to day {days[-1]:g}"
                switch = "lasts_days" in about and "unit" not in about
                amount = f"for {about['lasts_days']:g} days," if switch else f"{dose:g} {self.unit(drug)}"
                parts.append(f"{amount} {when}")
            label = self.label(drug)
            lines += [f"{label[0].upper()}{label[1:]}: {'; '.join(parts)}."] * bool(parts)
        return lines or ["No treatment."]


def _even(days: list[float]) -> bool:
    return len({round(b - a, 6) for a, b in itertools.pairwise(days)}) == 1
