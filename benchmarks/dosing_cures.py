"""Cures, doses and CPU time of `plan` and the controllers on bcg-il2, with the cures checked by SciPy.

    python benchmarks/dosing_cures.py [--patients 2000] [--checked 200] [--jobs 1] [--save RUN]

SciPy's LSODA solves equations that are written out below, and shares nothing with the model file but
its numbers. It checks the patients whose final tumour is nearest the threshold of cure.
The default controller then treats patients in whom one parameter at a time is 20% off.
"""

import argparse
import itertools
import resource
import time
from types import SimpleNamespace

import numpy as np
from scipy.integrate import odeint

from oncourse import dosing
from oncourse.dosing.inputs import Patients
from oncourse.dosing.schedules import Schedules
from oncourse.dosing.trials.arms import treat
from oncourse.parallel import Workers


def change(y, _, p):
    b, a, a_t, a_b, e_b, e_t, i2, t_i, t_u, f = y.tolist()
    s, c, n = i2 / (i2 + p.gI), p.theta * p.p3 * e_b * t_i, a_b + a_t + e_b + e_t
    killing = (p.lam * a_t + p.alpha * e_t * (p.aTb * f + p.eTb) / (f + p.eTb)) * s * p.gT / (t_u + p.gT)
    return [
        -(p.p1 * a + p.p2 * t_u + p.muB) * b,
        p.gamma - ((p.p1 - p.nu) * b + p.muA + c) * a,
        c * a - (p.lam * t_u * s + p.beta + p.muA1) * a_t,
        p.p1 * a * b - (p.beta + p.muA1) * a_b,
        p.betaB * a_b * i2 / (a_b + p.g) - (p.p3 * t_i + p.muE) * e_b,
        p.betaT * a_t * i2 / (a_t + p.g) - (p.p3 * t_u + p.muE) * e_t,
        p.q1 * n - p.q2 * n * s - p.muI2 * i2,
        p.p2 * b * t_u - p.p4 * e_b * t_i,
        (p.r * (1 - t_u / p.K) - p.p2 * b - killing) * t_u,
        p.abT * t_u - p.mub * f,
    ]


def scipy_tumour(values, hours, doses):
    p = SimpleNamespace(**values)
    y, now = np.array([0, p.gamma / p.muA, 0, 0, 0, 0, 0, 0, p.T_u, p.abT * p.T_u / p.mub]), 0.0
    for day, (bcg, il2) in zip([*hours / 24, 236], [*doses, (0, 0)], strict=True):
        y, now = odeint(change, y, [now, day], (p,), rtol=1e-9, atol=1e-9, mxstep=10**5)[-1], day
        y[[0, 6]] += [bcg * p.b0, il2 * p.i0]
    return y[7] + y[8]


def timed(label, work, count=1):
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{label}: {wall / count:.3g} s, and {cpu / count:.3g} CPU s in this process", flush=True)
    return result


def print_robustness(model, controller, truth, n, rng):
    rows = []
    for name, factor in itertools.product(model.parameters, (0.8, 1.2)):
        columns = truth | {name: factor * truth.get(name, np.full(n, model.typical[name]))}
        arms = (controller, Schedules.standard(model, 1))
        rows.append(
            (*(treat(model, arm, columns, n, 0.2, rng)[0].success.mean() for arm in arms), name, factor)
        )
    print(f"\n| The worst 6 of {len(rows)} changes | Controller | Standard |\n" + "| --- " * 3 + "|")
    for ours, standard, name, factor in sorted(rows)[:6]:
        print(f"| {name} × {factor} | {ours:.1%} | {standard:.1%} |")
    print(
        f"\nThe controller's least lead over the standard: {100 * min(a - b for a, b, *_ in rows):.1f} points"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("patients", 2000), ("checked", 200), ("jobs", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--save", help="Keep the controller in this folder.")
    options = parser.parse_args()
    model, n, workers = dosing.load_model("bcg-il2"), options.patients, Workers(options.jobs)
    table, rng = dosing.virtual_patients(model, n, seed=1), np.random.default_rng(1)
    truth = {name: table[name].to_numpy() for name in model.spec.population}
    measured = {name: truth[name] * np.exp(rng.normal(0, 0.2, n)) for name in ("T_u", "gamma")}

    run = timed("Training", lambda: dosing.train(model, jobs=options.jobs))
    if options.save:
        run.save(options.save)
    paper = timed(
        "Training the paper's network", lambda: dosing.train(model, inputs="personalised", jobs=options.jobs)
    )
    planner = timed("Preparing the planner", lambda: dosing.Planner(model))

    def plans(columns, error):
        doses = timed(
            f"A plan, error {error}",
            lambda: planner.doses(Patients(np.arange(n), columns), error, workers),
            n,
        )
        return Schedules.from_grid(planner.hours, doses)

    arms = [
        ("plan", 0.2, plans(measured, 0.2)),
        ("controller", 0.2, run.controller),
        ("personalised", 0.2, paper.controller),
        ("plan", 0, plans(truth, 0)),
        ("personalised", 0, paper.controller),
    ]
    print("\n| Arm | Error | Cured | BCG | IL-2 | Objective | SciPy agrees |\n" + "| --- " * 7 + "|")
    for name, error, arm in arms:
        outcomes, schedules = treat(model, arm, truth, n, error, rng)
        nearest, agreed = np.argsort(np.abs(outcomes.tumour - 1))[: options.checked], 0
        for p in nearest:
            rows, values = slice(*schedules.spans[p]), {key: column[p] for key, column in truth.items()}
            tumour = scipy_tumour(model.typical | values, schedules.hours[rows], schedules.doses[rows])
            agreed += (tumour < 1) == outcomes.success[p]
        bcg, il2 = outcomes.dose.mean(axis=0)
        print(
            f"| {name} | {error} | {outcomes.success.mean():.2%} | {bcg:.2f} | {il2:.2f} | "
            f"{outcomes.objective.mean():.4f} | {agreed} of {len(nearest)} |",
            flush=True,
        )
    print_robustness(model, run.controller, truth, n, rng)
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")


if __name__ == "__main__":
    main()
