"""Fitting `auto`: a stack of models on each scale that suits the stage, and then a mix of the scales."""

import numpy as np
from scipy.special import ndtri

from oncourse.arrays import Arrays, Floats
from oncourse.glm import stack
from oncourse.glm.atoms import surface
from oncourse.glm.normal import Dictionary
from oncourse.glm.pilot import fit_pilot
from oncourse.glm.scales import Location, Logit, Restricted, Scale, sigmoid
from oncourse.qlearning.auto import Part, on_goal_scale, parts_of
from oncourse.qlearning.base import Problem
from oncourse.qlearning.link import QUANTILES, log_left, tabulate
from oncourse.survival.kaplan_meier import residual_masses

# Log time is the more precise scale where it holds. The share of the goal guards against its failing,
# as when an option harms early and helps late.
TRUST_IN_SCALES = {Part.alive: 0.15, Part.share: 0.15, Part.time: 1.5}
FEWEST_DEATHS = 20
# A model with a smaller share than this is dropped, and is not refitted.
NEGLIGIBLE = 0.03


def first_fit(problem: Problem, trust: Floats) -> Arrays:
    segment, design = problem.known.segment, problem.design
    parts = [Part.reward if segment.goal.rewarded else Part.alive if segment.goal.alive else Part.share]
    if not segment.goal.rewarded and not segment.progressed.any() and segment.died.sum() >= FEWEST_DEATHS:
        parts.append(Part.time)
    fitted: Arrays = {"mix": np.eye(len(Part))[parts[:1]]}
    held_out = []
    for part in parts:
        # As a guard, one model is enough.
        models = trust * (trust == trust.max()) if part is not parts[-1] else trust
        arrays, eta = _fit_part(problem, part, models, validate=len(parts) > 1)
        fitted |= {f"{part.name}.{name}": array[None] for name, array in arrays.items()}
        held_out.append(on_goal_scale(part, fitted, eta[None], log_left(segment.left))[0])
    if len(parts) > 1:
        mean = (np.mean(held_out, axis=0) * design.given).sum(axis=1)
        variance = np.maximum(mean * (1 - mean), 0.02)
        precision = np.mean(variance) / (np.mean((problem.target[0] - mean) ** 2) + 1e-12) / variance
        prior = np.array([TRUST_IN_SCALES[part] for part in parts])
        mix = stack.average(
            np.array(held_out), problem.target[0], precision, design.given, problem.known.chance, prior
        )
        fitted["mix"][0, parts] = _pruned(mix)
    return fitted


def refit(problem: Problem, first: Arrays) -> Arrays:
    """Refits keep member 0's dictionary and priors, and choose their terms afresh.

    Each takes one model, drawn by its share, and a short chain. Averages would vary too little: their
    spread leaves out the doubt about which model is right, and about what shrinkage has hidden.
    """
    fitted, design = {}, problem.design
    for part in parts_of(first):
        atoms, coef, shares, priors, (used, sigma) = (
            first[f"{part.name}.{name}"][0] for name in ("atoms", "coef", "shares", "priors", "noise")
        )
        dictionary = Dictionary(atoms, design)
        eta = (surface(atoms, coef[None], design.features)[0] * design.given).sum(axis=1)
        members = []
        for member, seed in enumerate(problem.seeds):
            scale = _scale(problem, part, member, sigma)
            if scale.empty:
                members.append(coef)
                continue
            scale.reconsider(eta)
            score, information = scale.working(eta, used)
            equations = dictionary.equations(information, information * (eta - scale.start) + score)
            drawn = np.random.default_rng(seed).multinomial(1, shares).astype(float)
            models = stack.fit_models(
                dictionary, equations, stack.Priors(*priors), drawn, stack.REFIT_SWEEPS, seed
            )
            members.append(_finish(dictionary, scale, np.tensordot(drawn, models, 1))[0])
        fitted[f"{part.name}.coef"] = np.array(members)
    return fitted


