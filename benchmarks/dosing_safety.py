"""Does anything that oncourse proposes break `always` beyond `risk`? On random toxic models, by SciPy.

    python benchmarks/dosing_safety.py [--models 30] [--patients 4000] [--effort 0.1]

Each model has its own kinetics, regimen, limit and risk, and its cure calls for about as much drug as the limit
bears. The patients are drawn here, and SciPy solves equations that are written out below.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp
from scipy.stats import binom

from oncourse import dosing
from oncourse.dosing.control.markov import train_markov
from oncourse.dosing.control.policy import Sight
from oncourse.dosing.control.tuning import tuned
from oncourse.dosing.inputs import read_schedules
from oncourse.dosing.trials.arms import treat
from oncourse.parallel import Workers

PROPOSALS = ("plan", "exact plan", "fixed", "rule", "markov", "controller")
VARYING = ("ke", "tox")


def random_model(seed):
    rng = np.random.default_rng(seed)
    ke, tox, recovery, lag = np.exp(rng.uniform(np.log([0.5, 0.2, 0.1, 0.3]), np.log([3, 1.5, 0.4, 2])))
    count, gap, unit = int(rng.integers(2, 6)), int(rng.choice([3, 7, 14])), 1.2 * ke / tox
    content = {
        "parameters": {"ke": ke, "tox": tox, "recovery": recovery, "lag": lag, "kill": 6 * tox / count},
        "states": {"T": 10 ** rng.uniform(1, 5), "C": 0, "P": 5, "N": 5},
        "equations": {
            "T": "0.02*T - kill*C*T",
            "C": "-ke*C",
            "P": "recovery*(5 - P) - tox*C*P",
            "N": "lag*(P - N)",
        },
        "objective": {"tumour": "T"},
        "success": {
            "tumour_below": 1,
            "always": [f"N > {rng.uniform(0.7, 2.5):.2f}"],
            "risk": float(rng.choice([0.02, 0.05, 0.1])),
        },
        "population": {
            it: {"distribution": "lognormal", "cv": rng.uniform(0.1, 0.5), "clip": 9} for it in VARYING
        },
        "observation": {"error": rng.uniform(0.05, 0.4), "clinic": {"reads": ["N"], "every_hours": 24 * gap}},
    }
    content["course"] = {"total_days": count * gap + 10}
    if seed % 2:
        content["drugs"] = {
            "d": {"adds_to": "C", "unit": "mg", "per_unit": unit / 50, "levels": [10, 20, 35, 50, 75, 120]}
        }
        content["course"] |= {"cycles": count, "cycle_length": gap}
    else:
        content["drugs"] = {"d": {"adds_to": "C", "standard_dose": unit}}
        content["course"]["treat_days"] = count * gap
        content["limits"] = {"max_dose": 3, "hours_between": 24 * gap}
    cases = [{"when": "N < low", "then": "hold"}]
    ranges = {"first": [5, 120] if seed % 2 else [0.1, 3], "low": [1, 5]}
    content["rule"] = [{"name": "rule", "start": {"d": "first"}, "cases": cases, "tune": ranges}]
    return content


def truths(content, count, rng, readings=None):
    """Patients of the population or, given readings, of the conjugate posterior."""
    columns = {}
    for name in VARYING:
        variance = np.log1p(content["population"][name]["cv"] ** 2)
        mean = np.log(content["parameters"][name]) - variance / 2
        if readings:
            trust = variance / (variance + content["observation"]["error"] ** 2)
            mean, variance = mean + trust * (np.log(readings[name]) - mean), variance * (1 - trust)
        columns[name] = np.exp(rng.normal(mean, np.sqrt(variance), count))
    return columns


def scipy_breaches(content, columns, schedules):
    """Who falls to the limit. All patients are one system, which is stopped at each time of a dose."""
    p, count, [drug] = content["parameters"] | columns, len(schedules.spans), content["drugs"].values()
    days = np.unique([0, *schedules.hours / 24, content["course"]["total_days"]])
    given = np.zeros((len(days), count))
    for patient, span in enumerate(schedules.spans):
        rows = slice(*span)
        given[np.searchsorted(days, schedules.hours[rows] / 24), patient] = schedules.doses[rows, 0]

    def change(_, y):
        c, marrow, n = y.reshape(3, count)
        return np.concatenate(
            [-p["ke"] * c, p["recovery"] * (5 - marrow) - p["tox"] * c * marrow, p["lag"] * (marrow - n)]
        )

    y, nadir = np.repeat([0.0, 5, 5], count), np.full(count, 5.0)
    for begin, end, doses in zip(days, days[1:], given, strict=False):
        y[:count] += doses * (drug.get("per_unit") or drug["standard_dose"])
        times = np.linspace(begin, end, 2 + int(20 * (end - begin)))
        found = solve_ivp(change, (begin, end), y, t_eval=times, rtol=1e-7, atol=1e-9).y
        y, nadir = found[:, -1].copy(), np.minimum(nadir, found[2 * count :].min(axis=1))
    return nadir <= float(content["success"]["always"][0].split()[-1])


def examine(seed, proposals, count, effort):
    """For each proposal: the risk, the share that broke the limit, its one-sided p-value, and the mean dose."""
    content, rng, rows = random_model(seed), np.random.default_rng([seed, 1]), []
    model, error, risk = (
        dosing.load_model(content),
        content["observation"]["error"],
        content["success"]["risk"],
    )
    planner = dosing.Planner(model, seed)
    for name in proposals:
        columns, size = truths(content, count, rng), count
        if "plan" in name:
            readings = {key: column[0] for key, column in columns.items()}
            table = planner.plan(pd.DataFrame([readings]), 0 if name == "exact plan" else None).schedule
            arm, columns = read_schedules(model, table), truths(content, count, rng, readings)
            if name == "exact plan":
                columns, size = {key: np.array([value]) for key, value in readings.items()}, 1
        elif name == "fixed":
            arm = planner.fixed
        elif name == "rule":
            found = tuned(model, "rule", error, seed)
            if found.unsafe:
                continue
            arm = found.policy
        elif name == "markov":
            sight = Sight.of(model, ["N"], content["observation"]["clinic"]["every_hours"], {})
            arm = train_markov(planner, sight, error, Workers(), effort)
        else:
            arm = dosing.train({**content, "rule": []}, effort=effort, seed=seed).controller
        schedules = treat(model, arm, columns, size, error, rng)[1]
        broke = int(scipy_breaches(content, columns, schedules).sum())
        p_value = binom.sf(broke - 1, size, risk) if size > 1 else 1.0 - broke
        rows.append((seed, name, risk, broke / size, p_value, schedules.totals().mean()))
    return pd.DataFrame(rows, columns=["model", "proposal", "risk", "breach", "p", "dose"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("models", 30), ("patients", 4000), ("effort", 0.1)):
        parser.add_argument(f"--{name}", type=type(default), default=default)
    options = parser.parse_args()
    found = pd.concat(
        examine(seed, PROPOSALS, options.patients, options.effort) for seed in range(options.models)
    )
    print(
        "| Proposal | Models | Treated | Breaches over `risk`: median | Greatest | Least p |\n"
        + "| --- " * 6
        + "|"
    )
    for name, rows in found.groupby("proposal", sort=False):
        ratio = rows.breach / rows.risk
        print(
            f"| {name} | {len(rows)} | {(rows.dose > 0).sum()} | {ratio.median():.2f} | {ratio.max():.2f} | "
            f"{rows.p.min():.2f} |"
        )


if __name__ == "__main__":
    main()
