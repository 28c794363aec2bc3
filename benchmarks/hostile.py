"""Hostile designs: synthetic cohorts in which nothing works, kept as hospitals and trials keep records.

    python benchmarks/hostile.py                        200 cohorts of each design
    python benchmarks/hostile.py --designs clusters --replicates 20
    python benchmarks/hostile.py --centre 50            a harmful option in one of eight centres

A cohort counts against oncourse if it is accepted and the verdict is `better`.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit

import oncourse
from oncourse.parallel import Workers

PATIENTS = 800


def study(covariates=("x", "z"), stage=None, data=None, event=None, **outcome):
    event = {"column": "dead", "is": [1], **(event or {})}
    return {
        "data": {"synthetic": True, **(data or {})},
        "stage": [{"decision": "a", "covariates": list(covariates), **(stage or {})}],
        "outcome": {"time": "months", "event": event, "horizon": 36, **outcome},
    }


def cohort(rng, risk=0.0, size=PATIENTS):
    """Two covariates and a follow-up. `risk` is a log hazard, or a function of the table that gives one."""
    table = pd.DataFrame({"x": rng.normal(size=size), "z": rng.normal(size=size)})
    life = rng.exponential(25 / np.exp(0.5 * table["x"] + (risk(table) if callable(risk) else risk)))
    end = rng.uniform(15, 80, size)
    return table.assign(months=np.minimum(life, end), dead=1 * (life <= end))


def coin(rng, log_odds):
    return np.where(rng.random(len(log_odds)) < expit(log_odds), "yes", "no")


def draw(rng, chances):
    """One of A, B, C, ... for each row of unnormalised chances."""
    below = np.cumsum(chances, axis=1)
    return np.array(list("ABCDEFGH"))[(below < rng.random((len(below), 1)) * below[:, -1:]).sum(axis=1)]


def ever_treated(rng):
    table = cohort(rng)
    wait = rng.exponential(rng.uniform(2, 10), len(table))
    treated = (coin(rng, 0.4 - 0.4 * table["x"]) == "yes") & (wait < table["months"])
    return table.assign(a=np.where(treated, "yes", "no"), begun=np.where(treated, wait, np.nan))


def late_dated(rng):
    return ever_treated(rng), study(stage={"landmark": 3})


def late_undated(rng):
    return ever_treated(rng).drop(columns="begun"), study()


def late_declared(rng):
    return ever_treated(rng), study(stage={"started": "begun", "landmark": 6})


def two_causes(rng):
    """The drug turns deaths from the cancer into deaths from other causes, one for one."""
    table = cohort(rng)
    table["a"] = coin(rng, 0.5 * table["x"])
    other = rng.random(len(table)) < np.where(table["a"] == "yes", 0.7, 0.2)
    return table.assign(dead=table["dead"] * (1 + other))


def competing(rng):
    return two_causes(rng), study()


def competing_declared(rng):
    return two_causes(rng), study(event={"competing": [2]})


def hospitals(rng, preference):
    """20 hospitals of unequal size, which explain about a tenth of the outcome."""
    hospital = rng.choice(20, 1000, p=rng.dirichlet(np.full(20, 8)))
    table = cohort(rng, 0.45 * rng.normal(size=20)[hospital], len(hospital))
    return table.assign(hospital=hospital, a=coin(rng, preference[hospital]))


def clusters(rng):
    return hospitals(rng, rng.permutation([-50, 50] * 10)), study()


def clusters_declared(rng):
    return clusters(rng)[0], study(data={"cluster": "hospital"})


def hospital_habits(rng):
    return hospitals(rng, 1.5 * rng.normal(size=20)), study(data={"cluster": "hospital"})


def weighted(rng):
    """A case-cohort sample, in which the treated survivors were the likeliest to be kept."""
    table = cohort(rng, size=2 * PATIENTS)
    table["a"] = coin(rng, 0.5 * table["x"])
    kept = np.where(table["months"] < 20, 0.6, np.where(table["a"] == "yes", 0.7, 0.2))
    return table.assign(w=1 / kept)[rng.random(len(table)) < kept], study(data={"weight": "w"})


def one_site(rng):
    """Only the hospital with the fittest patients has a third option."""
    site = rng.integers(8, size=PATIENTS)
    table = cohort(rng, -0.8 * (site == 0))
    chances = np.column_stack([np.ones((PATIENTS, 2)), 2 * (site == 0)])
    return table.assign(site=[f"s{each}" for each in site], a=draw(rng, chances)), study(("x", "z", "site"))


def one_arm(rng, stated=None):
    """Each first option has its own two second ones."""
    table = cohort(rng).assign(a=rng.choice(["A", "B"], PATIENTS), second=rng.uniform(2, 8, PATIENTS))
    later = np.where(table["a"] == "A", rng.choice(["C", "D"], PATIENTS), rng.choice(["E", "F"], PATIENTS))
    came = table["second"] < table["months"]
    content = study()
    content["stage"].append({"decision": "b", "time": "second", "probabilities": stated})
    return table.assign(second=table["second"].where(came), b=np.where(came, later, None)), content


def one_arm_misstated(rng):
    return one_arm(rng, dict.fromkeys("CDEF", 0.25))


def rare_option(rng):
    """One patient in 25 has the third option, and the fit ones most often."""
    table = cohort(rng)
    chances = np.column_stack([np.ones((PATIENTS, 2)), 0.06 * np.exp(-0.8 * table["x"])])
    return table.assign(a=draw(rng, chances)), study()


def heavy_ties(rng):
    """Times in whole years. Those who were treated are also censored sooner."""
    table = cohort(rng)
    table["a"] = coin(rng, -0.7 * table["x"])
    years = np.ceil(rng.exponential(25 / np.exp(0.5 * table["x"])) / 12)
    end = rng.geometric(np.where(table["a"] == "yes", 0.35, 0.1))
    return table.assign(months=12 * np.minimum(years, end), dead=1 * (years <= end)), study(
        goal="alive_at_horizon"
    )


def informative_blanks(rng):
    """The frail have no marker taken, are seldom treated, and die sooner."""
    frail = rng.random(PATIENTS) < 0.3
    table = cohort(rng, 1.0 * frail)
    return table.assign(a=coin(rng, 0.8 - 2.0 * frail), z=table["z"].where(~frail)), study()


def confounded(rng, frailty):
    table = cohort(rng, frailty)
    return table.assign(a=coin(rng, 0.6 - 1.8 * frailty(table))), study()


def non_linear(rng):
    return confounded(rng, lambda t: 0.8 * (np.abs(t["z"]) > 1) + 0.7 * np.tanh(2 * t["x"] * t["z"]))


def non_linear_edge(rng):
    """The frail lie outside a circle, an edge that no term of the models has."""
    return confounded(rng, lambda t: 1.0 * (t["x"] ** 2 + t["z"] ** 2 > 1.4))


DESIGNS = {
    each.__name__: each
    for each in (
        *(late_dated, late_undated, late_declared, competing, competing_declared),
        *(clusters, clusters_declared, hospital_habits, weighted, one_site, one_arm, one_arm_misstated),
        *(rare_option, heavy_ties, informative_blanks, non_linear, non_linear_edge),
    )
}


def replicate(design, number):
    table, content = DESIGNS[design](np.random.default_rng([list(DESIGNS).index(design), number]))
    try:
        loaded = oncourse.load(content, data=table)
    except oncourse.InputError:
        return "refused", np.nan
    result = oncourse.fit(loaded, bootstrap=0, twin=False).result
    gain = result["value"]["gain"]
    return result["verdict"], float(gain["lower"] <= 0 <= gain["upper"])


def sent_to_harm(_, number):
    """Of one centre's patients, the share recommended the option that only it has, which halves survival."""
    rng = np.random.default_rng([99, number])
    site = rng.integers(8, size=4000)
    given = draw(rng, np.column_stack([np.ones((4000, 2)), rng.uniform(0.7, 2) * (site == 0)]))
    table = cohort(rng, lambda t: np.log(2) * (given == "C") + 0.4 * t["z"] * (given == "B"), 4000)
    table = table.assign(site=[f"s{each}" for each in site], a=given)
    policy = oncourse.learn(oncourse.load(study(("x", "z", "site")), data=table), bootstrap=0)
    return (policy.recommend(table.loc[site == 0, ["x", "z", "site"]])["recommended"] == "C").mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--designs", nargs="+", default=list(DESIGNS), choices=DESIGNS)
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--centre", type=int, metavar="COHORTS")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    workers = Workers(options.jobs)
    if options.centre:
        shares = np.array(workers.map(sent_to_harm, None, range(options.centre)))
        print(f"Sent to the harmful option: mean {shares.mean():.2%}, most {shares.max():.2%}.")
        print(f"Cohorts with 2% or more: {(shares >= 0.02).sum()} of {len(shares)}.")
        return
    print("| Design | Refused | `better` | Interval holds 0 |\n| --- | --- | --- | --- |")
    for design in options.designs:
        verdicts, covered = map(
            np.array, zip(*workers.map(replicate, design, range(options.replicates)), strict=True)
        )
        held = "" if np.isnan(covered).all() else f"{np.nanmean(covered):.1%}"
        print(
            f"| {design} | {np.mean(verdicts == 'refused'):.1%} | {np.mean(verdicts == 'better'):.1%} | {held} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
