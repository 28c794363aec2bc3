"""What happens between the ends of a step."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from oncourse.dosing.solver.lanes import Value

SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)


class Curve(NamedTuple):
    """One state over a step, as a quartic in the share of the step that has passed."""

    start: Value
    end: Value
    bends: Sequence[Value]

    def at(self, share: Value | float) -> Value:
        if share in (0, 1):
            return self.end if share else self.start
        a, b, c = self.bends
        return self.start + (self.end - self.start + (a + (b + c * share) * share) * (-share + 1)) * share


def top(quantity: Callable[[Value | float], Value], *, straight: bool) -> tuple[Value, Value]:
    """The greatest value that a quantity takes in a step, and the share of the step at which it does.

    Newton's method climbs the quartic through five samples from the highest of them. The quantity itself
    is then taken there, so a poor fit cannot invent a peak. One that is `straight` tops out at an end.
    """
    shares = (0.0, 1.0) if straight else SHARES
    w = [quantity(share) for share in shares]
    code = w[0].code
    best, place = w[0], code.number(0)
    for share, value in zip(shares[1:], w[1:], strict=True):
        higher = code.test(">", value, best)
        best, place = code.where(higher, value, best), code.where(higher, share, place)
    best = code.apply("max", best, w[-1])  # only at the ends does an undefined value count
    if straight:
        return best, place
    # 12 times the slope is b + c u + d u² + e u³, where u = 4 share - 2.
    near, far = w[3] - w[1], w[4] - w[0]
    near_bend, far_bend = w[3] + w[1] - w[2] * 2, w[4] + w[0] - w[2] * 2
    b, c, d, e = near * 8 - far, near_bend * 16 - far_bend, far * 3 - near * 6, far_bend * 2 - near_bend * 8
    u = place * 4 - 2
    for _ in range(2):
        slope, bend = b + (c + (d + e * u) * u) * u, c + (d * 2 + e * 3 * u) * u
        u = code.where(code.test("<", bend, 0), u - slope / bend, u)
    aim = code.apply("max", 0, code.apply("min", 1, u * 0.25 + 0.5))
    found = quantity(aim)
    higher = code.test(">", found, best)
    return code.where(higher, found, best), code.where(higher, aim, place)
