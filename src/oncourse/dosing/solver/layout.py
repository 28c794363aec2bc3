"""The block of memory that the compiled code and the driver share: rows of one number for each lane."""

from itertools import accumulate
from typing import NamedTuple

# The first rows. A step in which something crosses is left pending: it is SPAN long and ends on day END.
# SHARE is how far into it `look` looks, and at 0 that is the present.
NOW, STOP, STEP, BUDGET, TOLERANCE, SPAN, END, SHARE, HEAD = range(9)


class Layout(NamedTuple):
    """The first row of each group, in order."""

    states: int
    peaks: int
    floors: int
    constants: int
    rates: int  # of infusions
    curve: int  # of a pending step: four rows for each state
    tops: int  # of each watched expression in a pending step
    top_shares: int  # where those are
    seen_states: int  # what `look` writes
    seen_watched: int
    rows: int


def lay_out(states: int, watched: int, constants: int, drugs: int) -> Layout:
    sizes = [states, watched, states, constants, drugs, 4 * states, watched, watched, states, watched]
    return Layout(*accumulate(sizes, initial=HEAD))
