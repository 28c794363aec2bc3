"""The synthetic designs on which `auto` was tuned. No reported figure comes from them."""

import numpy as np

from oncourse.synthetic.scenarios import SCENARIOS
from oncourse.synthetic.simulator import Phase, Scenario, by_name, dense_sum

TUNING = by_name(
    Scenario(
        "t-sparse",
        "two stages, sparse",
        800,
        12,
        (
            Phase(
                lambda h: 1.8 + 0.3 * h["x0"] - 0.2 * h["x3"],
                lambda h: [0, 0.1 + 0.4 * h["x1"]],
                lambda h: [0, 0.5 * h["x0"]],
            ),
            Phase(
                lambda h: 2 + 0.3 * h["z2"],
                lambda h: [0, -0.1 + 0.4 * h["z2"] - 0.3 * h["x2"]],
                lambda h: [0, 0.5 * h["z2"]],
            ),
        ),
        censored=0.35,
    ),
    Scenario(
        "t-dense",
        "one stage, dense",
        600,
        15,
        (
            Phase(
                lambda h: 2.5 + dense_sum(h, 15, 1, 0.5),
                lambda h: [0, dense_sum(h, 15, 2, 0.5)],
                lambda h: [0, dense_sum(h, 15, 3, 0.7)],
            ),
        ),
        censored=0.3,
        law="logistic",
    ),
    Scenario(
        "t-steps",
        "two stages, thresholds",
        1200,
        8,
        (
            Phase(
                lambda h: 2 + 0.3 * h["x0"],
                lambda h: [0, 0.8 * (h["x1"] > 0.4) - 0.3],
                lambda h: [0, 0.4 * h["x1"]],
            ),
            Phase(
                lambda h: 2 + 0.2 * h["w2"],
                lambda h: [0, 0.8 * ((h["z2"] > -0.3) & (h["x0"] < 0.6)) - 0.35],
                lambda h: [0, 0],
            ),
        ),
        censored=0.4,
        law="extreme",
    ),
    Scenario(
        "t-curved",
        "a reward, curved, three options",
        1000,
        10,
        (
            Phase(
                lambda h: np.sin(h["x0"]) + 0.3 * h["x1"] ** 2,
                lambda h: [0, 0.7 * np.cos(1.5 * h["x2"]), 0.5 * h["x0"] * h["x1"]],
                lambda h: [0, 0.5 * h["x0"], -0.5 * h["x1"]],
            ),
        ),
        censored=None,
        noise=1.0,
    ),
    Scenario(
        "t-delayed",
        "two stages, a delayed effect",
        1000,
        6,
        (
            Phase(lambda h: 1.6 + 0.2 * h["x0"], lambda h: [0, -0.3], lambda h: [0, 0.6 * h["x1"]]),
            Phase(
                lambda h: 2 + 0.4 * h["z2"],
                lambda h: [0, 0.4 * h["w2"]],
                lambda h: [0, 0.4 * h["z2"]],
                marker=lambda h: h["a1"] * (0.8 + 0.9 * h["x2"]),
            ),
        ),
        censored=0.3,
        delayed=True,
    ),
    Scenario(
        "t-wide",
        "one stage, 120 covariates",
        400,
        120,
        (
            Phase(
                lambda h: 2.5 + 0.4 * h["x0"] + 0.3 * h["x7"],
                lambda h: [0, 0.5 * h["x3"] - 0.4 * h["x11"]],
                lambda h: [0, 0.8 * h["x0"]],
            ),
        ),
        censored=0.25,
        law="skewed",
    ),
    Scenario(
        "t-three",
        "a reward, three stages",
        500,
        8,
        (
            Phase(
                lambda h: dense_sum(h, 8, 4, 1),
                lambda h: [-0.3 * h["x1"], 0.3 * h["x1"]],
                lambda h: [0, h["x0"]],
            ),
            Phase(
                lambda h: 0.5 * h["z2"],
                lambda h: [0, 0.6 * h["z2"] + 0.3 * h["x2"] + 0.2],
                lambda h: [0, 0.5 * h["z2"]],
            ),
            Phase(
                lambda h: 0.5 * h["w3"],
                lambda h: [0, 0.5 - 0.7 * np.abs(h["z3"])],
                lambda h: [0, -0.5 * h["w3"]],
            ),
        ),
        censored=None,
        noise=0.7,
        law="t3",
    ),
    Scenario(
        "t-small",
        "one stage, few covariates, all of which matter",
        300,
        3,
        (
            Phase(
                lambda h: 2.5 + dense_sum(h, 3, 5, 0.5),
                lambda h: [0, 0.1 + dense_sum(h, 3, 6, 0.4)],
                lambda h: [0, 0.5 * h["x0"]],
            ),
        ),
        censored=0.2,
    ),
    Scenario(
        "t-exact",
        "a reward, two stages, just as least squares assumes",
        2000,
        4,
        (
            Phase(
                lambda h: dense_sum(h, 4, 7, 1),
                lambda h: [0, 0.2 + dense_sum(h, 4, 8, 0.8)],
                lambda h: [0, 0],
            ),
            Phase(
                lambda h: h["z2"],
                lambda h: [0, 0.5 * h["z2"] - 0.4 * h["w2"] + dense_sum(h, 4, 9, 0.6)],
                lambda h: [0, 0],
            ),
        ),
        censored=None,
        noise=0.7,
    ),
    Scenario(
        "t-even",
        "a reward, three options, many small effects, strong confounding",
        700,
        10,
        (
            Phase(
                lambda h: dense_sum(h, 10, 20, 1),
                lambda h: [0, dense_sum(h, 10, 21, 0.7), dense_sum(h, 10, 22, 0.7)],
                lambda h: [0, dense_sum(h, 10, 20, 1), dense_sum(h, 10, 23, 0.7)],
            ),
        ),
        censored=None,
        noise=1.0,
    ),
    Scenario(
        "t-carried",
        "a reward, the first option acting only on the second stage",
        500,
        10,
        (
            Phase(lambda h: 0.5 * h["x0"], lambda h: [0, -0.2], lambda h: [0, 0.4 * h["x0"]]),
            Phase(
                lambda h: 0.5 * h["z2"] + h["a1"] * (0.3 + dense_sum(h, 4, 24, 0.7)),
                lambda h: [0, 0.6 * h["z2"] + 0.5 * h["a1"] - 0.3],
                lambda h: [0, 0],
            ),
        ),
        censored=None,
        noise=0.7,
        delayed=True,
    ),
    Scenario(
        "t-oblique",
        "one stage, a threshold on a sum of covariates",
        1500,
        8,
        (
            Phase(
                lambda h: 2.5 + 0.3 * h["x0"],
                lambda h: [0, 0.5 * np.sign(h["x1"] + 0.7 * h["x2"] - 0.5 * h["x3"])],
                lambda h: [0, 0.4 * h["x0"]],
            ),
        ),
        censored=0.3,
        noise=0.5,
    ),
    Scenario(
        "t-quiet",
        "two stages, linear effects, little noise",
        2000,
        4,
        (
            Phase(
                lambda h: 2 + 0.5 * h["x0"] - 0.3 * h["x1"],
                lambda h: [0, 0.1 - 0.3 * h["x0"] + 0.2 * h["x2"]],
                lambda h: [0, 0.5 * h["x0"]],
                survives=lambda h: 1.0,
            ),
            Phase(
                lambda h: 1 + 0.5 * h["z2"] + 0.2 * h["x0"],
                lambda h: [0, -0.2 + 0.5 * h["z2"] + 0.2 * h["w2"]],
                lambda h: [0, 0.5 * h["z2"]],
            ),
        ),
        censored=0.15,
        noise=0.3,
    ),
    Scenario(
        "t-uneven",
        "a reward, a linear effect beneath a strongly curved prognosis",
        800,
        6,
        (
            Phase(
                lambda h: np.exp(0.6 * h["x0"] + 0.5 * h["x1"] - 0.4 * h["x2"]),
                lambda h: [0, 0.2 + 0.6 * h["x0"] - 0.5 * h["x3"]],
                lambda h: [0, h["x0"] + 0.5 * h["x1"]],
            ),
        ),
        censored=None,
        noise=0.5,
    ),
)

DESIGNS = TUNING | SCENARIOS
