"""oncourse dose: schedules for an ODE model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oncourse.cli.console import Cluster, Jobs, Seed, errors, output
from oncourse.cli.dose_options import ModelName, OutTable, Parameters, Patients
from oncourse.cli.dose_simulate import simulate

if TYPE_CHECKING:
    from oncourse.dosing import DosingRun, Model

dose = typer.Typer(help="Simulate, plan and compare dose schedules on an ODE model.", no_args_is_help=True)
dose.command()(simulate)

Population = Annotated[
    Path | None, typer.Option(metavar="TABLE", help="Fit the population to these real patients.")
]
OutFolder = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder for the results.")]
Error = Annotated[
    float | None,
    typer.Option(metavar="CV", help="The log-normal error of readings. By default, the model's."),
]


@dose.command()
def plan(
    model: ModelName,
    patients: Patients,
    uncertainty: Annotated[
        float, typer.Option(metavar="CV", help="The log-normal error of the table.")
    ] = 0.2,
    out: OutTable = None,
    summary: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write each patient's chance of success.")
    ] = None,
    parameters: Parameters = None,
    population: Population = None,
    seed: Seed = 0,
    jobs: Jobs = -1,
) -> None:
    """Write each patient's best schedule within the model's limits."""
    from oncourse import dosing, tables

    tables.check_output(out, patients, population)
    tables.check_output(summary, patients, population)
    plans = dosing.plan(_load(model, parameters, population), patients, uncertainty, seed, jobs)
    tables.write_table(plans.schedule, out)
    if summary:
        tables.write_table(plans.summary, summary)
    figures = plans.summary
    errors.print(
        f"Patients: {len(figures):,}. The model's mean chance of success is {figures.chance.mean():.1%}."
    )
    for note, ids in figures[figures.note != ""].groupby("note").patient:
        more = f" and {len(ids) - 5} more" if len(ids) > 5 else ""
        errors.print(f"Warning: patient {', '.join(map(str, ids[:5]))}{more}: {note}")


@dose.command()
def train(
    model: ModelName,
    out: OutFolder,
    inputs: Annotated[str, typer.Option(help="personalised, semi-personalised or clinic.")] = "personalised",
    step: Annotated[int, typer.Option(metavar="HOURS", help="Between decisions: 1, 4, 24 or 168.")] = 24,
    uncertainty: Error = None,
    search: Annotated[bool, typer.Option(help="Try a few architectures, and keep the best.")] = False,
    effort: Annotated[float, typer.Option(help="Scales the amount of training.")] = 1,
    parameters: Parameters = None,
    population: Population = None,
    seed: Seed = 0,
    jobs: Jobs = -1,
) -> None:
    """Train a controller that gives the next dose from the readings so far."""
    from oncourse import dosing, storage

    storage.check_destination(out)
    settings: dict[str, Any] = {"inputs": inputs, "step_hours": step, "search": search, "effort": effort}
    run = dosing.train(
        _load(model, parameters, population), uncertainty=uncertainty, seed=seed, jobs=jobs, **settings
    )
    _finish(run, {"controller": run.result["unseen"]}, out)


@dose.command()
def trial(
    model: ModelName,
    out: OutFolder,
    controller: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Add this controller as an arm.")
    ] = None,
    size: Annotated[int, typer.Option(help="Virtual patients in each arm.")] = 2000,
    planned: Annotated[
        int, typer.Option(help="The most patients in the plan arm, which is the slow one.")
    ] = 2000,
    arms: Annotated[
        str | None, typer.Option(metavar="A,B", help="Only these arms, and the standard.")
    ] = None,
    uncertainty: Error = None,
    sensitivity: Annotated[bool, typer.Option(help="Vary the error, the weights and each parameter.")] = True,
    parameters: Parameters = None,
    population: Population = None,
    seed: Seed = 0,
    jobs: Jobs = -1,
    cluster: Cluster = None,
) -> None:
    """Compare the standard, fixed, markov, plan and controller arms on virtual patients."""
    from oncourse import dosing, storage

    storage.check_destination(out)
    run = dosing.trial(
        _load(model, parameters, population),
        controller,
        size=size,
        planned=planned,
        arms=[name.strip() for name in arms.split(",")] if arms else None,
        uncertainty=uncertainty,
        sensitivities=sensitivity,
        seed=seed,
        jobs=jobs,
        cluster=cluster,
    )
    _finish(run, run.result["arms"], out)


def reproduce_bcg(
    out: OutFolder,
    size: Annotated[int, typer.Option(min=10, help="Virtual patients for each row of Table 2.")] = 1000,
    effort: Annotated[float, typer.Option(min=0.001, help="Scales the training of each network.")] = 1,
    seed: Seed = 0,
    jobs: Jobs = -1,
) -> None:
    """BCG and IL-2 scheduling: Table 2, and Figures 3 and 4."""
    from oncourse.reproduce import bcg

    bcg.reproduce(out, size=size, effort=effort, seed=seed, jobs=jobs)
    output.print(f"Report: {out / 'report.html'}")


def _load(model: str, parameters: str | None, population: Path | None = None) -> "Model":
    from oncourse import dosing

    loaded = dosing.load_model(model, parameters)
    return dosing.fit_population(loaded, population) if population else loaded


def _finish(run: "DosingRun", arms: dict[str, Any], out: Path) -> None:
    from oncourse.report.dosing import dosing_report

    run.save(out, dosing_report(run.result))
    for note in run.result.get("notes", []):
        errors.print(f"Note: {note}")
    for name, arm in arms.items():
        doses = ", ".join(f"{amount:.2f} {drug}" for drug, amount in arm["dose"].items())
        interval = f"{arm['success']:.1%} ({arm['lower']:.1%} to {arm['upper']:.1%})"
        output.print(f"{name:<10} cures {interval} of {arm['patients']:,}, with {doses}")
        if arm["failed_solves"]:
            first = arm["failures"][0]
            errors.print(
                f"Warning: {arm['failed_solves']:,} solves failed in {name}, and count as no cure. "
                f"The first is patient {first['patient']}, on day {first['day']:.4g}."
            )
    output.print(f"These are results of a model, not of patients. Report: {out / 'report.html'}")
