"""CPU time of a dql member and of the paper's SVCs, each beside a plain scikit-learn loop.

Run with one thread: OMP_NUM_THREADS=1 python benchmarks/dyad_speed.py
"""

import resource
import time
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVC

import oncourse
from oncourse.cohort.features import Encoder
from oncourse.reproduce import svc
from oncourse.reproduce.paper_twin import targets_of
from oncourse.synthetic.oropharynx import oropharynx
from oncourse.twin import Twin, forecast
from oncourse.twin.variable import States

SVC_REFITS = 100
SVC_TARGETS = ("alive_at_horizon", "dysphagia", "feeding_tube", "aspiration")


def timed(work, *arguments):
    cpu, wall = time.process_time(), time.perf_counter()
    result = work(*arguments)
    return result, time.process_time() - cpu, time.perf_counter() - wall


def plain_member(cohort, rng):
    """The paper's three networks on one bootstrap sample: widths 200 and 80, 200 full-batch epochs."""
    rows = rng.integers(len(cohort), size=len(cohort))
    target = ((cohort.time > 48) + cohort.reward)[rows]
    for k in 2, 1, 0:
        h = Encoder.fit(cohort.schema, cohort.values, cohort.schema.stages[k].history, "range")
        h = h.transform(cohort.values[rows]).astype(np.float32)
        network = MLPRegressor(
            hidden_layer_sizes=(200, 80), batch_size=len(rows), max_iter=200, n_iter_no_change=200, alpha=0
        )
        network.fit(
            np.hstack([h, h * (2 * cohort.action[rows, k, None] - 1).astype(h.dtype)]), target.astype(h.dtype)
        )
        target = np.maximum(*(network.predict(np.hstack([h, h * a])) for a in (-1, 1)))


def plain_svcs(features, targets, rng):
    accuracies = []
    for labels in targets:
        grid = {"C": svc.COSTS, "gamma": svc.GAMMAS}
        scorer = make_scorer(f1_score, zero_division=0)
        best = (
            GridSearchCV(SVC(class_weight="balanced"), grid, scoring=scorer, cv=5)
            .fit(features, labels)
            .best_params_
        )
        for _ in range(SVC_REFITS):
            rows = np.concatenate(
                [rng.choice(s, len(s)) for s in (np.flatnonzero(labels == c) for c in (0, 1))]
            )
            out = np.setdiff1d(np.arange(len(labels)), rows)
            model = SVC(class_weight="balanced", **best).fit(features[rows], labels[rows])
            accuracies.append(model.score(features[out], labels[out]))
    return np.mean(accuracies)


def our_svcs(features, targets, rng):
    kernels, rows = svc.Kernels(features, features), np.arange(len(features))
    return np.mean(
        [svc.out_of_bag(kernels, rows, y, *svc.tune(kernels, rows, y, rng), SVC_REFITS, rng) for y in targets]
    )


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    table, study, _ = oropharynx(402, censored=False)
    cohort, rng = oncourse.load(study, table), np.random.default_rng(0)
    _, cpu, _ = timed(oncourse.learn, cohort, "dql", 0)
    print(f"first call, which imports JAX and compiles or reads its cache: {cpu:.1f} s CPU")
    policy, cpu, wall = timed(oncourse.learn, cohort, "dql", 1000)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print("features at each stage:", [len(model.encoder.centre) for model in policy.models])
    print(f"1,000 dql members: {cpu:.1f} s CPU, {wall:.1f} s wall, peak {peak:.0f} MB")
    plain = np.median([timed(plain_member, cohort, rng)[1] for _ in range(3)])
    print(f"a plain member: {plain:.2f} s CPU, which is {plain / cpu * 1001:.0f} times a dql member")
    print(
        f"one patient, 1,000 members: {1e3 * min(timed(policy.q, cohort.values[:1], 2)[1] for _ in range(5)):.1f} ms"
    )

    twin, cpu, _ = timed(Twin.fit, cohort)
    what_if = min(timed(forecast, twin, cohort.values[:1], 0, {}, policy.choose, True)[1] for _ in range(5))
    print(f"the default twin: fitted in {cpu:.2f} s CPU, one patient's what-if in {1e3 * what_if:.0f} ms")

    last = cohort.schema.stages[-1]
    features = Encoder.fit(cohort.schema, cohort.values, [*last.history, last.decision], "range").transform(
        cohort.values
    )
    targets = [
        States.of(c, cells).index(cells) for c, _, _, cells in targets_of(cohort, 2) if c.name in SVC_TARGETS
    ]
    theirs, plain, _ = timed(plain_svcs, features, targets, rng)
    ours, cpu, _ = timed(our_svcs, features, targets, rng)
    print(
        f"tuning {len(targets)} SVCs, then {SVC_REFITS} bootstrap refits each: {cpu:.1f} s CPU (accuracy {ours:.3f}), "
        f"GridSearchCV loop {plain:.1f} s (accuracy {theirs:.3f}), {plain / cpu:.1f} times faster"
    )


if __name__ == "__main__":
    main()
