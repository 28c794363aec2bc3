"""One step of Rodas5P and its error, as arithmetic on lanes.

Rodas5P (Steinebach, BIT Numerical Mathematics 63, 2023) is an L-stable Rosenbrock method of order 5.
Stage i solves (I/(γh) - J) k_i = f(t + c_i h, y + Σ a_ij k_j) + Σ C_ij k_j / h + d_i h ∂f/∂t,
and the last stage is the error estimate.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from oncourse.dosing.solver.elementary import rough_power
from oncourse.dosing.solver.lanes import Value
from oncourse.dosing.solver.slopes import Dual

# fmt: off
GAMMA = 0.21193756319429014
_A6 = (-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256, 0.030198172008377946)
A = ((), (3.0,), (2.849394379747939, 0.45842242204463923),
     (-6.954028509809101, 2.489845061869568, -10.358996098473584),
     (2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641),
     _A6, (*_A6, 1.0), (*_A6, 1.0, 1.0))
C = ((), (-14.155112264123755,), (-17.97296035885952, -2.859693295451294),
     (147.12150275711716, -1.41221402718213, 71.68940251302358),
     (165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306),
     (24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125, -0.6610691825249471),
     (30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783, -19.097331116725623,
      -28.087943162872662),
     (37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047, -40.06618937091002,
      -54.66780262877968, -9.48861652309627))
NODES = (0.0, 0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1.0, 1.0, 1.0)
D = (GAMMA, -0.42387512638858027, -0.3384627126235924, 1.8046452872882734, 2.325825639765069, 0.0, 0.0, 0.0)
# The weights of the stages in the bends of a Curve, which is of order 4.
H = ((25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204, 0.524948541321073,
      1.1241088310450404, 0.4272876194431874, -0.17202221070155493),
     (-9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796, 20.176138334709044,
      15.98066361424651, -6.789040303419874, -6.710236069923372),
     (11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643, -52.072871366152654,
      -59.78993625266729, -0.15582684282751913, 4.883087185713722))
# fmt: on

BLOWN_UP, NEGLIGIBLE = 1e100, 1e-200

Matrix = list[dict[int, Value]]


class Attempt(NamedTuple):
    start: list[Value]
    end: list[Value]
    settled: list[Value]  # the same, but 0 for a state that decayed to nothing or just past it
    stages: list[list[Value]]
    error: Value  # as a multiple of what is allowed

    def bends(self, i: int) -> list[Value]:
        """Of the Curve of state i."""
        return [_combine(self.error.code.number(0), row, [k[i] for k in self.stages]) for row in H]


def attempt(
    y: list[Value],
    t: Value,
    h: Value,
    duals: list[Dual],
    equations: Callable[[list[Value], Value], list[Value]],
    floors: list[Value],
    tolerance: Value,
) -> Attempt:
    """`duals` are the equations at the start, with their slopes by each state and then by time."""
    code, n, per_h = h.code, len(y), 1 / h
    matrix = [{j: -slope for j, slope in dual.slopes.items() if j < n} for dual in duals]
    for i, row in enumerate(matrix):
        row[i] = per_h * (1 / GAMMA) + row.get(i, 0)
    order, lowest = _factor(matrix)

    stages: list[list[Value]] = []
    for a, c, node, d in zip(A, C, NODES, D, strict=True):
        point = [_combine(y[i], a, [k[i] for k in stages]) for i in range(n)]
        right = equations(point, t + h * node) if stages else [dual.value for dual in duals]
        for i in range(n):
            # The sum is ready before the equations are, which keeps it off the longest chain of operations.
            right[i] += _combine(code.number(0), c, [k[i] for k in stages]) * per_h
            if d and n in duals[i].slopes:
                right[i] += duals[i].slopes[n] * (h * d)
        stages.append(_substitute(matrix, order, right))
    new = [point[i] + stages[-1][i] for i in range(n)]

    bounded = code.test("<", sum(map(abs, new), code.number(0)), BLOWN_UP)
    # With a small or negative pivot, an implicit step damps what should grow, or jumps over a pole.
    sound = code.test(">", lowest, per_h * (0.5 / GAMMA))
    error, valid, settled = code.number(0), code.both(code.test(">", h, 0), code.both(bounded, sound)), []
    for i in range(n):
        # All but the product can be worked out while the last stage is still being solved.
        weight = 1 / code.apply("max", abs(y[i]) + floors[i], abs(point[i]))
        error = code.apply("max", abs(stages[-1][i]) * weight, error)
        overshot = code.both(code.test(">", y[i], 0), code.test(">", new[i], -floors[i] * tolerance))
        vanished = code.both(overshot, code.test("<", new[i], NEGLIGIBLE))
        settled.append(code.where(vanished, 0, new[i]))
    return Attempt(y, new, settled, stages, code.where(valid, error * (1 / tolerance), 1e3))


def growth(error: Value) -> Value:
    """The next step as a multiple of one that made this error."""
    code = error.code
    factor = rough_power(error, 0.9)  # close to the textbook error^(-1/5), and far quicker
    return code.apply("max", 0.15, code.apply("min", 8, factor))


def _combine(total: Value, weights: Sequence[Value | float], values: Sequence[Value]) -> Value:
    for weight, value in zip(weights, values, strict=True):
        total = total + value * weight
    return total


def _factor(matrix: Matrix) -> tuple[list[int], Value]:
    """Sparse LU in place, leaving each pivot inverted. Returns the order, of least fill, and the lowest pivot."""
    left, order = list(range(len(matrix))), []
    lowest = matrix[0][0].code.number(math.inf)
    while left:
        fill = {k: sum(j in matrix[k] for j in left) * sum(k in matrix[i] for i in left) for k in left}
        k = min(left, key=fill.__getitem__)
        left.remove(k)
        order.append(k)
        lowest = lowest.code.apply("min", matrix[k][k], lowest)
        matrix[k][k] = 1 / matrix[k][k]
        for row in (matrix[i] for i in left if k in matrix[i]):
            row[k] = row[k] * matrix[k][k]
            for j in filter(matrix[k].__contains__, left):
                row[j] = row[j] - row[k] * matrix[k][j] if j in row else -(row[k] * matrix[k][j])
    return order, lowest


def _substitute(factors: Matrix, order: list[int], right: list[Value]) -> list[Value]:
    x = list(right)
    for position, i in enumerate(order):
        for j in filter(factors[i].__contains__, order[:position]):
            x[i] -= factors[i][j] * x[j]
    for position, i in reversed(list(enumerate(order))):
        x[i] *= factors[i][i]
        for j in filter(factors[i].__contains__, order[:position:-1]):
            x[i] -= factors[i][j] * factors[i][i] * x[j]
    return x
