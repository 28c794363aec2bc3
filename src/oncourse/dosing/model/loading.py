"""From a model file, or the name of a built-in one, to a Model."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from oncourse.dosing.model.dynamics import MAX_FILE_BYTES
from oncourse.dosing.model.model import Model
from oncourse.dosing.model.spec import ModelFile
from oncourse.errors import InputError, suggest

BUILT_IN = {path.stem: path for path in sorted((Path(__file__).parent / "built_in").glob("*.toml"))}

ModelSource = Model | str | Path | Mapping[str, Any]


def load_model(source: ModelSource, parameters: str | None = None) -> Model:
    """Read a built-in model by name, a model file, or such a file's content as a dict.

    `parameters` picks one of the file's [parameter_sets].
    """
    if isinstance(source, Model):
        model = source
    elif isinstance(source, Mapping):
        model = _read(source, "The model", Path())
    else:
        path = BUILT_IN.get(str(source), Path(source))
        if not path.is_file():
            raise InputError(f"There is no model file {str(source)!r}. Built in: {', '.join(BUILT_IN)}.")
        try:
            content = tomllib.loads(read_text(path))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            hint = 'An SBML file goes in one as sbml = "model.xml".' if path.suffix != ".toml" else ""
            raise InputError(f"{source} is not a TOML model file: {error}. {hint}".strip()) from error
        model = _read({"name": path.stem, **content}, str(source), path.parent)
    if parameters is None:
        return model
    sets = model.spec.parameter_sets
    if parameters not in sets:
        model.fail(f"there is no parameter set {parameters!r}. {suggest(parameters, sets) if sets else ''}")
    changed = {**model.spec.parameters, **sets[parameters]}
    return revise(model, name=f"{model.name} ({parameters})", parameters=changed)


def revise(model: Model, **tables: Any) -> Model:
    """A copy of `model` with whole tables of its file replaced."""
    return _build(_validate({**model.spec.model_dump(), **tables}, model.source), model.source)


def reweigh(model: Model, **weights: Any) -> Model:
    """A copy of `model` with some weights of its objective changed."""
    model.require("Changing the weights", "objective")
    objective = model.spec.model_dump()["objective"]
    return revise(model, objective={**objective, "weights": {**objective["weights"], **weights}})


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB, the limit for a model.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def _read(content: Mapping[str, Any], source: str, folder: Path) -> Model:
    spec = _validate(content, source)
    tables = {} if spec.sbml is None else _imported(folder / spec.sbml, spec.sbml_time_unit, source)
    if "time" in spec.parameters and "time" not in tables.get("parameters", {}):
        raise InputError(
            f"{source}: [parameters] has 'time', which would stop the clock of that name. Rename it."
        )
    merged = {name: {**table, **getattr(spec, name)} for name, table in tables.items()}
    model = _build(_validate({**content, **merged, "sbml": None, "sbml_time_unit": None}, source), source)
    if tables:  # a misspelt change to an SBML parameter would otherwise do nothing
        unused = spec.parameters.keys() - model.used
        model.check_among("[parameters]", unused, tables["parameters"], "parameter of the SBML file")
    return model


def _imported(path: Path, time_unit: str | None, source: str) -> dict[str, dict[str, Any]]:
    from oncourse.dosing.model.sbml import read_sbml

    if not path.is_file():
        raise InputError(f"{source}: there is no SBML file {path}. Its path is relative to the model file.")
    return read_sbml(read_text(path), str(path), time_unit)


def _build(spec: ModelFile, source: str) -> Model:
    model = Model(spec, source)
    for label, changes in spec.parameter_sets.items():
        model.check_among(f"[parameter_sets.{label}]", changes, model.parameters, "parameter")
    return model


def _validate(content: Mapping[str, Any], source: str) -> ModelFile:
    try:
        return ModelFile.model_validate(content)
    except ValidationError as error:
        # A misspelt key also leaves the right one missing, and is the better thing to report.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        keys = [
            str(key) for key in first["loc"] if not str(key).startswith(("float", "constrained-", "dict["))
        ]
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            schema = ModelFile.model_json_schema()
            known = [key for table in (schema, *schema["$defs"].values()) for key in table["properties"]]
            hint = suggest(keys[-1], known)
            problem = "this key is unknown"
            if keys[-1] in known:
                problem = "this key belongs in another table, or above the first"
            elif hint.startswith("Did"):
                raise InputError(f"{source}: {'.'.join(keys)}: {problem}. {hint}") from error
        elif first["type"] == "missing":
            problem = "this is missing"
        raise InputError(f"{source}: {'.'.join(keys)}: {problem}. See docs/model-file.md.") from error
