"""What each stage's model says, in the user's own names."""

from typing import Any

import numpy as np

from oncourse.cohort.patients import Cohort
from oncourse.qlearning.advisor import interval
from oncourse.qlearning.model import StageModel
from oncourse.qlearning.policy import Policy
from oncourse.qlearning.reasons import drivers

MOST_COEFFICIENTS = 200


def describe_models(cohort: Cohort, policy: Policy) -> list[dict[str, Any]]:
    described = []
    for k, (stage, model) in enumerate(zip(policy.schema.stages, policy.models, strict=True)):
        about = policy.learner.describe(model.fitted, model.encoder, [stage.options[a] for a in model.order])
        if "coefficients" in about:
            about["coefficients"] = about["coefficients"][:MOST_COEFFICIENTS]
            about["scale"] = "the outcome" if model.link is None else "log time to the event"
            for row in about["coefficients"]:
                replicates = row.pop("members")
                bounds = interval(
                    replicates[:1],
                    (replicates[0] + policy.spread * (replicates[1:] - replicates[0]))[:, None],
                )
                row |= {"estimate": replicates[0], "lower": bounds[0][0], "upper": bounds[1][0]}
        if "tree" in about:
            about["tree"] = _named(model, about["tree"])
            about["sentences"] = _sentences(about["tree"], [])
        about["drivers"] = drivers(policy, k, cohort.values[cohort.reached[:, k]])
        described.append({"decision": stage.decision, **about})
    return described


def _named(model: StageModel, node: dict[str, Any]) -> dict[str, Any]:
    """A node is {"option"} or {"branches": [{"if", "then"}, ...]}."""
    if "option" in node:
        return node
    feature, cut, encoder = node["feature"], node["cut"], model.encoder
    name = encoder.names[feature]
    conditions = f"{name} is at most {cut:.4g}", f"{name} is over {cut:.4g}"
    if feature < len(encoder.products) and len(encoder.products[feature]) == 1:
        [part] = encoder.products[feature]
        column = model.schema.columns[part.column]
        name = part.name if part.function else column.label
        if part.kind == "unknown":
            conditions = f"{name} is known", f"{name} is unknown"
        elif part.kind == "level":
            conditions = (
                f"{name} is not {column.levels[part.level]}",
                f"{name} is {column.levels[part.level]}",
            )
        else:
            limit = column.levels[int(np.floor(cut))] if column.levels and not part.function else f"{cut:.4g}"
            conditions = f"{name} is at most {limit}", f"{name} is over {limit}"
    sides = zip(conditions, (node["low"], node["high"]), strict=True)
    return {"branches": [{"if": condition, "then": _named(model, child)} for condition, child in sides]}


def _sentences(node: dict[str, Any], path: list[str]) -> list[str]:
    if "option" in node:
        return [
            f"If {' and '.join(path)}, give {node['option']}."
            if path
            else f"Give {node['option']} to everyone."
        ]
    return [line for branch in node["branches"] for line in _sentences(branch["then"], [*path, branch["if"]])]
