"""Which columns are probably the follow-up and its end. Where two could be, neither is taken."""

import itertools
import re

import numpy as np

from oncourse.cohort.clock import calendar_years
from oncourse.cohort.draft.profile import Profile
from oncourse.cohort.events import DEAD, DEATH_NAMES
from oncourse.tables.dates import DAYS
from oncourse.tables.spelling import fold, key

UNIT = r"day|week|month|year"
_CLOCK = rf"\w*time|({UNIT})s?|length|duration"
_PLAIN = rf"((fu|s|d|surv|os|rfs)?time|({UNIT})s?|length|duration)([\W_]*(({UNIT})s?|in|to|death|event))*\W*"
"""A name made of these words alone says nothing but "follow-up"."""
_OTHER_TIMES = r"age|pack|free|pfs|dfs|response|decision|start|between|rt|diagnosis|birth|\d"


def find_event(columns: list[Profile]) -> Profile | None:
    return max((each for each in columns if event_score(each)), key=event_score, default=None)


def event_score(column: Profile) -> int:
    worded = any(DEAD.fullmatch(fold(text)) for text in column.counts)
    if not 2 <= len(column.counts) <= (12 if worded else 4) or column.filled.mean() < 0.9:
        return 0
    if column.named(r"cause|end ?point|type|os \d\w*"):
        return 0
    coded = column.kind == "numbers" or {key(text) for text in column.counts} <= {"yes", "no"}
    named = 2 * column.named(f"{DEATH_NAMES}|overall") + column.named(r"status|fustat|event|cens\w*|delta")
    return 4 * worded + named * (worded or coded)


def find_time(columns: list[Profile], event: Profile | None) -> Profile | None:
    scores = {each: score for each in columns if each is not event and (score := _time_score(each)) > 0}
    best = [each for each, score in scores.items() if score == max(scores.values())]
    if len(best) < 2:
        return best[0] if best else None
    # The same follow-up in several units is no dilemma.
    if all(each.kind == "numbers" and _proportional(each, best[0]) for each in best):
        return best[0]
    # Death ends every other follow-up.
    longest = [each for each in best if not any((other.values > each.values).any() for other in best)]
    return longest[0] if longest and event and event.named(DEATH_NAMES) else None


def _time_score(column: Profile) -> int:
    if column.filled.mean() < 0.9 or column.distinct < 10:
        return 0
    if column.kind == "dates":
        return int(column.named(r"last|end|exit|follow\w*|fu"))
    if column.kind != "numbers" or np.nanmin(column.values) < 0 or calendar_years(column.values):
        return 0
    # "year" alone is a calendar year, however it is written.
    plain = re.fullmatch(_PLAIN, fold(column.name)) is not None and fold(column.name) != "year"
    outcome = 3 * column.named(r"surv\w*|os") + 3 * column.named(r"follow\w*|fu")
    return outcome + 2 * (plain or (outcome and column.named(_CLOCK))) - 2 * column.named(_OTHER_TIMES)


def _proportional(first: Profile, second: Profile) -> bool:
    both = ~np.isnan(first.values + second.values)
    return bool(np.corrcoef(first.values[both], second.values[both])[0, 1] > 0.999)


def find_unit(time: Profile, columns: list[Profile]) -> str | None:
    """From the column's name, or from two columns of dates whose difference it follows."""
    if found := re.search(UNIT, fold(time.name)):
        return f"{found[0]}s"
    dates = [each.values for each in columns if each.kind == "dates" and each.filled.mean() > 0.9]
    for first, last in itertools.permutations(dates[:10], 2):
        if (known := (time.values > 0) & ~np.isnan(last - first)).any():
            days = np.quantile((last - first)[known] / time.values[known], [0.25, 0.75])
            for unit, length in DAYS.items():
                if (np.abs(days / length - 1) < 0.15).all():
                    return f"{unit}s"
    return None
