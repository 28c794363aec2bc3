"""Fitting `auto`: a stack of models on each scale that suits the stage, and then a mix of the scales."""

import numpy as np
from scipy.special import ndtri

from oncourse.arrays import Arrays, Floats
from oncourse.glm import stack
from oncourse.glm.basis import sigmoid, surface
from oncourse.glm.families import Family, Location, Logit, Restricted
from oncourse.glm.fitting import fit_glm
from oncourse.glm.normal import Dictionary
from oncourse.qlearning.base import Problem
from oncourse.qlearning.learners.scales import Scale, on_goal_scale, parts_of
from oncourse.qlearning.link import QUANTILES, tabulate
from oncourse.survival.kaplan_meier import residual_masses

# Log time is the more precise scale where it holds. The share of the goal guards against its failing,
# as when an option harms early and helps late.
TRUST_IN_SCALES = {Scale.alive: 0.15, Scale.share: 0.15, Scale.time: 1.5}
FEWEST_DEATHS = 20
# A model with a smaller share than this is dropped, and is not refitted.
NEGLIGIBLE = 0.03


def first_fit(problem: Problem, trust: Floats) -> Arrays:
    estimand, design = problem.estimand, problem.design
    parts = [Scale.reward if estimand.reward else Scale.alive if estimand.terminal else Scale.share]
    if problem.lifetimes and problem.lifetimes.died.sum() >= FEWEST_DEATHS:
        parts.append(Scale.time)
    fitted: Arrays = {"mix": np.eye(len(Scale))[parts[:1]]}
    held_out = []
    for part in parts:
        # As a guard, one model is enough.
        models = trust * (trust == trust.max()) if part is not parts[-1] else trust
        arrays, eta = _fit_part(problem, part, models, validate=len(parts) > 1)
        fitted |= {f"{part.name}.{name}": array[None] for name, array in arrays.items()}
        held_out.append(on_goal_scale(part, fitted, eta[None], problem.log_left)[0])
    if len(parts) > 1:
        mean = (np.mean(held_out, axis=0) * design.given).sum(axis=1)
        variance = np.maximum(mean * (1 - mean), 0.02)
        precision = np.mean(variance) / (np.mean((problem.target[0] - mean) ** 2) + 1e-12) / variance
        prior = np.array([TRUST_IN_SCALES[part] for part in parts])
        mix = stack.average(
            np.array(held_out), problem.target[0], precision, design.given, problem.propensity, prior
        )
        fitted["mix"][0, parts] = _pruned(mix)
    return fitted


def refit(problem: Problem, first: Arrays) -> Arrays:
    """Refits keep replicate 0's dictionary and priors, and choose their terms afresh.

    Each takes one model, drawn by its share, and a short chain. Averages would vary too little: their
    spread leaves out the doubt about which model is right, and about what shrinkage has hidden.
    """
    fitted, design = {}, problem.design
    for part in parts_of(first):
        basis, coef, shares, priors, (used, sigma) = (
            first[f"{part.name}.{name}"][0] for name in ("atoms", "coef", "shares", "priors", "noise")
        )
        dictionary = Dictionary(basis, design)
        eta = (surface(basis, coef[None], design.features)[0] * design.given).sum(axis=1)
        replicates = []
        for replicate, seed in enumerate(problem.seeds):
            family = _family(problem, part, replicate, sigma)
            if family.empty:
                replicates.append(coef)
                continue
            family.reconsider(eta)
            score, information = family.working(eta, used)
            equations = dictionary.equations(information, information * (eta - family.start) + score)
            drawn = np.random.default_rng(seed).multinomial(1, shares).astype(float)
            models = stack.fit_models(
                dictionary, equations, stack.Priors(*priors), drawn, stack.REFIT_SWEEPS, seed
            )
            replicates.append(_finish(dictionary, family, np.tensordot(drawn, models, 1))[0])
        fitted[f"{part.name}.coef"] = np.array(replicates)
    return fitted


