"""A table's columns as the study file says to read them, with a record of every repair."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np

from oncourse.arrays import Bools, Floats
from oncourse.cohort.frames import RECODED
from oncourse.cohort.study import ColumnSettings, Study
from oncourse.errors import Kind, Note
from oncourse.tables import Table
from oncourse.tables.cells import CellError, Cells, Repair
from oncourse.tables.dates import Order, date, to_days
from oncourse.tables.numbers import Marks, in_bulk
from oncourse.tables.spelling import UNKNOWN, fold, key, locate, matches, tidy

_PLAIN = ColumnSettings.model_construct()


@dataclass
class Reader:
    table: Table
    study: Study
    inherited: bool = False
    """The study was written for another table."""
    repairs: dict[str, list[Repair]] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.marks = Marks(lambda: self.table.marks, self.study.data.decimal, self.inherited)
        self.order = Order(lambda: self.table.orders, self.study.data.dates, self.inherited)
        self.recoded = bool(self.table.frame.attrs.get(RECODED))

    def settings(self, name: str) -> ColumnSettings:
        return self.study.columns.get(name, _PLAIN)

    def source(self, name: str) -> str:
        """The table's column that `name` is read from."""
        source = self.settings(name).source
        ready_made = self.inherited and (self.recoded or not (source and self.table.find(source)))
        return name if source is None or (ready_made and self.table.find(name)) else source

    def has(self, name: str) -> bool:
        return self.table.find(self.source(name)) is not None

    def cells(
        self,
        name: str,
        *,
        numeric: bool = False,
        levels: Collection[str] = (),
        known: bool = False,
        recoded: bool = True,
    ) -> Cells:
        """A column with its blanks found and its values recoded. With `known`, "unknown" is a blank."""
        settings, source = self.settings(name), self.source(name)
        as_is = self.recoded or (settings.source is not None and source != settings.source)
        recode = {} if as_is else settings.recode
        column, values = self.table.column(source), [*levels, *settings.levels, *recode]
        with self.blaming(name):
            cells = in_bulk(column, self.marks) if numeric and not recode else Cells.of(column)
        missing = [] if as_is else [*self.study.data.missing, *settings.missing]
        if known:
            missing += sorted(UNKNOWN.intersection(map(fold, cells.texts)).difference(map(fold, values)))
        cells, self.repairs[name] = cells.blanked(missing, values)
        return _recoded(cells, recode) if recode and recoded else cells

    def days(self, name: str, cells: Cells, serial: bool = False) -> Floats:
        """The dates among `cells` as days since 1970, and NaN for the rest."""
        with self.blaming(name):
            return to_days(cells, [date(text, serial) for text in cells.texts], self.order)

    def repaired(self, name: str, cells: Cells, readings: dict[int, str]) -> None:
        self.repairs[name] += cells.repairs(readings)

    def note(self, text: str, kind: Kind, column: str | None = None) -> None:
        self.notes.append(Note(text, kind, column))

    def blaming(self, name: str) -> AbstractContextManager[None]:
        return self.table.blaming(self.source(name), self.study.data.id)

    def refuse(self, name: str, rows: Bools | int, cause: str, kind: Kind = "value") -> NoReturn:
        """Stop at the first of `rows`, and say how many more there are."""
        others = 0 if isinstance(rows, int) else int(rows.sum()) - 1
        more = f" The same holds for {others:,} more." if others else ""
        with self.blaming(name):
            raise CellError(rows if isinstance(rows, int) else int(np.argmax(rows)), cause + more, kind)

    def refuse_blanks(self, name: str, blank: Bools, what: str) -> None:
        if blank.any():
            remedy = f'exclude = {{ "{name}" = [""] }} under [data]'
            self.refuse(
                name,
                blank,
                f"{what} is blank. Fill it in, or leave such patients out with {remedy}.",
                "blank",
            )

    def account(self) -> list[Note]:
        """Every repair so far, in sentences that name no patient."""
        sentences = []
        for name, repairs in self.repairs.items():
            ranked = sorted(repairs, key=lambda repair: (-len(repair.rows), repair.cell))
            parts = [f"{each.cell!r} as {each.reading} ({len(each.rows):,})" for each in ranked[:12]]
            if rest := sum(len(each.rows) for each in ranked[12:]):
                parts.append(f"and {len(ranked) - 12:,} more spellings likewise ({rest:,})")
            if parts:
                sentences.append(
                    Note(f"In {name!r}, cells were read thus: {', '.join(parts)}.", "repair", name)
                )
        return [*sentences, *self.notes]


def patients(count: int | np.integer) -> str:
    return f"{count:,} patient{'' if count == 1 else 's'}"


def _recoded(cells: Cells, recode: dict[str, str]) -> Cells:
    targets = {key(target): target for target in recode.values()}
    literal = tuple(pattern for pattern in recode if pattern and "*" not in pattern)

    def becomes(text: str) -> str:
        spelled = None if (place := locate(text, literal)) is None else literal[place]
        for pattern, target in recode.items():
            if pattern == spelled:
                return tidy(target)
            if "*" in pattern and matches(pattern, text):
                # A table that was recoded already must not have its values swept into "the rest".
                return tidy(targets.get(key(text), target) if pattern == "*" and spelled is None else target)
        return text

    return cells.respell([becomes(text) for text in cells.texts], tidy(recode.get("", "")))
