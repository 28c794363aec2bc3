"""What the driver does for one lane when something crosses: find the root, flip switches, fire events."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from oncourse.arrays import Floats
from oncourse.compiled import kernel
from oncourse.dosing.solver.lanes import OVERSHOOT
from oncourse.dosing.solver.layout import (
    BUDGET,
    DIP,
    END,
    NOW,
    SHARE,
    SPAN,
    STEP,
    STEPS_A_DAY,
    STOP,
    TOLERANCE,
    Kind,
    Layout,
    Logic,
)

FIRST_STEP = 5e-4  # days, after any jump in the states
# Events never settle if they fire this often at one instant, or if one comes round again within these days.
MAX_FIRINGS, SHORTEST_RETURN = 1000, 1e-6
# Beyond these, a floor is not followed from one whole number to the next.
MAX_COUNT, MAX_TICK = 1e4, 1e15


@intrinsic
def call(_: Any, function: Any, argument: Any) -> Any:
    """Call the compiled function at an address."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(64)
        return builder.call(
            builder.inttoptr(values[0], ir.FunctionType(word, [word]).as_pointer()), values[1:]
        )

    return types.int64(types.int64, types.int64), generate


@kernel
def _look(look: int, block: Floats, lane: int, share: float) -> None:
    block[SHARE, lane] = share
    call(look, np.int64(block.ctypes.data))  # type: ignore[call-arg]


@kernel
def _root(look: int, block: Floats, lane: int, row: int, high: float) -> float:
    """The share of the step just after `row` rises above 0, or infinity if it is not above 0 at `high`.

    This is the Illinois method, with a least move that grows so that rounding cannot stall it.
    """
    _look(look, block, lane, high)
    above = block[row, lane]
    if not above > 0:
        return np.inf
    _look(look, block, lane, 0.0)
    low, below, side = 0.0, block[row, lane], 0
    if below > 0:
        return 0.0
    grain, push = 1e-17 + 4e-16 * block[NOW, lane] / block[SPAN, lane], 0.5
    while high - low > grain + 1e-13 * high:
        share = low + (high - low) * below / (below - above)
        least = push * (grain + 1e-13 * high)
        if low == 0 and -below < 1e-6 * above:  # it starts at a root, and may first move away from it
            share = high / 16
        elif not low + least <= share <= high - least:
            middle = (low + high) / 2
            share = min(low + least, middle) if share < middle else max(high - least, middle)
            push *= 8
        _look(look, block, lane, share)
        if block[row, lane] > 0:
            high, above, below, side = share, block[row, lane], below / 2 if side > 0 else below, 1
        else:
            low, below, above, side = share, block[row, lane], above / 2 if side < 0 else above, -1
    return high


@kernel
def finish_step(look: int, at: Layout, block: Floats, lane: int, crossed: Floats, until: int) -> None:
    """Take a pending step as far as the first switch, or the crossing of `until`, and date its crossings."""
    now, span, cut, watched = block[NOW, lane], block[SPAN, lane], 1.0, len(crossed)
    for j in range(watched, at.top_shares - at.tops):
        if block[at.tops + j, lane] > 0:
            cut = min(cut, _root(look, block, lane, at.seen + j, min(cut, block[at.top_shares + j, lane])))
    if cut < 0.1 and span * cut > 1e-7:  # errors were judged on the whole step, so take a shorter one
        block[STEP, lane], block[SPAN, lane] = 2 * span * cut, 0
        return
    for turn in range(watched):
        j = (max(until, 0) + turn) % watched
        if crossed[j] == np.inf and block[at.tops + j, lane] > 0:
            place = block[at.top_shares + j, lane]
            share = min(place, _root(look, block, lane, at.seen + j, min(cut, place)))
            if share <= cut:
                crossed[j] = now + span * share
                cut = share if j == until else cut
    _look(look, block, lane, cut)
    for j in range(watched):
        row = at.tops if block[at.top_shares + j, lane] <= cut else at.seen
        if block[row + j, lane] > block[at.peaks + j, lane]:
            block[at.peaks + j, lane] = block[row + j, lane]
    for i in range(at.peaks - at.states):
        state, error = block[at.seen_states + i, lane], block[at.floors + i, lane] * block[TOLERANCE, lane]
        decaying = block[at.states + i, lane] >= 0 and block[at.curves + 4 * i, lane] > -error
        block[at.states + i, lane] = 0 if decaying and -DIP * error < state <= -OVERSHOOT else state
    block[NOW, lane] = block[END, lane] if cut == 1 else min(now + span * cut, block[END, lane])
    block[BUDGET, lane] += span * cut * STEPS_A_DAY
    block[SPAN, lane] = 0


