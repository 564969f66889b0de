"""Split conformal prediction: how far off an answer may be, by the held-out nodes' residuals."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

WHOLE_NODE = -1


class Residuals(NamedTuple):
    """In an order that says nothing of their nodes.

    Attributes:
        values: how much probability a true class lacks, or how many spreads a value is off.
        weights: how much each node is like those to be predicted.
        classes: the true class, or `WHOLE_NODE` for the one residual that stands for a node.
    """

    values: np.ndarray
    weights: np.ndarray
    classes: np.ndarray

    @classmethod
    def of(
        cls, values: np.ndarray, weights: np.ndarray, truth: np.ndarray | None = None
    ) -> Residuals:
        """`values` are [nodes], or with `truth` [nodes, classes]."""
        whole = values if truth is None else (values * truth).max(axis=1)
        parts = [(whole, weights, np.full(len(whole), WHOLE_NODE))]
        if truth is not None:
            nodes, classes = np.nonzero(truth)
            parts.append((values[nodes, classes], weights[nodes], classes))
        found = [np.concatenate(column) for column in zip(*parts, strict=True)]
        order = np.argsort(found[0], kind="stable")
        return cls(*(column[order] for column in found))

    @property
    def nodes(self) -> int:
        return int(np.sum(self.classes == WHOLE_NODE))

    @property
    def has_classes(self) -> bool:
        return bool((self.classes != WHOLE_NODE).any())

    def bound(self, coverage: float, among: np.ndarray | None = None) -> float:
        """What a new residual stays within with this probability. Infinite if too few can say."""
        among = self.classes == WHOLE_NODE if among is None else among
        values, weights = self.values[among], self.weights[among].astype(np.float64)
        if not (total := weights.sum()):
            return math.inf
        new = np.square(weights).sum() / total  # The weight that the new node can expect.
        place = np.searchsorted(np.cumsum(weights), coverage * (total + new) * (1 - 1e-12))
        return float(values[place]) if place < len(values) else math.inf

    def own_bounds(self, coverage: float, count: int) -> np.ndarray:
        """[classes], each from that class's residuals alone."""
        found, order = np.full(count, math.inf), np.argsort(self.classes, kind="stable")
        starts = np.searchsorted(self.classes[order], np.arange(count + 1))
        for k in np.flatnonzero(np.diff(starts)):
            found[k] = self.bound(coverage, order[starts[k] : starts[k + 1]])
        return found

    def class_bounds(self, coverage: float, count: int, one_per_node: bool) -> np.ndarray:
        """[classes]. Those with too few labels for a bound of their own share one.

        None is under the bound of all nodes where a set is to hold several labels at once, nor
        where the nodes needed weights: those even out all nodes, and a class that was easy among
        the held-out ones may not be so elsewhere.
        """
        found, whole = self.own_bounds(coverage, count), self.bound(coverage)
        is_rare, is_seen = np.isinf(found), np.isin(np.arange(count), self.classes)
        found[is_rare] = self.bound(coverage, np.isin(self.classes, np.flatnonzero(is_rare)))
        found[~is_seen] = whole
        is_weighted = (self.weights != self.weights[:1]).any()
        return np.maximum(found, whole) if is_weighted or not one_per_node else found

    def carried_over(self, validated: np.ndarray, final: np.ndarray) -> Residuals:
        """For another predictor than the one that was validated, such as the mean of its folds.

        Both arrays are [nodes, classes]: the residuals of the same nodes, if each class were true.
        Each bound then puts its class in as many of their sets as it did before.
        """
        values = self.values.copy()
        for k in np.unique(self.classes[self.classes != WHOLE_NODE]):
            before, after = np.sort(validated[:, k]), np.sort(final[:, k])
            own = values[self.classes == k]
            admitted = np.searchsorted(before, own, "right") * len(after) / len(before)
            moved = after[np.clip(np.ceil(admitted).astype(int) - 1, 0, len(after) - 1)]
            values[self.classes == k] = np.where(
                own < before[0],
                np.minimum(own, moved),
                np.where(own >= before[-1], np.maximum(own, moved), moved),
            )
        order = np.argsort(values, kind="stable")
        return Residuals(values[order], self.weights[order], self.classes[order])


def too_few_labels(coverage: float) -> str:
    return (
        f"Warning: the held-out labels of nodes like those to be predicted are too few to vouch "
        f"for a coverage of {coverage}, so no answer is ruled out. Label more such nodes, of like "
        "degrees too, or lower the coverage."
    )
