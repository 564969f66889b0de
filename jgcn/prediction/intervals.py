"""From a regression's estimates to values and intervals in the target's units."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from jgcn.data.target_mean import TargetMean
from jgcn.data.target_scale import TargetScale
from jgcn.prediction import trees

FEATURES = "hops"  # The transform that the spread is learned from.
_TREES, _SMALLEST_LEAF, _MOST_LEAVES = 10, 15, 100  # For each block of held-out nodes.
_EVEN_SHARE = 0.05  # Of the mean error, which every node's spread has.
_FEWEST_LABELS, _PILED_UP = 10, 0.02
_ROUNDING = 1e-5


class Intervals(NamedTuple):
    """What turns estimates into values and intervals.

    Attributes:
        limits: the least and the greatest value that the target can have.
        mean: for a heavy-tailed target whose mean is wanted.
        spread: a forest that gives a node's usual error, from its features and estimate. Without
            one, every node has the same.
    """

    limits: tuple[float, float] = (-math.inf, math.inf)
    mean: TargetMean | None = None
    spread: trees.Forest | None = None

    def values(self, scale: TargetScale, estimates: np.ndarray) -> np.ndarray:
        values = scale.unscaled(estimates[:, 0])
        return np.clip(self.mean.of(values) if self.mean else values, *self.limits)

    def spreads(self, features: np.ndarray | None, estimates: np.ndarray) -> np.ndarray:
        if self.spread is None or features is None:
            return np.ones(len(estimates), np.float32)
        return trees.estimates(self.spread, _inputs(features, estimates))[:, 0]

    def ends(
        self, scale: TargetScale, estimates: np.ndarray, margins: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The interval reaches so far either way on the target's scale, and holds the value."""
        values, found = self.values(scale, estimates), []
        for sign, limit in zip((-1, 1), self.limits, strict=True):
            z = estimates[:, 0] + sign * margins
            is_beyond = (
                sign * (z - scale.scaled(np.array(limit))) >= -_ROUNDING
                if math.isfinite(limit)
                else np.isinf(z)
            )
            found.append(np.where(is_beyond, limit, scale.unscaled(np.where(is_beyond, 0, z))))
        return np.minimum(found[0], values), np.maximum(found[1], values)


def limits_of(labels: np.ndarray) -> tuple[float, float]:
    """An end at which labels pile up; or else 0, 1 or 100, where the labels keep to one side of it.

    >>> limits_of(np.arange(1.0, 41))
    (0.0, inf)
    """
    low, high = float(labels.min()), float(labels.max())
    if len(labels) < _FEWEST_LABELS:
        return (0.0 if low >= 0 else -math.inf), math.inf
    lowest = 0.0 if low >= 0 else -math.inf
    highest = 0.0 if high <= 0 else math.inf
    for whole in (100.0, 1.0) if low >= 0 else ():
        highest = whole if 0.9 * whole <= high <= whole else highest
    piled = [np.sum(labels == end) >= max(_PILED_UP * len(labels), 3) for end in (low, high)]
    return (low if piled[0] else lowest), (high if piled[1] else highest)


def fit_spread(
    features: np.ndarray, estimates: np.ndarray, errors: np.ndarray, blocks: np.ndarray
) -> tuple[trees.Forest | None, np.ndarray]:
    """Returns the forest, and each held-out node's spread by trees that did not see its block."""
    if len(errors) < 4 * _SMALLEST_LEAF or not errors.any() or not np.ptp(blocks):
        return None, np.ones(len(errors), np.float32)
    inputs, crossed, every = _inputs(features, estimates), np.empty_like(errors), []
    goal = (errors + _EVEN_SHARE * errors.mean())[:, None]
    smallest = max(_SMALLEST_LEAF, min(len(errors), trees.MOST_ROWS) // _MOST_LEAVES)
    for block in np.unique(blocks):
        is_own = blocks == block
        grown = trees.grow(inputs[~is_own], goal[~is_own], int(block), range(_TREES), smallest)
        every.append(trees.joined(grown))
        crossed[is_own] = trees.estimates(every[-1], inputs[is_own])[:, 0]
    return trees.joined(every), crossed


def _inputs(features: np.ndarray, estimates: np.ndarray) -> np.ndarray:
    return np.hstack([features, estimates], dtype=np.float32)
