"""How follow-up ended: in the event, in a competing one, or by censoring. No other cause is censored unasked."""

import re
from enum import IntEnum

import numpy as np

from oncourse.arrays import Bools
from oncourse.cohort.columns import learn_levels
from oncourse.cohort.conditions import named_levels
from oncourse.cohort.reader import Reader, patients
from oncourse.cohort.study import Event, Outcome
from oncourse.errors import InputError, suggest
from oncourse.tables.numbers import number
from oncourse.tables.spelling import fold, key, locate, named, truth

DEATH = "death"
DEAD = re.compile(r"(dead|died|deceased|death|expired)(?![a-z]).*|dod|doc|dooc")
ALIVE = re.compile(r"(alive|living|censor(ed)?|lost|ltfu|withdr[ae]wn?|emigrated|moved)(?![a-z]).*|ned|awd")
DEATH_NAMES = r"dead|death|deaths|died|deceased|vital|mortality|os|overall survival"
_ONE_CAUSE = r"specific|cancer|disease|tumou?r|related|dss|css|cv|cardi\w+|prostate|breast"
_OTHER_EVENTS = r"recur\w*|relaps\w*|progress\w*|fail\w*|free|pfs|dfs|rfs|efs|transplant\w*|or"


class Ending(IntEnum):
    """In the order of the keys that declare them."""

    EVENT = 0
    COMPETING = 1
    CENSORED = 2


def read_events(reader: Reader) -> tuple[Bools, Bools | None]:
    """Whose follow-up ended in any event and, if the study declares some, whose in a competing one."""
    if (event := reader.study.outcome.event) is None:
        return np.zeros(len(reader.table), dtype=bool), None
    name, cells = event.column, reader.cells(event.column, known=True)
    if event.values == ["*"] and not (event.competing or any(event.censored)):
        filled = cells.filled()
        reader.notes.append(
            f"Any entry in {name!r} is the event ({filled.sum():,}), and a blank is censored."
        )
        return filled, None
    reader.refuse_blanks(
        name, ~cells.filled() & ("" not in event.censored) & (event.values != ["*"]), "the outcome"
    )
    levels = learn_levels(reader, name, cells)
    level = cells.spread([locate(text, levels) or 0 for text in cells.texts], -1)
    declared = _declared(reader, event, levels)
    for index, text in enumerate(levels):
        if cause := _objection(event, levels, declared, index):
            reader.refuse(name, int(np.argmax(level == index)), f"{text!r:.60} {cause}")
    endings = [declared.get(index, Ending.CENSORED) for index in range(len(levels))]
    ending = np.array([*endings, Ending.CENSORED])[level]
    _describe(reader, name, levels, endings, np.bincount(ending, minlength=len(Ending)).tolist())
    if not (event.competing or event.censored):
        _refuse_hidden_deaths(reader, event, ending == Ending.CENSORED)
    return ending != Ending.CENSORED, ending == Ending.COMPETING if event.competing else None


def has_ended(reader: Reader) -> Bools:
    """Whose event is on record, in a table that need not have the outcome at all."""
    event = reader.study.outcome.event
    if event is None or not reader.has(event.column):
        return np.zeros(len(reader.table), dtype=bool)
    cells = reader.cells(event.column, known=True)
    ended = [
        DEAD.fullmatch(fold(text)) is not None or _ending(event, text) in (Ending.EVENT, Ending.COMPETING)
        for text in cells.texts
    ]
    return cells.spread(ended, False)


def plainly_censored(text: str) -> bool:
    return ALIVE.fullmatch(fold(text)) is not None or key(text) in {"0", "no", "none", "no event"}


def event_name(outcome: Outcome) -> str:
    """What the goal is to be free of. It is DEATH only where the study shows that every cause counts."""
    if (event := outcome.event) is None or outcome.time is None:
        return ""
    if event.name:
        return DEATH if fold(event.name) == DEATH else event.name
    codes = [*(text.strip("* ") for text in event.values), *event.competing]
    words = [text for text in codes if text and number(text) is None and truth(text) is None]
    names = f"{event.column} {outcome.time}"
    deadly = all(DEAD.fullmatch(fold(text)) for text in words) if words else named(names, DEATH_NAMES)
    partial = named(names, _OTHER_EVENTS) or (named(names, _ONE_CAUSE) and not event.competing)
    if deadly and not partial and all(plainly_censored(text.strip("* ") or "0") for text in event.censored):
        return DEATH
    return "any event" if event.competing else "the event"


