"""The study file's [twin] table."""

from typing import Annotated

from pydantic import Field

from oncourse.cohort.schema import Schema
from oncourse.errors import InputError, suggest
from oncourse.settings import Section, check
from oncourse.twin.measures import yes_code


class Settings(Section):
    paper: bool = False
    """Take the paper's twin: class-weighted SVCs with hard predictions."""
    exclusive: list[list[str]] = Field(default_factory=list)
    """Groups of yes/no covariates of which at most one is yes. The twin finds those that the data show."""
    refits: Annotated[int, Field(ge=2, le=10_000)] | None = None
    """Out-of-bag refits behind the accuracy table. By default it depends on the size of the study."""
    draws: int = Field(64, ge=1, le=100_000)
    """Simulated courses behind each patient's outcomes."""


def read_settings(schema: Schema) -> Settings:
    settings = check(Settings, schema.study.twin, "The [twin] settings")
    if settings.paper and schema.study.data.weight:
        raise InputError("The paper's twin takes no sampling weights. Remove paper under [twin], or weight.")
    later = {name: k for k, stage in enumerate(schema.stages) if k for name in stage.covariates}
    for group in settings.exclusive:
        for name in group:
            if name not in later:
                raise InputError(
                    f"twin.exclusive names {name!r}, which is no covariate of a later stage. "
                    + suggest(name, later)
                )
            if later[name] != later[group[0]] or yes_code(schema.column(name)) is None:
                raise InputError(
                    f"twin.exclusive names {name!r}. A group takes yes/no or 0/1 covariates of one stage."
                )
    return settings