def _family(problem: Problem, part: Scale, replicate: int, sigma: float = 1.0) -> Family:
    weight = problem.weight[replicate] + (not problem.weight[replicate].any())
    if part is Scale.time and (lifetimes := problem.lifetimes):
        return Location(lifetimes.log_time, weight * lifetimes.timed, lifetimes.died)
    if part is Scale.share:
        return Restricted(problem.target[replicate], weight, problem.log_left, sigma)
    if part is Scale.alive:
        return Logit(problem.target[replicate], weight, share=True)
    return Location(problem.target[replicate], weight)


def _fit_part(problem: Problem, part: Scale, trust: Floats, validate: bool) -> tuple[Arrays, Floats]:
    """One scale's arrays, and its cross-validated linear predictor as (patients, options)."""
    design, seed = problem.design, int(problem.seeds[0])
    sigma = 1.0
    if part is Scale.share:
        rough = fit_glm(design, _family(problem, Scale.alive, 0))
        sigma = Restricted.sigma_for(problem.target[0], sigmoid(rough.eta))
    family = _family(problem, part, 0, sigma)
    glm = (part is Scale.time and problem.lifetimes and problem.lifetimes.fit) or fit_glm(design, family)
    dictionary = Dictionary(glm.offered, design)
    family.reconsider(glm.eta)
    score, information = family.working(glm.eta, glm.used)
    weighted = information * (glm.eta - family.start) + score

    folds = np.random.default_rng(seed).permutation(len(score)) % stack.FOLDS
    equations = [dictionary.equations(information, weighted, folds == fold) for fold in range(stack.FOLDS)]
    whole = sum(equations[1:], equations[0])
    priors = stack.Priors(glm.slab, stack.dense_prior(dictionary, whole, glm.slab) if trust[2] else glm.slab)
    shares, tried = trust / trust.sum(), trust > 0
    held_out: Floats = np.zeros((len(trust), *design.given.shape))
    if validate or tried.sum() > 1:
        held_out = stack.cross_validate(dictionary, equations, folds, priors, shares, seed)
    if tried.sum() > 1:
        response = weighted / np.maximum(information, 1e-300)
        shares[tried] = _pruned(
            stack.average(
                held_out[tried], response, information, design.given, problem.propensity, trust[tried]
            )
        )

    models = stack.fit_models(dictionary, whole, priors, shares, stack.SWEEPS, seed)
    coef, level, distribution = _finish(dictionary, family, np.tensordot(shares, models, 1))
    arrays = {"atoms": glm.offered, "coef": coef, "shares": shares, "noise": np.array([glm.used, sigma])}
    arrays["priors"] = np.array([priors.slab, priors.dense])
    if part is Scale.share:
        distribution = sigma * ndtri((np.arange(QUANTILES) + 0.5) / QUANTILES), np.ones(QUANTILES)
    if part in (Scale.share, Scale.time):
        arrays["link"] = tabulate(*distribution, problem.estimand.terminal)
    return arrays, level + np.tensordot(shares, held_out, 1)


def _finish(
    dictionary: Dictionary, family: Family, coef: Floats
) -> tuple[Floats, float, tuple[Floats, Floats]]:
    """Plain coefficients whose residuals have mean 0, the level that was added for that, and their distribution."""
    level = family.start
    distribution: tuple[Floats, Floats] = np.zeros(1), np.ones(1)
    if isinstance(family, Location):
        residual = family.y - (dictionary.predict(coef) * dictionary.design.given).sum(axis=1)
        values, masses = residual_masses(residual, family.event, family.weight)
        level = float(values @ masses)
        distribution = values - level, masses
    plain = dictionary.plain(coef)
    plain[:, 0] += level
    return plain, level, distribution


def _pruned(shares: Floats) -> Floats:
    kept = shares * (shares >= NEGLIGIBLE)
    return np.asarray(kept / kept.sum())