def _ending(event: Event, text: str) -> Ending | None:
    """A value that is spelled out outranks a pattern, and any other pattern outranks a bare "*"."""
    lists = event.values, event.competing, event.censored
    matching = [
        (value == "*", "*" in value, ending)
        for ending, values in zip(Ending, lists, strict=True)
        for value in filter(None, values)
        if named_levels(value, (text,))
    ]
    if not matching or (min(matching)[0] and plainly_censored(text)):
        return None
    return min(matching)[2]


def _declared(reader: Reader, event: Event, levels: tuple[str, ...]) -> dict[int, Ending]:
    """What the study says of each level that it names."""
    place, spelled = f"{reader.table.name}, column {event.column!r}", dict[int, Ending]()
    for ending, values in zip(Ending, (event.values, event.competing, event.censored), strict=True):
        absent = [value for value in values if value and not named_levels(value, levels)]
        # A competing or censored value that a table lacks is harmless: its misspelt twin is refused below.
        if absent and ending is Ending.EVENT and (not reader.inherited or absent == values):
            raise InputError(
                f"{place}: the event value {absent[0]!r} never occurs. {suggest(absent[0], levels)}"
            )
        for value in values:
            if (index := locate(value, levels)) is not None and spelled.setdefault(index, ending) != ending:
                raise InputError(f"{place}: {value!r} is under two of is, competing and censored. Keep one.")
    patterned = {index: _ending(event, text) for index, text in enumerate(levels)}
    return {index: ending for index, ending in patterned.items() if ending is not None} | spelled


def _objection(event: Event, levels: tuple[str, ...], declared: dict[int, Ending], index: int) -> str:
    text = levels[index]
    if index in declared:
        wrong = declared[index] != Ending.CENSORED and ALIVE.fullmatch(fold(text))
        return "cannot be the event. Under `is`, list the values that mean death." if wrong else ""
    others = sum(declared.get(each) != Ending.EVENT for each in range(len(levels))) + ("" in event.censored)
    if plainly_censored(text) or (others == 1 and not DEAD.fullmatch(fold(text))):
        return ""
    listed = text if number(text) else f'"{text}"'
    return (
        "is neither the event nor plainly alive or lost. If it is the event, add it to `is`. If it is another "
        f"event, such as death from another cause, add competing = [{listed}] to the outcome's event. Only if "
        f"follow-up merely ended there, add censored = [{listed}]."
    )


def _describe(
    reader: Reader, name: str, levels: tuple[str, ...], endings: list[Ending], counts: list[int]
) -> None:
    def listed(ending: Ending) -> str:
        return ", ".join(repr(level) for level, each in zip(levels, endings, strict=True) if each == ending)

    event, competing, censored = counts
    parts = [f"{listed(Ending.EVENT)} is the event ({event:,})"]
    parts += [f"{listed(Ending.COMPETING)} competes with it and counts too ({competing:,})"] * (competing > 0)
    rest = (
        f"{listed(Ending.CENSORED) or 'a blank'} is censored ({censored:,})"
        if censored
        else "nobody is censored"
    )
    reader.notes.append(f"In {name!r}, {', '.join(parts)} and {rest}.")
    if [key(level) for level in levels] == ["1", "2"] and endings == [Ending.EVENT, Ending.CENSORED]:
        reader.notes.append(
            f"Check that 1 is the event in {name!r}: R's survival package takes 2 for the event."
        )


def _refuse_hidden_deaths(reader: Reader, event: Event, censored: Bools) -> None:
    """A yes or no for death from one cause hides the other deaths among the censored."""
    if not named(event.column, _ONE_CAUSE) or named(event.column, _OTHER_EVENTS):
        return
    for name in reader.table.headers:
        if named(name, f"{DEATH_NAMES}|status") and reader.table.headers.count(name) == 1:
            cells = Reader(reader.table, reader.study).cells(name, known=True)
            if len(cells.texts) > 20:
                continue
            dead = cells.spread(
                [bool(DEAD.fullmatch(fold(text)) or truth(text)) for text in cells.texts], False
            )
            if dead[~censored].mean() > 0.98 and not dead.all() and (hidden := dead & censored).any():
                reader.refuse(
                    event.column,
                    int(hidden.argmax()),
                    f"this counts as censored for {patients(hidden.sum())} whom {name!r} shows to have died. "
                    f"Take {name!r} as the event, or a column with each cause and declare the others as "
                    "competing. To censor other deaths all the same, list that value under censored.",
                )