def _scale(problem: Problem, part: Part, member: int, sigma: float = 1.0) -> Scale:
    segment, weight = problem.known.segment, problem.weight[member]
    if not weight.any():
        weight = problem.known.weight
    if part is Part.time:
        return Location(segment.log_length, weight * segment.timed, segment.died)
    if part is Part.share:
        return Restricted(problem.target[member], weight, log_left(segment.left), sigma)
    if part is Part.alive:
        return Logit(problem.target[member], weight, share=True)
    return Location(problem.target[member], weight)


def _fit_part(problem: Problem, part: Part, trust: Floats, validate: bool) -> tuple[Arrays, Floats]:
    """One scale's arrays, and its cross-validated linear predictor as (patients, options)."""
    design, known, seed = problem.design, problem.known, int(problem.seeds[0])
    sigma = 1.0
    if part is Part.share:
        rough = fit_pilot(design, _scale(problem, Part.alive, 0))
        sigma = Restricted.sigma_for(problem.target[0], sigmoid(rough.eta))
    scale = _scale(problem, part, 0, sigma)
    pilot = known.death if part is Part.time and design is known.view().design else fit_pilot(design, scale)
    dictionary = Dictionary(pilot.offered, design)
    scale.reconsider(pilot.eta)
    score, information = scale.working(pilot.eta, pilot.used)
    weighted = information * (pilot.eta - scale.start) + score

    folds = np.random.default_rng(seed).permutation(len(score)) % stack.FOLDS
    equations = [dictionary.equations(information, weighted, folds == fold) for fold in range(stack.FOLDS)]
    whole = sum(equations[1:], equations[0])
    priors = stack.Priors(
        pilot.slab, stack.dense_prior(dictionary, whole, pilot.slab) if trust[2] else pilot.slab
    )
    shares, tried = trust / trust.sum(), trust > 0
    held_out: Floats = np.zeros((len(trust), *design.given.shape))
    if validate or tried.sum() > 1:
        held_out = stack.cross_validate(dictionary, equations, folds, priors, shares, seed)
    if tried.sum() > 1:
        response = weighted / np.maximum(information, 1e-300)
        shares[tried] = _pruned(
            stack.average(held_out[tried], response, information, design.given, known.chance, trust[tried])
        )

    models = stack.fit_models(dictionary, whole, priors, shares, stack.SWEEPS, seed)
    coef, level, law = _finish(dictionary, scale, np.tensordot(shares, models, 1))
    arrays = {"atoms": pilot.offered, "coef": coef, "shares": shares, "noise": np.array([pilot.used, sigma])}
    arrays["priors"] = np.array([priors.slab, priors.dense])
    if part is Part.share:
        law = sigma * ndtri((np.arange(QUANTILES) + 0.5) / QUANTILES), np.ones(QUANTILES)
    if part in (Part.share, Part.time):
        arrays["link"] = tabulate(*law, known.segment.goal.alive)
    return arrays, level + np.tensordot(shares, held_out, 1)


def _finish(
    dictionary: Dictionary, scale: Scale, coef: Floats
) -> tuple[Floats, float, tuple[Floats, Floats]]:
    """Plain coefficients whose residuals have mean 0, the level that was added for that, and their law."""
    level = scale.start
    law: tuple[Floats, Floats] = np.zeros(1), np.ones(1)
    if isinstance(scale, Location):
        residual = scale.y - (dictionary.predict(coef) * dictionary.design.given).sum(axis=1)
        values, masses = residual_masses(residual, scale.event, scale.weight)
        level = float(values @ masses)
        law = values - level, masses
    plain = dictionary.plain(coef)
    plain[:, 0] += level
    return plain, level, law


def _pruned(shares: Floats) -> Floats:
    kept = shares * (shares >= NEGLIGIBLE)
    return np.asarray(kept / kept.sum())
