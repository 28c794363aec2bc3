"""One step of Rodas5P with error control, written out for one model.

Rodas5P (Steinebach, BIT Numerical Mathematics 63, 2023) is an L-stable Rosenbrock method of order 5.
Stage i solves (I/(γh) - J) k_i = f(t + c_i h, y + Σ a_ij k_j) + Σ C_ij k_j / h + d_i h ∂f/∂t,
and the last stage is the error estimate. Each lane has its own time and step size.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from oncourse.dosing.model.expression import COMPARISONS, Expression
from oncourse.dosing.model.model import Model
from oncourse.dosing.model.system import TIME
from oncourse.dosing.solver.lanes import Code, Value
from oncourse.dosing.solver.layout import BUDGET, END, NOW, SHARE, SPAN, STEP, Layout, lay_out
from oncourse.dosing.solver.slopes import Dual, differentiating
from oncourse.dosing.solver.within import Curve, top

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
# Error control cannot see a pulse that falls between two steps, so time-dependent models take short ones.
LONGEST_TIMED_STEP = 1 / 24

Matrix = list[dict[int, Value]]


class Program(NamedTuple):
    text: str
    look: str
    layout: Layout
    constants: tuple[str, ...]  # the names whose day-0 values fill the rows of constants


def write_step(model: Model) -> Program:
    """Code that tries one step in every lane, and reports the lanes that reached their stop or failed."""
    code, n = Code(), len(model.states)
    used = _names_used(model, [*model.equations, *model.watched])
    constants = tuple(name for name in used if name not in (TIME, *model.states, *model.definitions))
    layout = lay_out(n, len(model.watched), len(constants), len(model.drugs))
    rows = iter(range(layout.states, layout.rows))
    y, peaks, floors, fixed, rates = (
        [code.load(next(rows)) for _ in group]
        for group in (model.states, model.watched, model.states, constants, model.drugs)
    )
    t, stop, proposed, budget, tolerance = (code.load(row) for row in range(SPAN))
    inflow = [code.number(0)] * n
    for drug, rate in zip(model.spec.drugs.values(), rates, strict=True):
        if drug.infusion_hours:
            inflow[model.states.index(drug.adds_to)] += rate

    def evaluate(wanted: list[Expression], inputs: Sequence[Any], apply: Callable[..., Any]) -> list[Any]:
        values = dict(zip((*model.states, TIME, *constants), inputs, strict=True))
        for name in filter(_names_used(model, wanted).__contains__, model.definitions):
            values[name] = model.definitions[name].fold(values, apply)
        return [expression.fold(values, apply) for expression in wanted]

    if TIME in used:
        proposed = code.apply("min", LONGEST_TIMED_STEP, proposed)
    last = code.test(">=", proposed * 1.05, stop - t)
    h = code.where(last, stop - t, proposed)
    per_h = 1 / h
    seeds = [Dual(value, {j: code.number(1)}) for j, value in enumerate([*y, t])]
    seeds += [Dual(value, {}) for value in fixed]
    duals = evaluate(model.equations, seeds, differentiating(code))
    matrix = [{j: -slope for j, slope in dual.slopes.items() if j < n} for dual in duals[:n]]
    for i, row in enumerate(matrix):
        row[i] = per_h * (1 / GAMMA) + row.get(i, 0)
    order = _factor(matrix)

    stages: list[list[Value]] = []
    slopes: list[list[Value]] = []
    switches: list[list[Value]] = []

    def noting_switches(operation: str, *operands: Value) -> Value:
        result = code.apply(operation, *operands)
        if operation in (*COMPARISONS, "floor", "ceil"):
            switches[-1].append(result)
        return result

    for a, c, node, d in zip(A, C, NODES, D, strict=True):
        point = [_combine(y[i], a, [k[i] for k in stages]) for i in range(n)]
        switches.append([])
        right = evaluate(model.equations, [*point, t + h * node if node else t, *fixed], noting_switches)
        slopes.append(list(right))
        for i in range(n):
            right[i] += _combine(inflow[i], [per_h * it for it in c], [k[i] for k in stages])
            if d and n in duals[i].slopes:
                right[i] += duals[i].slopes[n] * (h * d)
        stages.append(_substitute(matrix, order, right))
    new = [point[i] + stages[-1][i] for i in range(n)]

    # The error estimate assumes a smooth equation. Across a switch, the whole jump in slope is error.
    switched = code.number(0)
    for before, after in zip(switches[0], switches[-1], strict=True):
        switched = code.where(code.test("!=", before, after), h, switched)

    error, valid = code.number(0), code.test(">", h, 0)
    for i in range(n):
        allowed = (code.apply("max", abs(y[i]), abs(new[i])) + floors[i]) * tolerance
        jump = abs(slopes[-1][i] - slopes[0][i]) * switched if switches[0] else 0
        error = code.apply("max", (abs(stages[-1][i]) + jump) / allowed, error)
        valid = code.both(valid, code.test("<", abs(new[i]), BLOWN_UP))
        # With a small or negative pivot, an implicit step damps what should grow, or jumps over a pole.
        valid = code.both(valid, code.test("<", abs(matrix[i][i] * per_h - GAMMA), GAMMA * 1.000001))
        overshot = code.both(code.test(">", y[i], 0), code.test(">", new[i], -floors[i] * tolerance))
        vanished = code.both(overshot, code.test("<", new[i], NEGLIGIBLE))
        new[i] = code.where(vanished, 0, new[i])
    error = code.where(valid, error, 1e3)
    accepted = code.test("<=", error, 1)

    later = code.where(last, stop, t + h)

    def curve(i: int) -> Curve:
        return Curve(y[i], new[i], [_combine(code.number(0), row, [k[i] for k in stages]) for row in H])

    def watch(expression: Expression) -> tuple[Value, Value]:
        needed = _names_used(model, [expression])
        curves = [curve(i) if name in needed else None for i, name in enumerate(model.states)]

        def quantity(share: Value | float) -> Value:
            inputs = [*(it and it.at(share) for it in curves), t + h * share, *fixed]
            return evaluate([expression], inputs, code.apply)[0]  # type: ignore[no-any-return]

        return top(quantity) if needed else (expression.fold({}, code.apply), code.number(0))

    tops = [watch(expression) for expression in model.watched]
    crossing = "zeroinitializer"
    for before, (after, _) in zip(peaks, tops, strict=True):
        crossing = code.either(crossing, code.both(code.test("<=", before, 0), code.test(">", after, 0)))
    pending = code.both(accepted, crossing)
    taken = code.unless(accepted, crossing)
    for i in range(n):
        code.store(layout.states + i, code.where(taken, new[i], y[i]))
    for i, (before, (after, _)) in enumerate(zip(peaks, tops, strict=True)):
        highest = code.where(code.test("!=", before, before), before, code.apply("max", before, after))
        code.store(layout.peaks + i, code.where(taken, highest, before))

    # error^(-3/16) is close to the textbook error^(-1/5), and needs only square roots.
    fourth = code.apply("sqrt", code.apply("sqrt", error + 1e-12))
    factor = code.apply("sqrt", code.apply("sqrt", fourth)) * 0.85 / fourth
    following = h * code.apply("max", 0.15, code.apply("min", 8, factor))
    arrived = code.both(accepted, last)
    following = code.where(arrived, code.apply("max", following, proposed), following)
    code.store(NOW, code.where(taken, later, t))
    code.store(SPAN, code.where(pending, h, 0))
    code.store(STEP, following)
    code.store(BUDGET, budget - 1)
    stuck = code.either(code.test("<=", budget, 1), code.test("<", following, t * 1e-15 + 1e-30))
    attend = code.either(code.either(arrived, stuck), pending)
    code.finish_unless(pending, attend)
    code.store(END, later)
    for i in range(n):
        for j, value in enumerate([new[i], *curve(i).bends]):
            code.store(layout.curve + 4 * i + j, value)
    for i, (value, share) in enumerate(tops):
        code.store(layout.tops + i, value)
        code.store(layout.top_shares + i, share)

    look = Code()
    share, seen = look.load(SHARE), []
    for i in range(n):
        end, *bends = (look.load(layout.curve + 4 * i + j) for j in range(4))
        start = look.load(layout.states + i)
        seen.append(look.where(look.test("==", share, 0), start, Curve(start, end, bends).at(share)))
    fixed = [look.load(row) for row in range(layout.constants, layout.rates)]
    seen += evaluate(model.watched, [*seen, look.load(NOW) + look.load(SPAN) * share, *fixed], look.apply)
    for i, value in enumerate(seen, layout.seen_states):
        look.store(i, value)
    return Program(code.finish(attend), look.finish("zeroinitializer"), layout, constants)


def _names_used(model: Model, expressions: list[Expression]) -> dict[str, None]:
    used = dict.fromkeys(name for expression in expressions for name in expression.names)
    for name in reversed(model.definitions):
        if name in used:
            used |= dict.fromkeys(model.definitions[name].names)
    return used


def _combine(total: Value, weights: Sequence[Value | float], values: Sequence[Value]) -> Value:
    for weight, value in zip(weights, values, strict=True):
        total = total + value * weight
    return total


def _factor(matrix: Matrix) -> list[int]:
    """Sparse LU in place, leaving each pivot inverted. Returns the order, chosen for the least fill."""
    left, order = list(range(len(matrix))), []
    while left:
        fill = {k: sum(j in matrix[k] for j in left) * sum(k in matrix[i] for i in left) for k in left}
        k = min(left, key=fill.__getitem__)
        left.remove(k)
        order.append(k)
        matrix[k][k] = 1 / matrix[k][k]
        for row in (matrix[i] for i in left if k in matrix[i]):
            row[k] = row[k] * matrix[k][k]
            for j in filter(matrix[k].__contains__, left):
                row[j] = row[j] - row[k] * matrix[k][j] if j in row else -(row[k] * matrix[k][j])
    return order


def _substitute(factors: Matrix, order: list[int], right: list[Value]) -> list[Value]:
    x = list(right)
    for position, i in enumerate(order):
        for j in filter(factors[i].__contains__, order[:position]):
            x[i] -= factors[i][j] * x[j]
    for position, i in reversed(list(enumerate(order))):
        for j in filter(factors[i].__contains__, order[:position:-1]):
            x[i] -= factors[i][j] * x[j]
        x[i] *= factors[i][i]
    return x
