"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Collection

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from oncourse import limits
from oncourse.errors import InputError, Note, suggest
from oncourse.tables.grid import HEAD_ROWS, from_grid, header_row
from oncourse.tables.spelling import fold
from oncourse.tables.table import Table

_CELL = re.compile(rb'<c r="([A-Z]{1,3})([0-9]{1,7})"[^>/]{0,80}>')


def read_workbook(content: bytes, source: str, sheet: str | int | None, wanted: Collection[str]) -> Table:
    """The named sheet, or else the first that has the most of the `wanted` columns."""
    if zipfile.is_zipfile(io.BytesIO(content)):
        _check_size(content, source)
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            names = _candidates(book, sheet, source)
            best: tuple[tuple[int, bool], str, pd.DataFrame] | None = None
            for name in names:
                cells = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                grid = pd.DataFrame([[_cell(cell) for cell in row] for row in cells], dtype=object)
                present = (
                    {fold(str(cell)) for cell in cells[header_row(cells[:HEAD_ROWS])]} if cells else set()
                )
                score = (
                    sum(fold(each) in present for each in wanted),
                    bool(grid.notna().sum(axis=1).gt(1).sum() > 1),
                )
                if best is None or score > best[0]:
                    best = score, name, grid
                if score == (len(wanted), True):
                    break
    except CalamineError as error:
        raise ValueError(error) from error
    if best is None:
        raise InputError(
            f"{source} has no visible sheet. Unhide one, or name it with sheet under [data].", "file"
        )
    note = Note(f"Of the workbook's {len(names)} sheets, only {best[1]!r} was read.", "file")
    return from_grid(best[2], source, [note] if len(names) > 1 else [])


def _cell(cell: object) -> object:
    return None if isinstance(cell, str) and not cell.strip() else cell


def _candidates(book: CalamineWorkbook, sheet: str | int | None, source: str) -> list[str]:
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if sheet is None:
        return [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
    names = [each.name for each in sheets]
    found = [name for name in names if fold(name) == fold(str(sheet))]
    found += [name for place, name in enumerate(names, 1) if str(place) == str(sheet)]
    if not found:
        raise InputError(f"{source} has no sheet {sheet!r}. {suggest(str(sheet), names)}", "file")
    return found[:1]


def _check_size(content: bytes, source: str) -> None:
    """A small file can unpack to a huge one, and one far-off cell makes a sheet a huge rectangle."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        size = sum(part.file_size for part in archive.infolist())
        limits.within(
            size, limits.UNPACKED_BYTES, source, "bytes once unpacked", "Save it as CSV or Parquet."
        )
        for part in archive.namelist():
            if part.startswith("xl/worksheets/") and part.endswith(".xml"):
                columns, rows = {b"A"}, 0
                with archive.open(part) as stream:
                    carried = b""
                    while block := stream.read(2**22):
                        if found := _CELL.findall(carried + block):
                            columns.update(letters for letters, _ in found)
                            rows = max(rows, int(found[-1][1]))
                        carried = block[-100:]
                width = max(
                    sum((letter - 64) * 26**place for place, letter in enumerate(each[::-1]))
                    for each in columns
                )
                remedy = "Delete any stray cell far from the table, or save the table as CSV."
                limits.within(rows * width, limits.SHEET_CELLS, f"A sheet of {source}", "cells", remedy)
