"""Who reached each decision, when, and what a blank there means."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from oncourse.arrays import Bools, Floats
from oncourse.cohort import rules
from oncourse.cohort.clock import SAME_TIME
from oncourse.cohort.reader import Reader, patients
from oncourse.cohort.schema import Schema
from oncourse.tables.spelling import locate

_BLANK_KEY = 'say what a blank means with blank = "skip", "censor" or an option under its [[stage]]'


@dataclass
class Timeline:
    """Walks the stages in order. It blanks, in `values`, whatever a patient's course did not come to."""

    reader: Reader
    schema: Schema
    values: Floats
    time: Floats
    event: Bools
    waiting: Bools
    """(patients, stages): had begun none of the options by the landmark, and so passes the stage by."""
    reached: Bools = field(init=False)
    skipped: Bools = field(init=False)
    start: Floats = field(init=False)

    def __post_init__(self) -> None:
        shape = len(self.values), len(self.schema.stages)
        self.reached, self.skipped = np.zeros(shape, bool, "F"), np.zeros(shape, bool, "F")
        self.start = np.full(shape, np.nan)
        self.survival = self.schema.study.outcome.time is not None
        self.now = np.zeros(shape[0])
        self.stopped = np.full(shape[0], -1)
        """The stage whose blank ended each patient's course, or -1."""
        self.cut = np.zeros(shape[0], dtype=bool)
        """Patients whose later records are set aside: by a landmark, or by blank = "censor"."""
        self.drifting = np.zeros(shape[0], dtype=bool)
        """Patients with neither time nor decision at a stage that may be skipped. They may be gone."""
        for stage in range(shape[1]):
            self._walk(stage)
        came = self.reached | self.skipped
        for stage in reversed(range(shape[1] - 1)):
            came[:, stage] |= came[:, stage + 1]
        self.skipped = came & ~self.reached
        for stage in range(shape[1]):
            self._blank_the_rest(stage, came[:, stage])

    def _column(self, name: str) -> Floats:
        return self.values[:, self.schema.index[name]]

    def _walk(self, k: int) -> None:
        settings = self.schema.study.stages[k]
        say = partial(self.reader.note, kind="assumption", column=settings.decision)
        name, decision = settings.decision, self._column(settings.decision)
        given = ~np.isnan(decision) & ~self.cut
        if settings.landmark is not None:
            # Whoever's follow-up ends at the landmark had less time in which to start, if times are rounded.
            limit = settings.landmark * (1 + SAME_TIME if settings.started else 1 - SAME_TIME)
            early = (self.time < limit) & (self.stopped < 0) & ~self.cut
            self.cut |= early
            given &= ~early
            say(
                f"{name!r} counts as decided at the landmark {settings.landmark:g}. Follow-up ended sooner "
                f"for {patients(early.sum())}, who never reached it ({(early & self.event).sum():,} had the event), "
                "whatever the table records for them."
            )
        eligible = rules.eligible(self.schema, self.values, k) & ~self.waiting[:, k]
        unknown = np.isnan(self.values[:, [self.schema.index[each] for each in settings.eligible]]).any(
            axis=1
        )
        if (ignored := given & ~eligible).any():
            why = f" ({(ignored & unknown).sum():,} because of a blank)" if (ignored & unknown).any() else ""
            say(
                f"{name!r} is on record for {patients(ignored.sum())} not eligible for it{why}. It is "
                "ignored for them.",
                kind="exclusion",
            )
        if (stray := given & eligible & (self.stopped >= 0)).any():
            earlier = self.schema.stages[self.stopped[stray.argmax()]].decision
            self.reader.refuse(
                earlier,
                stray,
                f"this decision is blank, yet the later {name!r} was made. Fill it in, or {_BLANK_KEY}.",
                "blank",
            )
        here = (self.stopped < 0) & ~self.cut
        self.skipped[:, k] = here & ~eligible & (given | ~(unknown | self.drifting) | (k == 0))
        here &= eligible
        given &= here
        when = self._when(k, here, given)
        self.drifting &= ~given & (np.isnan(when) if settings.time else True)
        blank = here & ~given
        gone = blank & (np.isnan(when) | self.drifting)
        if not (self.survival or settings.time or settings.blank) and k:
            gone = blank
        if k == 0 and gone.any() and settings.blank is None:
            self.reader.refuse(
                name,
                gone,
                f'the first decision is blank. Fill it in, or use exclude = {{ "{name}" = [""] }} under '
                "[data].",
                "blank",
            )
        ends = blank & ~gone & self.survival & (self.time <= when * (1 + SAME_TIME))
        if settings.time is None and settings.landmark is None:
            ends[:] = False
        if (ends & self.event).any():
            say(
                f"{patients((ends & self.event).sum())} had the event at the time of {name!r} with no decision, and "
                "so never reached it."
            )
        if (ends & ~self.event).any():
            say(
                f"{patients((ends & ~self.event).sum())} reached {name!r} and left there undecided: censored "
                "at that stage."
            )
        if settings.blank == "skip":
            self.drifting |= gone
        else:
            self.stopped[gone] = k
        self.stopped[ends] = k
        self.reached[:, k] = given | (ends & ~self.event)
        self._explain(k, blank & ~gone & ~ends, given, when)
        self.start[:, k] = np.where(
            self.reached[:, k], np.minimum(when, self.time) if self.survival else when, np.nan
        )
        self.now = np.fmax(self.now, self.start[:, k])

    def _when(self, k: int, here: Bools, given: Bools) -> Floats:
        """When each patient came to the stage. NaN where a dated stage has no time."""
        settings = self.schema.study.stages[k]
        if settings.time is None:
            return self.schema.entry(self.values, k, self.now)
        when, refuse = self._column(settings.time), self.reader.refuse
        if (undated := given & np.isnan(when)).any():
            refuse(
                settings.time,
                undated,
                f"{settings.decision!r} was decided, but its time is blank. Fill it in, or exclude the "
                "patient.",
                "blank",
            )
        late = here & self.survival & (when > self.time * (1 + SAME_TIME))
        if (planned := late & ~given).any():
            when[planned] = np.nan
            self.reader.note(
                f"For {patients(planned.sum())} with no {settings.decision!r}, its time lies after the end "
                "of follow-up. They never reached it.",
                "exclusion",
                settings.decision,
            )
        if (late := late & given).any():
            row = late.argmax()
            end = "death" if self.event[row] else "the end of follow-up"
            refuse(
                settings.time,
                late,
                f"{settings.decision!r} is dated {when[row]:g}, after {end} at {self.time[row]:g} in "
                f"{self.schema.study.outcome.time!r}. Correct one of them, and check that both run on one "
                "clock.",
            )
        if (early := here & (when < self.now * (1 - SAME_TIME))).any():
            row = early.argmax()
            refuse(
                settings.time,
                early,
                f"{settings.decision!r} is dated {when[row]:g}, before the previous decision at "
                f"{self.now[row]:g}. Correct it: times run on the outcome's clock, not from the last "
                "decision.",
            )
        return np.where(np.isnan(when), np.nan, self.schema.entry(self.values, k, self.now))

    def _explain(self, k: int, blank: Bools, given: Bools, when: Floats) -> None:
        """Deal with those who came to a stage, have no decision there, and were followed further."""
        settings = self.schema.study.stages[k]
        say = partial(self.reader.note, kind="assumption", column=settings.decision)
        name, count = settings.decision, patients(blank.sum())
        undated = self.survival and k > 0 and settings.time is None and settings.landmark is None
        if undated and blank.any() and (settings.blank is None or self._ended_early(blank, given)):
            self.reader.refuse(
                name,
                int(np.flatnonzero(blank)[self.time[blank].argmin()]),
                f"this decision has no date and is blank for {count}. If they died or left first, those who "
                "lived to be treated are credited with that wait as survival (immortal time). Give its "
                "[[stage]] a time column, or a landmark by which it was taken"
                + ("." if settings.blank else f". If they all lived to face it, {_BLANK_KEY}."),
                "bias",
            )
        if undated:
            say(f"{name!r} has no date. All who are eligible for it are assumed to have lived to face it.")
        if not blank.any():
            return
        if settings.blank is None:
            state = (
                "the patient reached this decision and was followed beyond it, but it is blank"
                if k
                else "the first decision is blank"
            )
            self.reader.refuse(
                name,
                blank,
                f'{state}. Fill it in, leave such patients out with exclude = {{ "{name}" = [""] }}, or '
                f"{_BLANK_KEY}."
                if k == 0
                else f"{state}. Fill it in, or {_BLANK_KEY}.",
                "blank",
            )
        if settings.blank == "skip":
            self.skipped[blank, k] = True
            say(f"{name!r} is blank for {count}, taken to have skipped it.")
        elif settings.blank == "censor":
            self.reached[blank, k] = self.cut[blank] = True
            self.event[blank] = False
            self.time[blank] = when[blank] if self.survival else 0
            say(f"{name!r} is blank for {count}, taken as censored there. What came after is ignored.")
        else:
            self.reached[blank, k] = True
            self._column(name)[blank] = locate(settings.blank, self.schema.stages[k].options)
            say(f"{name!r} is blank for {count}, taken as {settings.blank!r}.")

    def _ended_early(self, blank: Bools, given: Bools) -> bool:
        """Whether the shortest follow-ups are all blank, more of them than chance explains."""
        earliest = (self.time[blank] < self.time[given].min(initial=np.inf)).sum()
        return bool((blank.sum() / (blank | given).sum()) ** earliest < 1e-4)

    def _blank_the_rest(self, k: int, came: Bools) -> None:
        stage, absent = self.schema.stages[k], np.flatnonzero(~came)
        for name in stage.decision, *([stage.time] if stage.time else []):
            self._column(name)[~self.reached[:, k]] = np.nan
        ignored = np.zeros(len(absent), dtype=bool)
        for name in stage.covariates:
            ignored |= ~np.isnan(self._column(name)[absent])
            self._column(name)[absent] = np.nan
        if ignored.any():
            self.reader.note(
                f"The covariates of {stage.decision!r} are ignored for {patients(ignored.sum())} who never "
                "came to it.",
                "exclusion",
                stage.decision,
            )
