"""Chooses an ensemble's weights on the validation nodes, and says how well that choice holds up.

It is Caruana et al.'s forward selection (ICML 2004) on the squared error, which for probabilities
is the Brier score. Unlike accuracy, that moves with every node. Two things guard a small validation
set: the weights are a mean over bootstrap samples, and each node is judged by *cross-fitted*
estimates, for which every choice was made without its block of nodes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jgcn.data import Split
from jgcn.prediction.blend import NO_SMOOTHING, Part, smoothed, weighted_mean
from jgcn.prediction.target import Target
from jgcn.search.problem import Problem

_PIECES, _SAMPLES, _STEPS = 40, 16, 25
_MOST_PARTS, _LEAST_WEIGHT = 10, 0.03
_MOST_CELLS_PER_BLOCK = 2**16  # Of the other blocks' estimates, that one block's weights rest on.
_MOST_CELLS = 2**21  # Likewise, for the final weights.
SMOOTHINGS = ((0.0, 0.5), (0.0, 0.85), (0.8, 0.6))  # Correct & Smooth's two α.


class Choice(NamedTuple):
    """An ensemble, before it is calibrated.

    Attributes:
        parts: its members.
        smoothing: a second mean, over the first. Each source is Correct & Smooth's two α.
        held_out: its cross-fitted estimates of the held-out nodes.
        as_chosen: the same nodes' estimates by the epochs and weights that all of them chose.
        query: [folds, nodes, classes]. Each fold's such estimates of the nodes to be predicted.
        unsmoothed: its members' estimates of all nodes, in the first fold.
        folds: those that its members were trained on.
    """

    parts: Sequence[Part]
    smoothing: Sequence[Part]
    held_out: np.ndarray
    as_chosen: np.ndarray
    query: np.ndarray
    unsmoothed: np.ndarray
    folds: Sequence[Split]


def choose(
    problem: Problem,
    held_out: Mapping[Any, np.ndarray],
    by_fold: Callable[[Any], Sequence[np.ndarray]],
    smoothings: Sequence[tuple[float, float]],
    folds: Sequence[Split],
) -> Choice:
    """`held_out` has the sources on offer. `by_fold` gives one's estimates of all nodes."""
    data, target, blocks = problem.data, problem.target, problem.blocks
    truth = target.truth(data.labels[problem.held_out])
    parts, crossed = select(target, held_out, truth, blocks)
    members = [by_fold(part.source) for part in parts]
    means = [weighted_mean(target, parts, own) for own in zip(*members, strict=True)]

    def spread(by_fold: Sequence[np.ndarray], alphas: Any) -> list[np.ndarray]:
        pairs = zip(by_fold, folds, strict=True)
        return [smoothed(problem.asking(fold.train), own, *alphas) for own, fold in pairs]

    smoothing, final = [Part(NO_SMOOTHING, 1.0, 1.0)], means
    if smoothings:
        crossed_means = [mean.copy() for mean in means]
        for mean, fold in zip(crossed_means, folds, strict=True):
            is_own = np.isin(problem.held_out, fold.valid)
            mean[problem.held_out[is_own]] = crossed[is_own]
        options = {
            alphas: problem.held_out_rows(spread(crossed_means, alphas), folds)
            for alphas in (NO_SMOOTHING, *smoothings)
        }
        found, better = select(target, options, truth, blocks)
        gains = np.bincount(
            blocks, _errors(target, crossed, truth) - _errors(target, better, truth)
        )
        crossed = np.where((gains.sum() - gains > 0)[blocks, None], better, crossed)
        if gains.sum() > 0:
            each = [spread(means, part.source) for part in found]
            smoothing, final = (
                found,
                [weighted_mean(target, found, own) for own in zip(*each, strict=True)],
            )
    return Choice(
        parts=parts,
        smoothing=smoothing,
        held_out=crossed,
        as_chosen=problem.held_out_rows(final, folds),
        query=np.stack([own[problem.query] for own in final]),
        unsmoothed=means[0],
        folds=folds,
    )


def select(
    target: Target, estimates: Mapping[Any, np.ndarray], truth: np.ndarray, blocks: np.ndarray
) -> tuple[list[Part], np.ndarray]:
    """Returns the weights by all the nodes, and their cross-fitted estimates."""
    rng, crossed = np.random.default_rng(0), np.empty_like(truth)
    nodes, weigh = rng.permutation(len(truth)), functools.partial(_weigh, target, estimates, truth)
    for block in np.unique(blocks):
        is_own = blocks == block
        parts = weigh(
            nodes[~is_own[nodes]][: max(_MOST_CELLS_PER_BLOCK // truth.shape[1], 1000)], rng
        )
        crossed[is_own] = weighted_mean(target, parts, [estimates[p.source][is_own] for p in parts])
    return weigh(nodes[: max(_MOST_CELLS // truth.shape[1], 1000)], rng), crossed


def _weigh(
    target: Target,
    estimates: Mapping[Any, np.ndarray],
    truth: np.ndarray,
    nodes: np.ndarray,
    rng: np.random.Generator,
) -> list[Part]:
    """By these nodes alone. The weightiest comes first."""
    if not len(nodes):
        return [Part(source, 1 / len(estimates), 1.0) for source in estimates]
    truth, each = truth[nodes], [own[nodes] for own in estimates.values()]
    temperatures = [target.best_temperature(own, truth) for own in each]
    errors = np.stack([*map(target.tempered, each, temperatures)]) - truth
    pieces = np.array_split(errors, min(_PIECES, len(nodes)), axis=1)
    products = [(own := piece.reshape(len(each), -1).astype(float)) @ own.T for piece in pieces]
    parts = map(Part, estimates, _bagged(np.stack(products), rng).tolist(), temperatures)
    return sorted((part for part in parts if part.weight), key=lambda part: -part.weight)


def _bagged(products: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`products` are [pieces, sources, sources]: the inner products of their errors."""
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


def _errors(target: Target, estimates: np.ndarray, truth: np.ndarray) -> np.ndarray:
    tempered = target.tempered(estimates, target.best_temperature(estimates, truth))
    return np.square(tempered - truth).sum(axis=1, dtype=np.float64)
