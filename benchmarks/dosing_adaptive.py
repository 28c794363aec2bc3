"""`plan` against each patient's own best monthly threshold rule, on the adaptive-therapy model.

    python benchmarks/dosing_adaptive.py [--patients 40]

The rules are searched here, by Runge-Kutta on equations that are written out below: treat for the month if
the tumour is above a level, or from when it passes one level until it falls below another. SciPy then times
both the best rule's schedule and the plan.
"""

import argparse
import time

import numpy as np
from scipy.integrate import solve_ivp

from oncourse import dosing

MONTH, MONTHS = 30, 80


def change(y, on, p):
    (s, r), room = y, 1 - y[0] - y[1]
    return 0.027 * np.array(
        [s * (room * (1 - 1.5 * on) - p.turnover), r * (room * (1 - p.cost) - p.turnover)]
    )


def best_rule(p):
    """The months on treatment under the best of 600 single thresholds and 1,770 pairs."""
    single, (low, high) = np.linspace(0, 1.2, 600), 1.2 * np.array(np.triu_indices(60, 1)) / 59
    stop, restart = p.n0 * np.append(single, low), p.n0 * np.append(single, high)
    y = p.n0 * np.array([[1 - p.fR], [p.fR]]) * np.ones(len(stop))
    on, months, days, free = stop < p.n0, [], np.zeros(len(stop)), np.ones(len(stop), bool)
    while free.any() and len(months) < MONTHS:
        on = (y.sum(axis=0) >= restart) | (on & (y.sum(axis=0) > stop))
        months.append(on)
        for _ in range(MONTH):
            a = change(y, on, p)
            b = change(y + a / 2, on, p)
            c = change(y + b / 2, on, p)
            y = y + (a + 2 * b + 2 * c + change(y + c, on, p)) / 6
            free &= y.sum(axis=0) <= 1.2 * p.n0
            days += free
    return np.flatnonzero(np.array(months)[:, days.argmax()])


def progression(p, months):
    def passes(_, y, on):
        return y.sum() - 1.2 * p.n0

    y, passes.terminal = p.n0 * np.array([1 - p.fR, p.fR]), True
    for month in range(MONTHS):
        span, on = (MONTH * month, MONTH * (month + 1)), (month in months,)
        found = solve_ivp(
            lambda _, y, on: change(y, on, p), span, y, args=on, events=passes, rtol=1e-9, atol=1e-13
        )
        if found.status:
            break
        y = found.y[:, -1]
    return found.t[-1]


def compare(count, seed=0):
    """Days to progression as (patient, [continuous, the best rule, the plan]), and the CPU seconds of the plans."""
    patients, began = dosing.virtual_patients("adaptive-therapy", count, seed), time.process_time()
    schedule = dosing.plan("adaptive-therapy", patients, 0).schedule.query("adt > 0")
    seconds, days = time.process_time() - began, []
    for p in patients.itertuples():
        planned = schedule.hour[schedule.patient == p.patient].to_numpy() / 24 / MONTH
        days.append([progression(p, months) for months in (range(MONTHS), best_rule(p), planned)])
    return np.array(days), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=40)
    days, seconds = compare(parser.parse_args().patients)
    ratios = days[:, 2] / days[:, 1]
    print(
        "Median days: continuous {:,.0f}, the best rule {:,.0f}, the plan {:,.0f}".format(
            *np.median(days, axis=0)
        )
    )
    print(
        f"The plan over the rule: least {ratios.min():.1%}, median {np.median(ratios):.1%}, most {ratios.max():.1%}"
    )
    print(
        f"{(days[:, 1] < MONTH * MONTHS).sum()} of {len(days)} progress under the rule. "
        f"Planning took {seconds:.1f} CPU s"
    )


if __name__ == "__main__":
    main()
