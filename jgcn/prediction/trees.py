"""Extremely randomised trees (Geurts et al., 2006).

scikit-learn grows them. They are kept as plain arrays, since its own form would need a pickle:

- roots: [trees], and children: [splits, 2]. Each is a split's index, or ~ that of a leaf.
- columns, thresholds: [splits]. A node whose value is over the threshold takes the second child.
- leaves: [leaves, classes], their estimates.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

# What bounds a tree's time and size: its rows, the columns that a split tries, the outputs that it
# is judged by, and about twice the numbers that it stores.
MOST_ROWS, _MOST_COLUMNS, _MOST_OUTPUTS, _MOST_CELLS = 20_000, 50, 8, 100_000
_COLUMN_SHARE, _SMALLEST_LEAF = 0.3, 3
_ROWS_IN_CACHE = 4096
_IN_LEAF = 0.02  # The weight of the labels' mean.

Forest = Mapping[str, np.ndarray]


def grow(
    features: np.ndarray,
    truth: np.ndarray,
    seed: int,
    indices: range,
    smallest_leaf: int = _SMALLEST_LEAF,
) -> Iterator[Forest]:
    """Yields these trees of a seed's forest. The arrays have the training nodes' rows."""
    from sklearn.tree import ExtraTreeRegressor

    (nodes, outputs), count = truth.shape, min(len(truth), MOST_ROWS)
    smallest = max(smallest_leaf, math.ceil(count * (outputs + 5) / _MOST_CELLS))
    tried = min(math.ceil(_COLUMN_SHARE * features.shape[1]), _MOST_COLUMNS)
    for index in indices:
        rng = np.random.default_rng([seed, index])
        rows = np.sort(rng.choice(nodes, count, replace=False))
        x, y = features[rows], truth[rows]
        # Random mixtures of many outputs have the same variance to explain (Joly et al., 2014).
        goal = y if outputs <= _MOST_OUTPUTS else y @ rng.normal(size=(outputs, _MOST_OUTPUTS))
        grown = ExtraTreeRegressor(
            min_samples_leaf=smallest, max_features=tried, random_state=rng.integers(2**31)
        ).fit(np.asfortranarray(x), goal)
        tree = grown.tree_
        is_split = tree.children_left >= 0
        places = np.where(is_split, np.cumsum(is_split) - 1, -np.cumsum(~is_split)).astype(np.int32)
        leaves = ~places[grown.apply(x)]
        means = np.stack([np.bincount(leaves, column) for column in y.T], axis=1)
        means = (1 - _IN_LEAF) * means / np.bincount(leaves)[:, None] + _IN_LEAF * y.mean(axis=0)
        yield {
            "roots": places[:1],
            "children": places[np.stack([tree.children_left, tree.children_right], 1)[is_split]],
            "columns": tree.feature[is_split].astype(np.int32),
            "thresholds": tree.threshold[is_split],
            "leaves": means.astype(np.float32),
        }


def joined(forests: Iterable[Forest]) -> Forest:
    parts, splits, leaves = [], 0, 0
    for forest in forests:
        links = {name: forest[name] for name in ("roots", "children")}
        moved = {name: np.where(a >= 0, a + splits, a - leaves) for name, a in links.items()}
        parts.append({**forest, **moved})
        splits, leaves = splits + len(forest["children"]), leaves + len(forest["leaves"])
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def estimates(forest: Forest, features: np.ndarray) -> np.ndarray:
    """The mean of the leaves that each row falls into."""
    total = np.zeros((len(features), forest["leaves"].shape[1]), np.float32)
    for start in range(0, len(features), _ROWS_IN_CACHE):
        rows = slice(start, start + _ROWS_IN_CACHE)
        block = np.ascontiguousarray(features[rows])
        together = _ROWS_IN_CACHE // len(block)  # So that a few rows take few calls.
        for first in range(0, len(forest["roots"]), together):
            for leaves in _leaves(forest, forest["roots"][first : first + together], block):
                total[rows] += forest["leaves"].take(leaves, axis=0)
    return total / np.float32(len(forest["roots"]))


def _leaves(forest: Forest, roots: np.ndarray, features: np.ndarray) -> np.ndarray:
    """[roots, rows]"""
    children, columns, thresholds = (forest[n] for n in ("children", "columns", "thresholds"))
    places = np.repeat(roots.astype(np.int64), len(features))
    starts = np.tile(features.shape[1] * np.arange(len(features)), len(roots))
    going = np.flatnonzero(places >= 0)
    while len(going):
        splits = places[going]
        values = features.take(starts.take(going) + columns.take(splits))
        places[going] = found = children.take(2 * splits + (values > thresholds.take(splits)))
        going = going[found >= 0]
    return ~places.reshape(len(roots), -1)
