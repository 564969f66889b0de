"""Finds the labelled nodes that are copies of each other, exactly or nearly.

Nodes that are alike count as copies only if the nodes to be predicted are much less often so alike
to a labelled one. Otherwise that likeness is part of the job, and validation keeps it.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph

from jgcn.data import matrices
from jgcn.data.blocks import FeatureBlock

_DIMENSIONS, _NEIGHBOURS = 32, 10
_MOST_LABELS_FOR_NEAR, _MOST_ASKED, _MOST_COLUMNS = 30_000, 2000, 256
# A copy's distance to the nearest labelled node, over that to the tenth nearest, is under one of:
_NEARNESS = (0.03, 0.1, 0.3, 0.5)
_RARER, _CLEAR = 0.5, 4
_MOST_COPIES, _MOST_SHARE = 10, 0.02  # More nodes that are all alike are a category.


def find(
    features: matrices.Matrix,
    adjacency: scipy.sparse.csr_array,
    labelled: np.ndarray,
    query: np.ndarray,
) -> np.ndarray:
    """[nodes]: a number that copies share, and that is otherwise a node's own."""
    count, pairs = adjacency.shape[0], []
    for key in twin_keys(features, adjacency):
        own, others = key[labelled], key[query]
        _, firsts, ranks, sizes = np.unique(own, True, True, True)
        if not len(query) or np.isin(others, own).mean() <= _RARER * np.mean(sizes[ranks] > 1):
            pairs.append(_in_small_groups(np.stack([labelled, labelled[firsts[ranks]]]), count))
    if features.shape[1] and len(query) and len(labelled) <= _MOST_LABELS_FOR_NEAR:
        pairs.append(_in_small_groups(_near_pairs(features, labelled, query[:_MOST_ASKED]), count))
    return components(np.hstack([np.zeros((2, 0), int), *pairs]), count)


def sharing_values(
    features: matrices.Matrix,
    columns: Sequence[FeatureBlock],
    labelled: np.ndarray,
    query: np.ndarray,
) -> Iterator[np.ndarray]:
    """Yields [2, pairs] of labelled nodes for each column, such as a household's, that joins them.

    Those are the columns whose values recur among the labelled nodes, and are new in the others.
    """
    if not len(query) or len(columns) > _MOST_COLUMNS:
        return
    rows = features[np.append(labelled, query[:_MOST_ASKED])]
    for column in columns:
        keys = _row_keys(rows[:, column.features.start : column.features.stop])
        own, others = np.split(keys, [len(labelled)])
        _, firsts, ranks, sizes = np.unique(own, True, True, True)
        if _excess(sizes[ranks] > 1, np.isin(others, own)):
            yield np.stack([labelled, labelled[firsts[ranks]]])


def twin_keys(features: matrices.Matrix, adjacency: scipy.sparse.csr_array) -> list[np.ndarray]:
    """Numbers that nodes share if their features are the same, or their two or more neighbours."""
    rng, degrees = np.random.default_rng(0), np.diff(adjacency.indptr)
    marks = rng.integers(2**62, size=len(degrees), dtype=np.uint64)  # Their sums are exact.
    sums = _row_sums(marks[adjacency.indices], adjacency.indptr)
    keys = [np.where(degrees > 1, sums + own, marks) for own in (np.uint64(0), marks)]
    return [*keys, _row_keys(features)] if features.shape[1] else keys


def _row_keys(rows: matrices.Matrix) -> np.ndarray:
    factors = np.random.default_rng(1).integers(2**62, size=(int(rows.shape[1]),), dtype=np.uint64)
    if isinstance(rows, np.ndarray):
        return np.concatenate([(b + 0).view("<u4") @ factors for b in matrices.blocks(rows)])
    return _row_sums(rows.data.astype("<f4").view("<u4") * factors[rows.indices], rows.indptr)


def _excess(labelled: np.ndarray, query: np.ndarray) -> float:
    """How much more often the first are true than the second, if that is far more often."""
    first, second = labelled.mean(), query.mean()
    error = np.sqrt((first + second) / 2 * (1 / len(labelled) + 1 / len(query)))
    return first - second if second <= _RARER * first and first - second > _CLEAR * error else 0


def _row_sums(terms: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.diff(np.cumsum(np.insert(terms, 0, 0))[starts])


def _near_pairs(features: matrices.Matrix, labelled: np.ndarray, query: np.ndarray) -> np.ndarray:
    from sklearn.neighbors import NearestNeighbors

    known, asked = _points(features, labelled, query)
    distinct = np.sort(np.unique(known.astype(np.float32), axis=0, return_index=True)[1])
    if len(distinct) <= 2 * _NEIGHBOURS:
        return np.zeros((2, 0), int)
    index = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(known[distinct])
    (own, nearest), (others, _) = index.kneighbors(), index.kneighbors(asked)
    own, others = (distances / np.maximum(distances[:, -1:], 1e-30) for distances in (own, others))

    def excess(limit: float) -> float:
        return _excess(own[:, 0] < limit, others[:, 0] < limit)

    limit = max(_NEARNESS, key=excess)
    rows, places = np.nonzero(own < (limit if excess(limit) else 0))
    return labelled[distinct[np.stack([rows, nearest[rows, places]])]]


def _points(features: matrices.Matrix, *parts: np.ndarray) -> list[np.ndarray]:
    """These nodes' features, in a few dimensions in which distances are much the same."""
    width = features.shape[1]
    mix = (
        np.eye(width)
        if width <= _DIMENSIONS
        else np.random.default_rng(0).standard_normal((width, _DIMENSIONS))
    )
    if isinstance(features, np.ndarray):
        deviations = features[parts[0]].std(axis=0)
        mix /= np.where(deviations > 0, deviations, 1)[:, None]
    return [features[nodes] @ mix for nodes in parts]


def _in_small_groups(pairs: np.ndarray, count: int) -> np.ndarray:
    groups = components(pairs, count)
    most = max(_MOST_COPIES, _MOST_SHARE * len(np.unique(pairs)))
    return pairs[:, np.bincount(groups)[groups[pairs[0]]] <= most]


def components(pairs: np.ndarray, count: int) -> np.ndarray:
    links = scipy.sparse.csr_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]
