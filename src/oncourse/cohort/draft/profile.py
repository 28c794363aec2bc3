"""What one column looks like, before anything is known of the study."""

import difflib
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from oncourse.arrays import Bools, Floats
from oncourse.cohort.columns import learn_column
from oncourse.cohort.reader import Reader
from oncourse.cohort.schema import Column
from oncourse.errors import InputError
from oncourse.tables.dates import date
from oncourse.tables.spelling import UNKNOWN, fold, named, natural, spell

_ROMAN = {"0": "0", "i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5"}
_SCALES = (
    ("none", "very low", "low", "mild", "intermediate", "medium", "moderate", "high", "severe", "very high"),
    (
        "well",
        "well to moderately",
        "moderate",
        "moderately",
        "moderately to poorly",
        "poor",
        "poorly",
        "undiff",
    ),
    ("never", "non", "former", "ex", "current"),
    ("pd", "progressive", "sd", "stable", "pr", "partial", "cr", "complete"),
)


@dataclass(frozen=True, eq=False)
class Profile:
    name: str
    kind: Literal["numbers", "levels", "dates", "text"]
    filled: Bools
    distinct: int
    values: Floats
    """Numbers, days, indices into `counts`, or NaN."""
    counts: dict[str, int] = field(default_factory=dict)
    """Each value, where there are few."""

    def named(self, pattern: str) -> bool:
        return named(self.name, pattern)

    @property
    def column(self) -> Column:
        return Column(
            name=self.name, label=self.name, kind="numeric" if self.kind == "numbers" else "unordered"
        )


def profile(reader: Reader, name: str) -> Profile:
    try:
        cells = reader.cells(name, numeric=True)
    except InputError:
        cells = reader.cells(name)
    filled, distinct, blank = cells.filled(), len(cells.texts), np.full(len(cells.codes), np.nan)
    if cells.plain is None and 2 * sum(date(text) is not None for text in cells.texts[:100]) > len(
        cells.texts[:100]
    ):
        with suppress(InputError):
            blank = reader.days(name, cells)
        return Profile(name, "dates", filled, distinct, blank)
    try:
        column, values = learn_column(reader, name, "covariate")
    except InputError:
        return Profile(name, "text", filled, len(reader.cells(name).texts), blank)
    found, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if (
        len(found) > 10
        and found[0] > 30_000
        and found[-1] < 50_000
        and not (found % 1).any()
        and np.ptp(found) > 1.1 * len(found)
    ):
        return Profile(name, "dates", filled, len(found), values)  # a spreadsheet's day numbers, 1982 to 2036
    if column.kind == "numeric":
        few = dict(zip(map(spell, found), counts.tolist(), strict=True)) if len(found) <= 10 else {}
        return Profile(name, "numbers", filled, len(found), values, few)
    return Profile(
        name, "levels", filled, len(found), values, dict(zip(column.levels, counts.tolist(), strict=True))
    )


def near_duplicates(counts: dict[str, int]) -> dict[str, str]:
    """Rare spellings, each with the common one that it resembles. Different numbers are different values."""
    pairs = {}
    for rare, count in counts.items():
        common = {
            fold(each): each
            for each, other in counts.items()
            if other >= 3 * count
            and re.findall(r"\d+", each) == re.findall(r"\d+", rare)
            and not (fold(each) in fold(rare) and len(rare) > len(each) + 1)  # female is no slip for male
            and not (fold(rare) in fold(each) and len(each) > len(rare) + 1)
        }
        if (
            len(rare) > 3
            and _rank(rare) is None
            and (near := difflib.get_close_matches(fold(rare), common, n=1, cutoff=0.78))
        ):
            pairs[rare] = common[near[0]]
    return pairs


def order(counts: dict[str, int]) -> list[str]:
    """The values that lie on a familiar scale, lowest first, if nearly all patients have one of them."""
    stated = {text: count for text, count in counts.items() if fold(text) not in UNKNOWN}
    ranks = {text: rank for text in stated if (rank := _rank(text))}
    scales = [
        {text: (natural(rank[1]), 0) for text, rank in ranks.items() if rank[0] == prefix}
        for prefix in sorted(
            {rank[0] for rank in ranks.values()}
            & {"", "t", "n", "m", "g", "ct", "cn", "pt", "pn", "ecog", "ps", "grade", "stage"}
        )
    ]
    for scale in _SCALES:
        places = {
            text: [p for p, word in enumerate(scale) if re.match(rf"{word}\b", fold(text))] for text in stated
        }
        scales.append({text: (natural(""), max(found)) for text, found in places.items() if found})
    for placed in scales:
        if len(placed) > 2 and sum(stated[text] for text in placed) >= 0.98 * sum(stated.values()):
            return sorted(placed, key=placed.__getitem__)
    return []


def _rank(text: str) -> tuple[str, str] | None:
    """A grade such as T4a, ECOG 1 or IIIB, as its prefix and its place."""
    folded = re.sub(r"^(t?)(is|in situ)$", r"\g<1>0e", fold(text))
    if found := re.fullmatch(r"(stage |grade |)(0|iv|v|i{1,3})([a-c]?\d?)", folded):
        return found[1].strip(), f"g{_ROMAN[found[2]]}{found[3]}"
    found = re.fullmatch(r"([a-z]*) ?(\d[a-e]?\d?)", folded)
    return (found[1], f"g{found[2]}") if found else None
