"""Extremely randomised trees on what a node's neighbourhood holds. A tree counts as an epoch."""

from typing import Any

import numpy as np

from jgcn.data import Dataset, structure
from jgcn.prediction import trees
from jgcn.prediction.learner import Candidate, FitRequest, Learner, Member, Query, Sizes
from jgcn.prediction.target import Target
from jgcn.prediction.transform import Arrays
from jgcn.sweep import timing

_TREE_PER_ROW = 5e-6  # Seconds on one core.
_AT_ONE_HOP, _AT_TWO_HOPS = 1, 0.005  # The weight of the labels' mean, beside the known labels.


class Forest(Learner):
    baselines = {
        "forest": Candidate("forest", "hops", 100, {"depth": 2}),
        "forest, with the neighbours' labels": Candidate(
            "forest", "hops", 100, {"depth": 2, "label_input": 1}
        ),
    }

    def reads_labels(self, candidate: Candidate) -> bool:
        return bool(candidate.settings.get("label_input"))

    def cost(self, candidate: Candidate, sizes: Sizes) -> float:
        return min(sizes.labels, trees.MOST_ROWS) * _TREE_PER_ROW + timing.EMPTY_EPOCH

    def grow(self, request: FitRequest, train: np.ndarray, earlier: Arrays | None) -> Arrays:
        target, data = request.target, request.data
        features = inputs(target, data, train if self.reads_labels(request.candidate) else None)
        grown = [earlier] if earlier else []
        indices = range(len(earlier["roots"]) if earlier else 0, request.epochs)
        for tree in trees.grow(
            features[train], target.truth(data.labels[train]), request.seed, indices
        ):
            request.check_stopping()
            grown.append(tree)
        return trees.joined(grown)

    def predict(self, member: Member, query: Query) -> np.ndarray:
        known = query.known if member.record["reads_labels"] else None
        features = inputs(query.target, query.data, known, query.rows)
        return trees.estimates(member.variables, features)


def inputs(
    target: Target, data: Dataset, known: np.ndarray | None, rows: Any = slice(None)
) -> np.ndarray:
    """These nodes' features, and the mean label of the nodes `known` at one and at two hops.

    No node's own label comes back to it.
    """
    features = np.asarray(data.dense_features()[rows], np.float32)
    if known is None:
        return features
    adjacency = structure.adjacency_of(data)
    step, truth = structure.neighbour_mean(adjacency), target.truth(data.labels[known])
    labels = np.zeros((len(data.labels), truth.shape[1] + 1))
    labels[known, :-1], labels[known, -1] = truth, 1
    first, weights = step[rows], 1 / np.maximum(np.diff(adjacency.indptr), 1)
    near = np.flatnonzero(np.bincount(first.indices, minlength=len(labels)))
    second = first[:, near] @ (step[near] @ labels) - (first @ weights)[:, None] * labels[rows]
    hops = (adjacency[rows] @ labels, _AT_ONE_HOP), (second, _AT_TWO_HOPS)
    means = [(s[:, :-1] + weight * truth.mean(axis=0)) / (s[:, -1:] + weight) for s, weight in hops]
    # What rounding leaves of a node's own label must not be there for a tree to find.
    return np.hstack([features, *(mean.round(6) for mean in means)], dtype=np.float32)


LEARNER = Forest()
