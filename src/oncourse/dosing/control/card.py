"""A rule in sentences, as it would be printed on a card."""

import re
from typing import Any

import numpy as np

from oncourse.dosing.control.following import RulePolicy
from oncourse.dosing.model.expression import NAME
from oncourse.dosing.model.rules import DAY

_PHRASES = {"{lowest}": "the lowest ", "{highest}": "the highest ", "{.}": " since the last decision"}
_PHRASES |= {"{start}": "baseline ", "{dose}": "the dose of ", "*": " × ", "==": "=", "<=": "≤", ">=": "≥"}
_ACTIONS = {
    "hold": "hold {} this time",
    "stop": "stop {}",
    "restart": "restart {}",
    "step down": "step {} down one level",
    "step up": "step {} up one level",
}


def card(policy: RulePolicy) -> dict[str, Any]:
    """The rule in sentences, with its thresholds filled in."""
    model, rule = policy.model, policy.rule.spec

    def words(text: str) -> str:
        def word(found: re.Match[str]) -> str:
            name = found[0]
            if name == DAY and name not in model.typical:
                return "the day"
            return f"{policy.thresholds[name]:g}" if name in policy.thresholds else model.label(name)

        text = re.sub(rf"\b(lowest|highest)\s*\(\s*({NAME})\s*\)", r"{\1}\2{}", text)
        text = re.sub(rf"\b(start|dose)\s*\(\s*({NAME})\s*\)", r"{\1}\2", text)
        text = re.sub(rf"(?<![\w{{.]){NAME}(?![\w}}(])", word, text.replace("{}", "{.}"))
        return re.sub(r"\{(\w+|\.)\}| *(?<!\*)\*(?!\*) *|[<>=]=", lambda it: _PHRASES[it[0].strip()], text)

    def doses(given: dict[str, float | str]) -> str:
        parts = []
        for drug, dose in given.items():
            rounded = model.regimen.at_most if isinstance(dose, str) else model.regimen.nearest
            d, dose = model.drugs.index(drug), policy.thresholds.get(str(dose), dose)
            amount = rounded(np.full(len(model.drugs), 0.0 if isinstance(dose, str) else float(dose)))[d]
            told = (
                f"{model.label(drug, unit=True)} at {words(dose)}, rounded down"
                if isinstance(dose, str)
                else None
            )
            if amount and model.spec.drugs[drug].lasts_days and not model.spec.drugs[drug].unit:
                told = model.label(drug)
            parts.append(told or model.regimen.amount(d, amount))
        return " and ".join(parts)

    lines = []
    for case in rule.cases:
        tests = " and ".join(map(words, [case.when] if isinstance(case.when, str) else case.when))
        drug = model.label(case.drug) if case.drug else "treatment"
        action = (
            _ACTIONS[case.then].format(drug) if isinstance(case.then, str) else f"give {doses(case.then)}"
        )
        lines.append(f"If {tests}: {action}.")
    cycle = model.regimen.cycle_hours
    rhythm = f"in cycles of {cycle // 24} days" if cycle else f"every {policy.rule.every_hours / 24:g} days"
    return {
        "start": f"Start with {doses(policy.rule.first_doses)}, {rhythm}.",
        "cases": lines,
        "reads": [model.label(name, unit=True) for name in policy.sight.names],
        "thresholds": dict(policy.thresholds),
    }
