"""The synthetic designs on which the learners are reported."""

import numpy as np

from oncourse.synthetic.simulator import Phase, Scenario, by_name, dense_sum

SCENARIOS = by_name(
    Scenario(
        "sparse",
        "two stages, sparse linear effects",
        1000,
        20,
        (
            Phase(
                lambda h: 1.9 + 0.25 * h["x0"] + 0.2 * h["x4"],
                lambda h: [0, 0.35 * h["x2"] - 0.1],
                lambda h: [0, 0.4 * h["x0"] - 0.3 * h["x2"]],
            ),
            Phase(
                lambda h: 2.1 + 0.25 * h["z2"] - 0.15 * h["x0"],
                lambda h: [0, 0.15 + 0.3 * h["w2"] + 0.25 * h["x1"]],
                lambda h: [0, 0.4 * h["z2"]],
                marker=lambda h: 0.5 * h["x0"],
            ),
        ),
        censored=0.3,
        law="extreme",
    ),
    Scenario(
        "dense",
        "one stage, dense linear effects, heavy censoring",
        1000,
        25,
        (
            Phase(
                lambda h: 2.6 + dense_sum(h, 25, 11, 0.5),
                lambda h: [0, 0.05 + dense_sum(h, 25, 12, 0.45)],
                lambda h: [0, dense_sum(h, 25, 13, 0.6)],
            ),
        ),
        censored=0.6,
    ),
    Scenario(
        "threshold",
        "two stages, threshold effects",
        800,
        10,
        (
            Phase(
                lambda h: 2 + 0.25 * h["x1"],
                lambda h: [0, 0.4 - 0.8 * (np.abs(h["x0"]) > 0.8)],
                lambda h: [0, 0.4 * h["x1"]],
            ),
            Phase(
                lambda h: 2 + 0.3 * (h["z2"] > 0),
                lambda h: [0, 0.75 * (h["z2"] < -0.5) - 0.25],
                lambda h: [0, 0.3 * h["w2"]],
            ),
        ),
        censored=0.25,
        law="logistic",
        uniform=True,
    ),
    Scenario(
        "smooth",
        "one stage, smooth non-linear effects, 5,000 patients",
        5000,
        10,
        (
            Phase(
                lambda h: 2.5 + 0.3 * np.sin(2 * h["x0"]) + 0.2 * h["x1"] * h["x2"],
                lambda h: [0, 0.45 - 0.2 * (h["x0"] ** 2 + h["x1"] ** 2) + 0.2 * np.sin(2 * h["x3"])],
                lambda h: [0, 0.5 * h["x0"] - 0.3 * h["x3"]],
            ),
        ),
        censored=0.4,
        noise=0.8,
        law="t3",
    ),
    Scenario(
        "delayed",
        "two stages, a first option that harms at first and helps later",
        1000,
        8,
        (
            Phase(lambda h: 1.6 + 0.2 * h["x0"], lambda h: [0, -0.35], lambda h: [0, 0.5 * h["x0"]]),
            Phase(
                lambda h: 2.2 + 0.2 * h["z2"] + h["a1"] * (0.5 + 0.4 * h["x1"]),
                lambda h: [0, 0.4 * h["z2"] - 0.1],
                lambda h: [0, 0.5 * h["z2"]],
                marker=lambda h: 0.3 * h["x0"],
            ),
        ),
        censored=0.35,
        noise=0.5,
        delayed=True,
    ),
    Scenario(
        "response",
        "two stages, the first ending in early response or late death",
        600,
        6,
        (
            Phase(
                lambda h: 2.3 + 0.2 * h["x0"],
                lambda h: [0, 0],
                lambda h: [0, 0.3 * h["x1"]],
                survives=lambda h: 0.3 * h["x0"] + h["a1"] * (0.3 + 1.2 * h["x2"]),
                head_start=1.8,
            ),
            Phase(
                lambda h: 3.1 + 0.25 * h["z2"],
                lambda h: [0, 0.1 - 0.45 * h["w2"]],
                lambda h: [0, 0.3 * h["z2"]],
            ),
        ),
        censored=0.25,
        delayed=True,
    ),
    Scenario(
        "wide",
        "one stage, 200 covariates",
        500,
        200,
        (
            Phase(
                lambda h: 2.5 + 0.35 * h["x0"] - 0.25 * h["x5"] + 0.2 * h["x20"],
                lambda h: [0, 0.1 + 0.45 * h["x1"] - 0.3 * h["x8"] + 0.15 * h["x30"]],
                lambda h: [0, 0.5 * h["x0"] + 0.4 * h["x1"]],
            ),
        ),
        censored=0.3,
        law="extreme",
    ),
    Scenario(
        "four-options",
        "one stage, four options, strong confounding",
        1500,
        12,
        (
            Phase(
                lambda h: 2.5 + 0.4 * h["x0"] + 0.3 * h["x1"],
                lambda h: [0, 0.35 * h["x2"], 0.1 - 0.3 * h["x0"], 0.5 * h["x4"] - 0.25],
                lambda h: [0, 0.9 * h["x0"], -0.9 * h["x1"], 0.6 * (h["x0"] + h["x1"])],
            ),
        ),
        censored=0.2,
        law="skewed",
    ),
    Scenario(
        "four-stages",
        "a reward over four stages",
        500,
        10,
        (
            Phase(
                lambda h: dense_sum(h, 6, 14, 0.8),
                lambda h: [0, 0.6 * h["x0"] + 0.2],
                lambda h: [0, 0.4 * h["x1"]],
            ),
            Phase(lambda h: 0.4 * h["z2"], lambda h: [0, 0.7 * h["z2"]], lambda h: [0, 0.4 * h["z2"]]),
            Phase(
                lambda h: 0.3 * h["w3"],
                lambda h: [0, 0.3 + 0.5 * h["z3"] * h["x2"]],
                lambda h: [0, 0.3 * h["w3"]],
            ),
            Phase(
                lambda h: 0.4 * h["z4"],
                lambda h: [0, 0.5 * h["w4"] - 0.4 * h["x3"]],
                lambda h: [0, -0.4 * h["z4"]],
                marker=lambda h: 0.5 * h["z3"],
            ),
        ),
        censored=None,
        noise=0.5,
    ),
    Scenario(
        "small",
        "one stage, 200 patients, three options, no censoring",
        200,
        6,
        (
            Phase(
                lambda h: 2.5 + 0.3 * h["x0"] + 0.2 * h["x3"],
                lambda h: [0, 0.5 * h["x1"], 0.15 - 0.35 * h["x1"] + 0.3 * h["x2"]],
                lambda h: [0, 0.3 * h["x0"], 0],
            ),
        ),
        censored=0.0,
        noise=0.5,
    ),
    Scenario(
        "null",
        "two stages, no effect, strong confounding",
        500,
        8,
        (
            Phase(
                lambda h: 1.9 + 0.45 * h["x0"] + 0.25 * h["x1"],
                lambda h: [0, 0],
                lambda h: [0, 1.1 * h["x0"] + 0.5 * h["x1"]],
            ),
            Phase(
                lambda h: 2 + 0.45 * h["z2"],
                lambda h: [0, 0],
                lambda h: [0, h["z2"]],
                marker=lambda h: 0.4 * h["x0"],
            ),
        ),
        censored=0.35,
        null=True,
    ),
    Scenario(
        "null-curved",
        "one stage, no effect, non-linear confounding",
        800,
        10,
        (
            Phase(
                lambda h: 2.4 + 0.25 * h["x0"] ** 2 + 0.4 * (h["x1"] > 0),
                lambda h: [0, 0],
                lambda h: [0, 0.5 * h["x0"] ** 2 + (h["x1"] > 0) - 1],
            ),
        ),
        censored=0.45,
        law="extreme",
        uniform=True,
        null=True,
    ),
)