@kernel
def _hold(at: Layout, logic: Logic, block: Floats, lane: int, j: int, span: float, smooth: bool) -> None:
    """Give switch j the value that its gap now has, and the range in which that stands."""
    kind, gap, now = logic.kinds[j], block[at.gaps + j, lane], block[NOW, lane]
    chatters = span > 0 and now - block[at.flipped + j, lane] <= 1e-6 * span
    block[at.flipped + j, lane] = np.inf if chatters else now
    if kind == Kind.TICK or kind == Kind.COUNT:
        most = MAX_TICK if kind == Kind.TICK else MAX_COUNT
        if gap >= most:
            held, low, high = np.nan, most, np.inf
        elif gap < -most:
            held, low, high = np.nan, -np.inf, -most
        else:
            held = low = np.floor(gap)
            high = np.nextafter(held + 1, -np.inf)
    elif kind == Kind.EQUAL:
        blur = block[at.blurs + j, lane]
        # A gap that came smoothly from the other side of 0 was 0 on the way.
        passed = (
            smooth and block[at.held + j, lane] == 0 and (gap > 0) == (block[at.lows + j, lane] == -np.inf)
        )
        if abs(gap) <= blur or passed:
            blur = 2 * max(blur, abs(gap))
            held, low, high = 1.0, -blur, blur
        elif gap > 0:
            held, low, high = 0.0, np.nextafter(blur, np.inf), np.inf
        else:
            held, low, high = 0.0, -np.inf, np.nextafter(-blur, -np.inf)
    else:
        edge = np.nextafter(0.0, 1.0) if kind == Kind.ABOVE else 0.0
        if gap >= edge:
            held, low, high = 1.0, edge, np.inf
        else:
            held, low, high = 0.0, -np.inf, np.nextafter(edge, -np.inf)
    block[at.held + j, lane], block[at.lows + j, lane], block[at.highs + j, lane] = held, low, high


@kernel
def settle(
    look: int, at: Layout, logic: Logic, block: Floats, lane: int, span: float, crossed: Floats, queue: Floats
) -> int:
    """Flip switches and fire events until all is still. Returns an event that never is, or else -1.

    `span` is the length of a step that was just cut short, or 0. A row of `queue` is an event that
    waits its turn, and the values that it would have set when it was triggered.
    """
    now, waiting, smooth, event = block[NOW, lane], 0, span > 0, -1
    for _ in range(MAX_FIRINGS):
        _look(look, block, lane, 0.0)
        for j in range(len(logic.kinds)):  # a gap depends only on the switches before it
            meets = abs(block[at.gaps + j, lane]) < block[at.blurs + j, lane] and not block[at.held + j, lane]
            if meets or block[at.seen + len(crossed) + j, lane] > 0:
                _hold(at, logic, block, lane, j, span if event < 0 else 0.0, smooth)
                _look(look, block, lane, 0.0)
                smooth = False
        for j in range(len(crossed)):
            block[at.peaks + j, lane] = np.maximum(block[at.peaks + j, lane], block[at.seen + j, lane])
            if block[at.seen + j, lane] > 0:
                crossed[j] = min(crossed[j], now)

        for e in range(len(logic.persistent)):
            holds = block[at.triggers + e, lane] != 0
            if holds and not block[at.triggered + e, lane]:
                if waiting == len(queue) or (
                    span > 0 and event < 0 and now - block[at.fired + e, lane] < SHORTEST_RETURN
                ):
                    return e
                queue[waiting, 0] = e
                for i in range(logic.edges[e + 1] - logic.edges[e]):
                    queue[waiting, 1 + i] = block[at.changes + logic.edges[e] + i, lane]
                waiting += 1
            block[at.triggered + e, lane] = holds
        turn, first = -1, -np.inf
        for k in range(waiting):
            e = int(queue[k, 0])
            if e >= 0 and not (logic.persistent[e] or block[at.triggered + e, lane]):
                queue[k, 0] = -1
            elif e >= 0 and (turn < 0 or block[at.priorities + e, lane] > first):
                turn, first = k, block[at.priorities + e, lane]
        if turn < 0:
            return -1

        event, queue[turn, 0], smooth = int(queue[turn, 0]), -1, False
        for i, change in enumerate(range(logic.edges[event], logic.edges[event + 1])):
            value = (
                queue[turn, 1 + i] if logic.values_from_trigger[event] else block[at.changes + change, lane]
            )
            block[at.states + logic.targets[change], lane] = value
            if not np.isfinite(value):
                block[STOP, lane], block[BUDGET, lane] = np.inf, 0  # the solve has broken down
                return -1
        block[at.fired + event, lane], block[STEP, lane] = now, FIRST_STEP
    return event
