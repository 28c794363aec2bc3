"""The loop that feeds patients through the lanes of a compiled step. It is the same for every model.

A lane takes the next patient as soon as it is free, and no lane affects another, so a patient's
result is the same to the last bit alone or in any batch.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from oncourse.arrays import Bools, Floats, Ints
from oncourse.compiled import kernel
from oncourse.dosing.solver.lanes import LANES
from oncourse.dosing.solver.layout import BUDGET, END, NOW, SHARE, SPAN, STEP, STOP, TOLERANCE, Layout

FIRST_STEP = 3e-5
MAX_STEPS = 500_000  # from one dose or output to the next
SAME_INSTANT = 1e-10  # days: hour/24 and a multiple of --every may differ by rounding


@intrinsic
def _call(_: Any, function: Any, argument: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(64)
        return builder.call(
            builder.inttoptr(values[0], ir.FunctionType(word, [word]).as_pointer()), values[1:]
        )

    return types.int64(types.int64, types.int64), generate


@kernel
def _look(look: int, block: Floats, lane: int, share: float) -> None:
    block[SHARE, lane] = share
    _call(look, np.int64(block.ctypes.data))  # type: ignore[call-arg]


@kernel
def _finish_step(look: int, at: Layout, block: Floats, lane: int, crossed: Floats, until: int) -> None:
    """Take a pending step, as far as the crossing of `until` if that is in it, and date its crossings."""
    now, span, cut = block[NOW, lane], block[SPAN, lane], 1.0
    for turn in range(len(crossed)):
        j = (max(until, 0) + turn) % len(crossed)
        if crossed[j] < np.inf or not block[at.tops + j, lane] > 0:
            continue
        low, high = 0.0, block[at.top_shares + j, lane]
        share = min(high, 1e-12)
        while high - low > 1e-12:
            _look(look, block, lane, share)
            low, high = (low, share) if block[at.seen_watched + j, lane] > 0 else (share, high)
            share = (low + high) / 2
        if high <= cut:
            crossed[j] = now + span * high
            cut = high if j == until else cut
    _look(look, block, lane, cut)
    for j in range(len(crossed)):
        row = at.tops if block[at.top_shares + j, lane] <= cut else at.seen_watched
        block[at.peaks + j, lane] = np.maximum(block[at.peaks + j, lane], block[row + j, lane])
    for i in range(at.peaks - at.states):
        block[at.states + i, lane] = block[at.seen_states + i, lane]
    block[NOW, lane] = block[END, lane] if cut == 1 else now + span * cut
    block[SPAN, lane] = 0


@kernel
def drive(
    step: int,
    look: int,
    at: Layout,
    until: int,
    tolerance: float,
    floors: Floats,
    targets: Ints,
    durations: Floats,
    held: Bools,
    constants: Floats,
    sizes: Floats,
    carried: Floats,
    crossed: Floats,
    failed: Floats,
    spans: Ints,
    times: Floats,
    doses: Floats,
    begin: float,
    days: Floats,
    out: Floats,
) -> None:
    """Take each patient from day `begin` through `days`, writing the states on those days to `out`.

    Patient p gets rows spans[p, 0] to spans[p, 1] of `times` and `doses`. `carried` holds states, peaks
    and the step size, and is updated. `failed` gets the day on which a solve broke down.
    """
    n, kept, drugs = len(floors), carried.shape[1] - 1, len(targets)
    rows = at.rows
    memory = np.ones(rows * LANES + 8)
    skip = (-np.int64(memory.ctypes.data) % 64) // 8
    block = memory[skip : skip + rows * LANES].reshape(rows, LANES)
    block[TOLERANCE] = tolerance
    for i in range(n):
        block[at.floors + i] = floors[i]
    patient, next_dose, next_day = np.full(LANES, -1), np.zeros(LANES, np.int64), np.zeros(LANES, np.int64)
    waiting = 0
    active = attend = (1 << LANES) - 1

    while True:
        for lane in range(LANES):
            while attend >> lane & 1:
                p = patient[lane]
                if p < 0:
                    if waiting == len(carried):
                        active &= ~(1 << lane)
                        break
                    p, waiting = waiting, waiting + 1
                    patient[lane], next_dose[lane], next_day[lane] = p, spans[p, 0], 0
                    block[NOW, lane] = block[STOP, lane] = begin
                    block[SPAN, lane] = 0
                    block[STEP, lane] = carried[p, kept]
                    for i in range(kept):
                        block[at.states + i, lane] = carried[p, i]
                    for i in range(constants.shape[1]):
                        block[at.constants + i, lane] = constants[p, i]
                paused = block[SPAN, lane] > 0
                if paused:
                    _finish_step(look, at, block, lane, crossed[p], until)
                now = block[NOW, lane]
                if until >= 0 and crossed[p, until] < np.inf:
                    now = np.inf
                elif paused and now < block[STOP, lane]:
                    break
                if now < block[STOP, lane] or failed[p] < np.inf:
                    failed[p] = min(failed[p], block[NOW, lane])
                    out[p, next_day[lane] :] = np.nan
                    carried[p] = np.nan
                    for j in range(crossed.shape[1]):
                        crossed[p, j] = crossed[p, j] if crossed[p, j] < np.inf else np.nan
                    patient[lane] = -1
                    continue

                while next_day[lane] < len(days) and days[next_day[lane]] <= now + SAME_INSTANT:
                    for i in range(n):
                        out[p, next_day[lane], i] = block[at.states + i, lane]
                    next_day[lane] += 1
                if next_day[lane] == len(days):
                    for i in range(kept):
                        carried[p, i] = block[at.states + i, lane]
                    carried[p, kept] = block[STEP, lane]
                    patient[lane] = -1
                    continue

                stop = days[next_day[lane]]
                for row in range(next_dose[lane], spans[p, 1]):
                    if times[row] > now + SAME_INSTANT:
                        stop = min(stop, times[row])
                        break
                    next_dose[lane] = row + 1
                    for d in range(drugs):
                        if doses[row, d] > 0 and times[row] >= begin - SAME_INSTANT:
                            block[STEP, lane] = FIRST_STEP
                            if durations[d] == 0:
                                block[at.states + targets[d], lane] += doses[row, d] * sizes[p, d]
                for d in range(drugs):
                    running, row = 0.0, next_dose[lane] - 1
                    while row >= spans[p, 0] and times[row] + durations[d] > now + SAME_INSTANT:
                        if doses[row, d] > 0:
                            running += doses[row, d] * sizes[p, d] / (1 if held[d] else durations[d])
                            stop = min(stop, times[row] + durations[d])
                        row = -1 if held[d] and running else row - 1
                    if held[d]:  # on/off therapy: the state is the latest dose, for as long as that lasts
                        block[at.states + targets[d], lane], running = running, 0.0
                    block[at.rates + d, lane] = running
                block[STOP, lane], block[BUDGET, lane] = stop, MAX_STEPS
                break
        if not active:
            return
        attend = 0
        while not attend:
            attend = _call(step, np.int64(block.ctypes.data)) & active  # type: ignore[call-arg]
