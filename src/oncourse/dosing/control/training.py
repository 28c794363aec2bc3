"""Training a controller: imitate `plan`, refine on the true loss, and score on patients it never saw."""

from dataclasses import replace
from typing import Any

import numpy as np

from oncourse.dosing.control.controller import PAPERS, Advisor, Controller, Design, default_inputs
from oncourse.dosing.control.fitting import fit_controller, treated
from oncourse.dosing.control.following import RulePolicy
from oncourse.dosing.control.model_error import ModelError
from oncourse.dosing.control.network import Architecture
from oncourse.dosing.control.securing import DECIDING, Panel, secured
from oncourse.dosing.control.teaching import Teacher, plan_for_teaching
from oncourse.dosing.control.tuning import tuned
from oncourse.dosing.model.loading import ModelSource, load_model
from oncourse.dosing.population import UNSEEN, stream, usual_error
from oncourse.dosing.run import DosingRun
from oncourse.dosing.summary import about, summarise
from oncourse.errors import InputError
from oncourse.parallel import Workers
from oncourse.report.dosing_result import DosingResult

CANDIDATES = (
    Architecture(),
    Architecture(before=(8,), memory=4, after=(4,)),
    Architecture(before=(16,), memory=16, after=(16, 8)),
    Architecture(before=(16,), memory=0, after=(16, 8)),
)
SCORED = 2000
MODEL_ERROR = 0.2  # as far as a trial's report moves each parameter


def train(
    model: ModelSource,
    *,
    inputs: str | None = None,
    step_hours: int | None = None,
    uncertainty: float | None = None,
    model_error: float | None = None,
    search: bool = False,
    effort: float = 1,
    seed: int = 0,
    jobs: int = 1,
) -> DosingRun:
    """Train a controller on the model's population, with readings whose usual error is `uncertainty`.

    By default it reads [observation.clinic], or everything if the model has none, and is trained for influential
    parameters that are off by about `model_error`, 0.2. `inputs` may instead be "clinic", or one of the paper's
    networks, which trust the model: "personalised" (the time, the states and the parameters that differ between
    patients) or "semi-personalised" (no parameters). With `search`, the best of a few architectures is kept.
    The work is in proportion to `effort`.
    """
    model = load_model(model)
    model.require("Training", "drugs", "objective", "success", "limits", "population")
    if not 0 < effort <= 1000:
        raise InputError(f"effort is {effort:g}. Give a number above 0: the default is 1.")
    if model_error is None:
        model_error = 0 if inputs in PAPERS else MODEL_ERROR
    if not 0 <= model_error <= 0.5:
        raise InputError(f"The model's error is {model_error:g}. Give a share from 0 to 0.5, such as 0.2.")
    design, workers = Design.named(model, inputs, step_hours, usual_error(model, uncertainty)), Workers(jobs)
    teacher = plan_for_teaching(model, max(32, round(600 * effort)), seed, workers, model_error)
    candidates: list[dict[str, Any]] = []
    shapes = list(dict.fromkeys([*CANDIDATES, design.architecture])) if search else []
    for architecture in shapes:
        trial = fit_controller(_shaped(design, architecture), teacher, effort / 3, seed, workers)
        weights = len(trial.best.weights) if trial.best else 0
        candidates.append({"architecture": str(architecture), "weights": weights, "loss": trial.loss})
    if search:
        design = _shaped(design, shapes[int(np.argmin([each["loss"] for each in candidates]))])
    selection = fit_controller(design, teacher, effort, seed, workers)
    assert selection.best is not None
    controller = secured(selection.best, seed, binding=teacher.binding)
    controller = _beyond_the_rules(controller, teacher, effort, seed, workers)
    result = {
        "kind": "controller",
        **about(model, design.error),
        "seed": seed,
        "inputs": inputs or default_inputs(model),
        "reads": list(design.names),
        "step_hours": controller.design.step_hours,
        "every_hours": design.every_hours,
        "model_error": {"size": model_error, "parameters": list(teacher.patients.names)},
        "advisor": controller.design.advisor and controller.design.advisor.rule,
        "architecture": str(design.architecture),
        "search": candidates,
        "learning": selection.curve,
        "unseen": summarise(model, treated(controller, ModelError(model), SCORED, stream(seed, UNSEEN))),
    }
    return DosingRun(model, controller, DosingResult(result))


def _beyond_the_rules(
    controller: Controller, teacher: Teacher, effort: float, seed: int, workers: Workers
) -> Controller:
    """If a rule of the model does better on the same readings, a network that corrects that rule instead."""
    model, design = controller.model, controller.design
    names = [
        name for name, rule in model.rules.items() if design.history and set(rule.reads) <= set(design.names)
    ]
    if not names:
        return controller
    panel = Panel(model, design.error, seed, DECIDING)
    theirs, rule = panel.best([tuned(model, name, design.error, seed).policy for name in names])
    if panel.rank(controller)[0] <= theirs:
        return controller
    corrected = fit_controller(_advised(design, rule), teacher, effort, seed, workers).best
    assert corrected is not None
    obedient = replace(corrected, weights=np.zeros_like(corrected.weights))
    finalists = [secured(corrected, seed, binding=teacher.binding), secured(obedient, seed, binding=False)]
    return panel.best([controller, *finalists])[1]


def _advised(design: Design, rule: RulePolicy) -> Design:
    advisor = Advisor(rule=rule.name, thresholds=dict(rule.thresholds))
    return design.model_copy(update={"advisor": advisor, "step_hours": rule.step_hours, "factor": 1.0})


def _shaped(design: Design, architecture: Architecture) -> Design:
    return design.model_copy(update={"architecture": architecture})
