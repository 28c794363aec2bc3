"""A virtual trial: every arm treats the same patients, whom none of them was made on."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from oncourse.dosing.control.controller import Controller
from oncourse.dosing.control.training import train_markov
from oncourse.dosing.model.loading import ModelSource, load_model
from oncourse.dosing.model.model import Model
from oncourse.dosing.planning.planner import Planner
from oncourse.dosing.population import check_error
from oncourse.dosing.run import DosingRun, open_run
from oncourse.dosing.schedules import Schedules
from oncourse.dosing.summary import about, gain, summarise
from oncourse.dosing.trials import sensitivity
from oncourse.dosing.trials.arms import Arm, Enrolment
from oncourse.dosing.trials.examples import courses, doses_of
from oncourse.errors import InputError, suggest
from oncourse.parallel import Workers

ARMS = ("standard", "fixed", "markov", "plan", "controller")
MAX_SIZE = 10_000_000
EXAMPLES = {"small tumour": 0.1, "median tumour": 0.5, "large tumour": 0.9}


def trial(
    model: ModelSource,
    controller: DosingRun | str | PathLike[str] | None = None,
    *,
    size: int = 2000,
    planned: int = 2000,
    arms: Sequence[str] | None = None,
    uncertainty: float | None = None,
    sensitivities: bool = True,
    seed: int = 0,
    jobs: int = 1,
    cluster: str | None = None,
) -> DosingRun:
    """Compare the arms on `size` virtual patients, whose readings have an error of `uncertainty`.

    A plan costs as much as a thousand simulations, so the `plan` arm treats only the first `planned`.
    """
    model, workers = load_model(model), Workers(jobs, cluster)
    model.require("A trial", "drugs", "objective", "success", "limits", "population")
    if not 1 <= size <= MAX_SIZE or planned < 2:
        raise InputError(f"A trial takes from 1 to {MAX_SIZE:,} patients, and plans for at least 2.")
    error = (
        model.spec.observation.error if uncertainty is None else check_error(uncertainty, "The uncertainty")
    )
    trained, notes = _controller_for(model, controller)
    names, enrolment = _chosen(arms, trained), Enrolment(model, seed, error)

    made: dict[str, Arm] = {"standard": Schedules.standard(model, 1)}
    baseline = enrolment.outcomes(made["standard"], size, workers)
    figures = {"standard": summarise(model, baseline)}
    planner = Planner(model, seed) if {"fixed", "markov", "plan"} & set(names) else None
    if planner:
        made |= _optimised(enrolment, planner, names, min(size, planned), workers)
    if trained and "controller" in names:
        made["controller"] = trained
    for name in names[1:]:
        count = min(size, planned) if name == "plan" else size
        outcomes = enrolment.outcomes(made[name], count, workers, f"Arm: {name}" if count > 20_000 else None)
        figures[name] = summarise(model, outcomes) | {"gain": gain(outcomes.cured, baseline.cured)}
    for name, arm in made.items():
        figures[name]["description"] = _describe(model, name, arm)
        if name in ("standard", "fixed") and isinstance(arm, Schedules):
            figures[name]["schedule"] = doses_of(model, arm, 0)

    result = {
        "kind": "trial",
        **about(model),
        "size": size,
        "seed": seed,
        "uncertainty": error,
        "notes": notes,
    }
    result |= {"arms": figures, "examples": _examples(enrolment, made, min(size, planned))}
    if sensitivities:
        result["sensitivity"] = {
            "error": sensitivity.to_error(enrolment, made, planner, size, workers),
            "weights": sensitivity.to_weights(enrolment, made, size, workers),
            "parameters": sensitivity.to_parameters(enrolment, made, size, workers),
        }
    return DosingRun(model, trained if "controller" in names else None, result)


def _chosen(arms: Sequence[str] | None, controller: Controller | None) -> list[str]:
    """In the usual order. `standard` is always there, since the others are compared with it."""
    for name in arms or ():
        if name not in ARMS:
            raise InputError(f"There is no arm {name!r}. {suggest(name, ARMS)}")
        if name == "controller" and controller is None:
            raise InputError("The controller arm needs --controller. Make one with `oncourse dose train`.")
    wanted = {"standard", *(arms or ARMS[: 5 if controller else 4])}
    return [name for name in ARMS if name in wanted]


def _optimised(
    trial: Enrolment, planner: Planner, names: list[str], planned: int, workers: Workers
) -> dict[str, Arm]:
    made: dict[str, Arm] = {}
    if "fixed" in names:
        made["fixed"] = Schedules.from_grid(planner.hours, planner.fixed[None])
    if "markov" in names:
        made["markov"] = train_markov(planner, trial.error, Workers(workers.jobs))
    if "plan" in names:
        made["plan"] = trial.plans(planner, trial.first(planned), trial.error, workers)
    return made


def _controller_for(
    model: Model, source: DosingRun | str | PathLike[str] | None
) -> tuple[Controller | None, list[str]]:
    """The controller, put under the limits of the trial's model, and what a reader should know of that."""
    if source is None:
        return None, []
    run = source if isinstance(source, DosingRun) else open_run(source)
    if run.controller is None:
        raise InputError("That run holds no controller. Make one with `oncourse dose train`.")
    theirs, controller = run.model, run.controller
    same_course = theirs.drugs == model.drugs and theirs.treat_hours == model.treat_hours
    if not same_course or not set(controller.design.names) <= set(model.typical):
        model.fail(
            f"the controller was trained on {theirs.name}, with other drugs, states or days. Train another."
        )
    moved = replace(controller, model=model)
    if (moved.dose_unit != controller.dose_unit).any():
        model.fail("the controller was trained with another max_dose. Train another.")
    changed = [
        key
        for key, value in model.spec
        if key not in ("name", "caveat") and value != getattr(theirs.spec, key)
    ]
    return moved, [f"The controller was trained on a model that differs in: {', '.join(changed)}."] * bool(
        changed
    )


def _examples(trial: Enrolment, arms: dict[str, Arm], among: int) -> list[dict[str, Any]]:
    model, columns = trial.model, trial.first(among)
    order = np.argsort(np.broadcast_to(model.tumour(model.day_zero(columns)), among), kind="stable")
    rows = order[[int(quantile * among) for quantile in EXAMPLES.values()]]
    own = {
        name: arm[rows] if name == "plan" and isinstance(arm, Schedules) else arm
        for name, arm in arms.items()
    }
    chosen = {name: column[rows] for name, column in columns.items()}
    return courses(model, own, chosen, list(EXAMPLES), trial.error, trial.seed)


def _describe(model: Model, name: str, arm: Arm) -> str:
    if isinstance(arm, Controller):
        design = arm.design
        if name == "markov":
            return (
                f"A memoryless rule: every {design.step_hours} hours, doses follow the latest readings. "
                "It stands in for the Markov baseline of Guzev and others, and is not their method."
            )
        return (
            f"A network ({design.architecture}) that decides every {design.step_hours} hours. "
            f"It reads {', '.join(design.names)}, and the states afresh every {design.every_hours} hours."
        )
    if name == "plan":
        baseline = model.spec.observation.baseline
        read = ", ".join(model.spec.population if baseline is None else baseline) or "nothing"
        return f"Each patient's own schedule, made on day 0 from one reading of {read}."
    if name == "fixed":
        return "The best single schedule that was found for everyone."
    return (
        "The model's standard protocol."
        if model.spec.standard
        else "No treatment: the model has no standard."
    )
