"""Finding the table in a grid of cells: below any title, above any footnote, without empty rows."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from oncourse.arrays import Bools
from oncourse.errors import InputError, Note
from oncourse.tables.cells import as_text
from oncourse.tables.dates import date
from oncourse.tables.numbers import number
from oncourse.tables.spelling import BLANKS, UNKNOWN, fold
from oncourse.tables.table import Table

HEAD_ROWS = 50
"""The header is looked for this far down."""

_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average|median):?")


def header_row(head: Sequence[Sequence[Any]]) -> int:
    """The first row that holds about as many different words as any does."""
    words = [len({text for text in map(as_text, row[:60]) if _is_word(text)}) for row in head]
    # The column of row names that R and pandas write has no header.
    scores = [count + (count > 1 and row[0] == "") for count, row in zip(words, head, strict=True)]
    return next(row for row, score in enumerate(scores) if score >= 0.75 * max(scores))


def from_grid(grid: pd.DataFrame, name: str, notes: Sequence[Note] = ()) -> Table:
    """The table in a grid whose empty cells are null."""
    notes = list(notes)
    filled = _filled_rows(grid)
    if not filled.any():
        raise InputError(f"{name} is empty. Give a table with a header and a row for each patient.", "file")
    rows = np.flatnonzero(filled)
    head = _cells(grid, rows[:HEAD_ROWS])
    top = header_row(head)
    headers = [as_text(cell) for cell in head[top]]
    if top:
        notes.append(
            Note(f"The header was found in row {rows[top] + 1}, and the text above it was skipped.", "file")
        )
    first, rows = rows[top], rows[top + 1 :]
    if len(rows) > 2 and _is_caption(*_cells(grid, rows[:3])):
        notes.append(Note(f"Row {rows[0] + 1} was skipped as the columns' units or descriptions.", "file"))
        rows = rows[1:]
    while len(rows) > 1 and _is_footer(_cells(grid, rows[-1:])[0], rows[-1] - rows[-2] > 1):
        notes.append(Note(f"Row {rows[-1] + 1} was skipped as a footnote or a total.", "file"))
        rows = rows[:-1]
    if len(rows) and (empty := rows[-1] - first - len(rows)):
        notes.append(Note(f"Empty rows were skipped ({empty:,}).", "file"))
    named = next(position for position, header in enumerate(headers) if header)
    same = np.flatnonzero((grid.iloc[:, named] == head[top][named]).to_numpy(dtype=bool, na_value=False))
    if again := [row for row in same[same > first][:1000] if _cells(grid, [row])[0] == head[top]]:
        notes.append(Note(f"Repeats of the header were skipped ({len(again)}).", "file"))
        rows = np.setdiff1d(rows, again)
    unbroken = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
    frame = grid.iloc[rows[0] : rows[-1] + 1] if unbroken else grid.take(rows)
    used = [
        position
        for position, header in enumerate(headers)
        if header or _filled(frame.iloc[:, position]).any()
    ]
    frame = frame.iloc[:, used].set_axis([headers[each] or f"column {each + 1}" for each in used], axis=1)
    return Table(frame.reset_index(drop=True), name, rows + 1, tuple(notes))


def _cells(grid: pd.DataFrame, rows: Any) -> list[list[Any]]:
    span = grid.iloc[rows[0] : rows[-1] + 1].take(np.asarray(rows) - rows[0])
    cells: list[list[Any]] = span.to_numpy(dtype=object, na_value="").tolist()
    return cells


def _filled(column: pd.Series) -> Bools:
    if isinstance(column.dtype, pd.StringDtype):
        return np.asarray(column.notna() & ~column.str.isspace())
    return np.asarray(column.notna())


def _filled_rows(grid: pd.DataFrame) -> Bools:
    filled = np.zeros(len(grid), dtype=bool)
    for position in range(grid.shape[1]):
        filled |= _filled(grid.iloc[:, position])
        if filled.all():
            break
    return filled


def _is_word(text: str) -> bool:
    return fold(text) not in BLANKS and number(text) is None and date(text) is None


def _is_caption(row: list[Any], *below: list[Any]) -> bool:
    """A second header row: only words, with some of them above numbers, and no id above the ids."""
    texts = [as_text(cell) for cell in row]
    if any(text not in {"", "-"} and (not _is_word(text) or fold(text) in UNKNOWN) for text in texts):
        return False
    numeric = [any(number(as_text(cell)) for cell in cells) for cells in zip(*below, strict=True)]
    if "-" in texts and any(_is_word(text) and not each for text, each in zip(texts, numeric, strict=True)):
        return False  # a patient whose numbers are all blank
    numbered = all(re.search(r"\d", as_text(cells[0])) for cells in below)
    above_numbers = sum(bool(text) and each for text, each in zip(texts, numeric, strict=True))
    return above_numbers >= 2 and numbered and not re.search(r"\d", texts[0])


def _is_footer(row: list[Any], apart: bool) -> bool:
    texts = [text for text in map(as_text, row) if text]
    if not texts or _SUMMARY.fullmatch(fold(texts[0])):
        return not texts or not any(map(_is_word, texts[1:]))
    return (
        len(row) > 2 and len(texts) == 1 and _is_word(texts[0]) and texts[0].count(" ") >= (1 if apart else 2)
    )
