"""What the user is told: the error that a mistake raises, notes on the records, and help in wording them."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType
from typing import Literal, Self

Kind = Literal[
    "file",
    "setting",
    "column",
    "value",
    "blank",
    "size",
    "bias",
    "rule",
    "repair",
    "exclusion",
    "assumption",
    "other",
]
"""What an error or a note is about. docs/python.md gives the meaning of each."""


class InputError(ValueError):
    """A mistake in a user's file or call. The message names the cause and the remedy."""

    def __init__(
        self,
        message: str,
        kind: Kind = "other",
        column: str | None = None,
        row: int | None = None,
        cause: str = "",
    ) -> None:
        """`row` is as the message numbers it. `cause` is the message without the file, column and row."""
        super().__init__(message)
        self.kind, self.column, self.row, self.cause = kind, column, row, cause or message


class Note(str):
    """A sentence on how the records were read, which also holds what it is about."""

    kind: Kind
    column: str | None

    def __new__(cls, text: str, kind: Kind = "other", column: str | None = None) -> Self:
        note = super().__new__(cls, text)
        note.kind, note.column = kind, column
        return note


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name or, where none is near, lists some."""
    names = {str(each).casefold(): str(each) for each in known}
    near = difflib.get_close_matches(name.casefold(), names, n=1)
    if near:
        return f"Did you mean {names[near[0]]!r}?"
    listed = ", ".join(repr(each) for each in list(names.values())[:12])
    return f"Choose from {listed}{' and more' if len(names) > 12 else ''}."


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the {extra!r} extra. From a clone of oncourse, run: pip install '.[{extra}]'"
        ) from error
