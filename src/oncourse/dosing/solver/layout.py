"""What the compiled code and the driver share: a block of rows, each with one number for each lane."""

from enum import IntEnum
from itertools import accumulate
from typing import NamedTuple

from oncourse.arrays import Bools, Ints

# The first rows. A step in which something crosses is left pending: it is SPAN long and ends on day END.
# SHARE is how far into it `look` looks, and at 0 that is the present.
NOW, STOP, STEP, BUDGET, TOLERANCE, SPAN, END, SHARE, HEAD = range(9)
# A solve has failed once it has tried this many steps more than STEPS_A_DAY allows.
MAX_STEPS, STEPS_A_DAY = 500_000, 20_000
# Inside a step, a state that decays to 0 may seem to dip below it by this many times its absolute error.
DIP = 100


class Kind(IntEnum):
    """What a switch holds of its gap."""

    ABOVE = 0  # whether it is above 0
    AT_LEAST = 1
    EQUAL = 2
    TICK = 3  # its floor, where it depends on time alone
    COUNT = 4  # its floor, where it depends on states


class Layout(NamedTuple):
    """The first row of each group. Those before `floors` are a patient's own, and last from call to call."""

    states: int
    peaks: int
    held: int  # the value of each switch, which stands while its gap is from `lows` to `highs`
    lows: int
    highs: int
    flipped: int  # the day on which each last did, or infinity once it has flipped straight back
    triggered: int  # whether each event's condition held when last seen
    fired: int  # the day on which each last did

    floors: int
    constants: int
    rates: int  # of infusions

    curves: int  # of a pending step: four rows for each state
    tops: int  # of each watched expression, and then of how far each gap is out of range
    top_shares: int  # where in the step those are

    seen_states: int  # what `look` writes
    seen: int  # as for `tops`
    gaps: int
    blurs: int  # how much rounding can move each gap
    triggers: int
    priorities: int
    changes: int
    rows: int


def lay_out(
    states: int, watched: int, switches: int, events: int, changes: int, constants: int, drugs: int
) -> Layout:
    own = [states, watched, *[switches] * 4, events, events]
    pending = [4 * states, watched + switches, watched + switches]
    seen = [states, watched + switches, switches, switches, events, events, changes]
    return Layout(*accumulate([*own, states, constants, drugs, *pending, *seen], initial=HEAD))


class Logic(NamedTuple):
    """A model's switches and events, for the driver."""

    kinds: Ints
    edges: Ints  # event e makes changes edges[e] up to edges[e + 1]
    targets: Ints  # the state that each change sets
    persistent: Bools
    values_from_trigger: Bools
