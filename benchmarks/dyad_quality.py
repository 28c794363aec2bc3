"""How good dql's policies and the twin's predictions are, against known truth and on RADCURE.

python benchmarks/dyad_quality.py policies | null | coverage | brier [STUDY]
"""

import itertools
import sys

import numpy as np

import oncourse
from oncourse.evaluate.twin import evaluate_twin
from oncourse.evaluate.twin_accuracy import accuracy
from oncourse.parallel import Workers
from oncourse.qlearning.learners.dql import Dql
from oncourse.reproduce.paper_dql import PaperDql
from oncourse.synthetic.oropharynx import as_values, oropharynx
from oncourse.twin import Twin, forecast
from oncourse.twin.courses import Plan
from oncourse.twin.settings import Settings

SEEDS = range(20)
TAILORING = [["age", "t_category", "n_category"], ["complete_primary"], ["complete_nodal_2"]]
"""Given only these few covariates, least squares is hard to beat."""


class Plain(PaperDql):
    """The paper's networks. They are slow, so fewer vote."""

    votes = 5


class Few(Dql):
    """The default networks, with as few votes."""

    votes = 5


def cohorts(covariates=None, **settings):
    for seed in SEEDS:
        table, study, truth = oropharynx(seed=seed, **settings)
        if covariates:
            study["stage"] = [
                stage | {"covariates": kept} for stage, kept in zip(study["stage"], covariates, strict=True)
            ]
            study["columns"] = {name: study["columns"][name] for name in ("t_category", "n_category")}
        yield oncourse.load(study, table), truth


def summary(points):
    return f"{100 * np.mean(points):+.1f} (SE {100 * np.std(points, ddof=1) / len(points) ** 0.5:.1f})"


def policies():
    """The true gain over usual care, in points of survival less half of dysphagia."""
    learners = {"dql, 15 votes": "dql", "linear": "linear"}
    slow = {"dql, 5 votes": Few(), "paper's networks, 5 votes": Plain()}
    for covariates, effect in itertools.product((TAILORING, None), ("linear", "nonlinear")):
        drawn = list(cohorts(covariates, effect=effect))
        truth = drawn[0][1]
        usual = truth.value(None, 3000).value
        best = truth.value(truth.best, 3000).value - usual
        print(f"{effect}, {'5' if covariates else 'all'} covariates: best possible {100 * best:+.1f}")
        for name, learner in (learners if covariates else learners | slow).items():
            gains = [
                truth.value(oncourse.learn(cohort, learner, 0), 3000).value - usual for cohort, _ in drawn
            ]
            print(f"  {name}: {summary(gains)}", flush=True)


def null():
    """The gain that the twin finds where no treatment has any effect."""
    halves, shared, alarms = [], [], 0
    for cohort, _ in cohorts(effect="none"):
        policy, twin = oncourse.learn(cohort, "dql", 0), Twin.fit(cohort, settings=Settings(refits=2))
        gain = evaluate_twin(cohort, twin, policy, trade_off=False)["outcomes"][-1]["gain"]
        halves.append(gain["estimate"])
        alarms += gain["lower"] > 0
        plans = [Plan(np.full(cohort.action.shape, -1), choose) for choose in (policy.choose, None)]
        shared.append(
            np.subtract(
                *(twin.courses(cohort.values, 0, p, 4, seed=0).expected["value"].mean() for p in plans)
            )
        )
    print(
        f"as reported, from halves: {summary(halves)}; the interval lies above 0 in {alarms} of {len(halves)}"
    )
    print(f"with the policy and the twin on the same patients: {summary(shared)}")


def coverage():
    """How often a patient's 95% interval for survival holds the truth at the last decision."""
    for size, effect in itertools.product((536, 4000), ("none", "linear", "nonlinear")):
        held, widths = [], []
        for cohort, truth in cohorts(effect=effect, size=size):
            twin, schema = Twin.fit(cohort), cohort.schema
            record = truth.disease.course(200, np.random.default_rng(1), None)
            values = as_values(schema, record)
            textures = np.random.default_rng(2).standard_normal(50)
            for option in 0, 1:
                given = record | {"neck_dissection": np.full(200, float(option))}
                alive = 1 - np.mean(
                    [truth.disease.risks(given | {"texture": t})[0] for t in textures], axis=0
                )
                fixed = {"neck_dissection": ("no", "yes")[option]}
                _, lower, upper = forecast(twin, values, 2, fixed).outcomes["alive_at_horizon"].T
                held.append(np.mean((lower <= alive) & (alive <= upper)))
                widths.append(np.mean(upper - lower))
        print(
            f"{size} patients, {effect}: {np.mean(held):.1%}, {100 * np.mean(widths):.0f} points wide",
            flush=True,
        )


def brier(study=None):
    """Out-of-bag Brier scores: of a study under both twins, or else the worst column of the synthetic cohort."""
    if study:
        cohort = oncourse.load(study)
        for paper in False, True:
            twin = Twin.fit(cohort, settings=Settings(paper=paper, refits=20))
            row = accuracy(cohort, twin, 0, Workers())["one_step"][0]
            print(
                "paper's" if paper else "default",
                {
                    key: round(float(row[key]), 3)
                    for key in ("brier", "baseline_brier", "accuracy", "baseline_accuracy", "auc")
                },
            )
        return
    for effect, size in ("none", 150), ("none", 536), ("linear", 536):
        excess = []
        for cohort, _ in list(cohorts(effect=effect, size=size))[:5]:
            scores = accuracy(cohort, Twin.fit(cohort, settings=Settings(refits=6)), 0, Workers())
            excess += [
                row["brier"] - row["baseline_brier"] for row in scores["one_step"] + scores["start_to_finish"]
            ]
        print(
            f"{effect}, {size} patients: beyond a constant's, worst {max(excess):+.4f}, mean {np.mean(excess):+.4f}"
        )


if __name__ == "__main__":
    {"policies": policies, "null": null, "coverage": coverage, "brier": brier}[sys.argv[1]](*sys.argv[2:])
