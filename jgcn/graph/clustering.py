"""Cuts a graph into clusters of one size with few edges between them, by METIS."""

import numpy as np
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.graph.graph import Graph

# METIS takes over 100 bytes for each entry, so a graph with more of them shows it a sample.
_MOST_ENTRIES = 1 << 24
_LEAST_NEIGHBOURS = 4  # Of each node, in that sample.
_IMBALANCE = 10  # Per mille.


def equal_clusters(graph: Graph, count: int) -> np.ndarray:
    """[count, size]: each cluster's nodes, ascending. The few spare places hold `num_nodes`.

    They depend on P's pattern alone. It needs `count` to be well below the number of nodes.
    """
    try:
        import pymetis
    except ImportError:  # It is no requirement where it has no wheel.
        raise InputError("Partitions need METIS. Run `pip install pymetis`.") from None

    starts, _, columns = map(np.asarray, graph.operator.pattern)
    links = _links(starts, columns)
    adjacency = pymetis.CSRAdjacency(links.indptr.astype(np.int64), links.indices.astype(np.int64))
    options = pymetis.Options(seed=0, ufactor=_IMBALANCE)
    found = pymetis.part_graph(count, adjacency, options=options, recursive=False).vertex_part
    return _evened(np.asarray(found), np.diff(starts), count)


def _links(starts: np.ndarray, columns: np.ndarray) -> scipy.sparse.csr_array:
    """Symmetric and without loops, as METIS needs them."""
    nodes, degrees = len(starts) - 1, np.diff(starts)
    if len(columns) > _MOST_ENTRIES:
        kept = np.minimum(degrees, max(_MOST_ENTRIES // (2 * nodes), _LEAST_NEIGHBOURS))
        rows, firsts = np.repeat(np.arange(nodes), kept), np.cumsum(kept) - kept
        shares = np.arange(len(rows)) - firsts[rows] + np.random.RandomState(0).random(len(rows))
        columns = columns[starts[rows] + (shares * degrees[rows] / kept[rows]).astype(int)]
    else:
        rows = np.repeat(np.arange(nodes), degrees)
    ends = rows[rows != columns], columns[rows != columns]
    links = scipy.sparse.csr_array((np.ones(len(ends[0]), bool), ends), (nodes, nodes))
    return links + links.T


def _evened(clusters: np.ndarray, degrees: np.ndarray, count: int) -> np.ndarray:
    """A cluster that is too large gives its nodes of fewest edges to those that are too small."""
    nodes = len(clusters)
    size, order = -(-nodes // count), np.lexsort((-degrees, clusters))
    sizes = np.bincount(clusters, minlength=count)
    room = np.full(count, nodes // count)
    room[np.argsort(-sizes, kind="stable")[: nodes % count]] += 1
    ranks = np.arange(nodes) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    stays = ranks < room[clusters[order]]
    members = np.full((count, size), nodes, np.int32)
    members[clusters[order[stays]], ranks[stays]] = order[stays]
    members[(members == nodes) & (np.arange(size) < room[:, None])] = order[~stays]
    return np.sort(members, axis=1)
