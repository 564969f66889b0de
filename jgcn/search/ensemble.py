"""Chooses an ensemble's weights on the validation nodes, and says how well that choice holds up.

It is Caruana et al.'s forward selection (ICML 2004) on the squared error, which for probabilities
is the Brier score. Unlike accuracy, that moves with every node. Two things guard a small validation
set: the weights are a mean over bootstrap samples, and each node is judged by *cross-fitted*
estimates, whose weights were chosen without it.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jgcn.data import Split
from jgcn.prediction.members import Blend, Part, smoothed, weighted_mean
from jgcn.prediction.target import Target
from jgcn.search.problem import Problem

_BLOCKS, _GROUPS, _SAMPLES, _STEPS = 40, 10, 16, 25
_MOST_PARTS, _LEAST_WEIGHT = 10, 0.03
NO_SMOOTHING = (0.0, 0.0)
SMOOTHINGS = ((0.0, 0.5), (0.0, 0.85), (0.8, 0.6))  # Correct & Smooth's two α.
_PRIOR_POWERS, _LEAST_F1_GAIN = (0.25, 0.5, 0.75, 1.0), 0.01


class Choice(NamedTuple):
    """A blend, with its cross-fitted estimates of the held-out nodes.

    `unsmoothed` are its members' estimates of all nodes, in the first fold.
    """

    blend: Blend
    held_out: np.ndarray
    unsmoothed: np.ndarray


def choose(
    problem: Problem,
    estimates: Mapping[Any, Sequence[np.ndarray]],
    smoothings: Sequence[tuple[float, float]],
    folds: Sequence[Split],
) -> Choice:
    """`estimates` has, for each source that may take part, those of all nodes in each fold."""
    data, target = problem.data, problem.target
    truth = target.truth(data.labels[problem.held_out])
    held_out = functools.partial(problem.held_out_rows, folds=folds)
    parts, crossed = select(target, {k: held_out(own) for k, own in estimates.items()}, truth)
    means = [
        weighted_mean(target, parts, [estimates[part.source][k] for part in parts])
        for k in range(len(folds))
    ]
    smoothing = [Part(NO_SMOOTHING, 1.0, 1.0)]
    if smoothings:
        pairs = list(zip(means, folds, strict=True))
        for mean, fold in pairs:
            is_own = np.isin(problem.held_out, fold.valid)
            mean[problem.held_out[is_own]] = crossed[is_own]
        options = {
            alphas: held_out([smoothed(target, m, data, f.train, *alphas) for m, f in pairs])
            for alphas in (NO_SMOOTHING, *smoothings)
        }
        found, better = select(target, options, truth)
        if _error(target, better, truth) < _error(target, crossed, truth):
            smoothing, crossed = found, better
    temperature = target.best_temperature(crossed, truth)
    crossed = target.tempered(crossed, temperature)
    offsets, residuals = _offsets(problem, target, crossed), target.residuals(crossed, truth)
    return Choice(Blend(parts, smoothing, temperature, offsets, residuals), crossed, means[0])


def select(
    target: Target, estimates: Mapping[Any, np.ndarray], truth: np.ndarray
) -> tuple[list[Part], np.ndarray]:
    """Returns the weights by all the nodes, and their cross-fitted estimates."""
    temperatures = [target.best_temperature(own, truth) for own in estimates.values()]
    each = np.stack([*map(target.tempered, estimates.values(), temperatures)])
    rng = np.random.default_rng(0)
    blocks = np.array_split(rng.permutation(len(truth)), min(_BLOCKS, len(truth)))
    errors = ((each[:, rows] - truth[rows]).reshape(len(each), -1) for rows in blocks)
    products = np.stack([(own := error.astype(float)) @ own.T for error in errors])
    crossed = np.empty_like(truth)
    for group in np.array_split(range(len(blocks)), min(_GROUPS, len(blocks))):
        rows = np.concatenate([blocks[index] for index in group])
        weights = _bagged(np.delete(products, group, axis=0), rng)
        crossed[rows] = np.tensordot(weights, each[:, rows], 1)
    parts = map(Part, estimates, _bagged(products, rng).tolist(), temperatures)
    return sorted((p for p in parts if p.weight), key=lambda part: -part.weight), crossed


def _bagged(products: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`products` are [blocks, sources, sources]: the inner products of their errors."""
    if not len(products):
        return np.full(products.shape[1], 1 / products.shape[1])
    counts = rng.multinomial(len(products), np.full(len(products), 1 / len(products)), _SAMPLES)
    weights = np.mean([*map(_greedy, np.tensordot(counts, products, 1))], axis=0)
    weights[np.argsort(-weights, kind="stable")[_MOST_PARTS:]] = 0
    weights[weights < min(_LEAST_WEIGHT, weights.max())] = 0
    return weights / weights.sum()


def _greedy(products: np.ndarray) -> np.ndarray:
    """Adds, again and again, the source that leaves the mean's error smallest."""
    counts = np.zeros(len(products))
    for _ in range(_STEPS):
        counts[np.argmin(2 * products @ counts + products.diagonal())] += 1
    return counts / _STEPS


def _error(target: Target, estimates: np.ndarray, truth: np.ndarray) -> float:
    tempered = target.tempered(estimates, target.best_temperature(estimates, truth))
    return float(np.square(tempered - truth).sum(dtype=np.float64))


def _offsets(problem: Problem, target: Target, estimates: np.ndarray) -> np.ndarray:
    """Favours the rare classes, unless the metric counts right answers or F1 gains too little."""
    metric, none = problem.data.metric, np.zeros(target.num_classes, np.float32)
    if target.scale or metric in target.objective.mean_metrics:
        return none
    metric = metric if metric == "micro_f1" else "macro_f1"
    outputs, labels = target.outputs(estimates), problem.data.labels[problem.held_out]
    prior = target.outputs(problem.prior()[None])[0]
    options = [none, *(-power * prior for power in _PRIOR_POWERS)]
    scores = np.array([target.score(metric, outputs + offsets, labels) for offsets in options])
    scores[0] += _LEAST_F1_GAIN
    return options[int(np.argmax(scores))]
