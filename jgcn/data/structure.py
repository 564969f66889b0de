"""Features that describe each node's place in the graph, and mean the same on another graph."""

import numpy as np
import scipy.sparse

from jgcn.data import per_graph
from jgcn.data.dataset import Dataset
from jgcn.data.facts import simple_edges
from jgcn.graph import Graph

_DAMPING, _PAGERANK_STEPS = 0.85, 20
_MOST_WEDGES, _WEDGES_PER_BLOCK = 4e8, 2e7
_CACHED_NODES = 200_000  # Beyond, each wedge takes longer.


def simple_adjacency(graph: Graph) -> scipy.sparse.csr_array:
    """Of the simple graph: undirected, without weights or loops."""
    return _both_ways(simple_edges(graph, graph.num_nodes))


def adjacency_of(data: Dataset) -> scipy.sparse.csr_array:
    """Its `simple_adjacency`, which all callers share."""
    return per_graph.once(data, "adjacency", lambda: simple_adjacency(data.graph))


def adjacency_of_rows(data: Dataset) -> scipy.sparse.csr_array:
    """As `adjacency_of`, but rows of the edge table that P leaves out count too."""
    size = data.graph.num_nodes
    return per_graph.once(data, "all rows", lambda: _both_ways(simple_edges(data.edges, size)))


def neighbour_mean(adjacency: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    """D⁻¹A, in float64. A node without neighbours gets 0."""
    degrees = np.maximum(np.diff(adjacency.indptr), 1)
    return scipy.sparse.csr_array(scipy.sparse.diags_array(1 / degrees) @ adjacency)


def can_count_triangles(adjacency: scipy.sparse.csr_array) -> bool:
    """Within a few seconds."""
    upward = _upward(adjacency)
    leaving = np.diff(upward.indptr).astype(float)
    slowness = max(adjacency.shape[0] / _CACHED_NODES, 1)
    return float((upward @ leaving).sum() + leaving @ leaving) * slowness <= _MOST_WEDGES


def structural_features(adjacency: scipy.sparse.csr_array, triangles: bool) -> np.ndarray:
    """[nodes, 7 or 9], from a `simple_adjacency`.

    The columns are the log degree; its mean, standard deviation, minimum and maximum over the
    neighbours; the log of their degrees' sum; the log of PageRank times the number of nodes; and
    on request the log of the number of triangles, and the clustering coefficient.
    """
    degrees = np.diff(adjacency.indptr).astype(float)
    own, divisor = np.log1p(degrees), np.maximum(degrees, 1)
    mean = adjacency @ own / divisor
    deviation = np.sqrt(np.maximum(adjacency @ own**2 / divisor - mean**2, 0))
    ends = np.zeros((2, len(own)))
    for end, reduction in zip(ends, (np.minimum, np.maximum), strict=True):
        starts = adjacency.indptr[:-1][degrees > 0]
        end[degrees > 0] = reduction.reduceat(own[adjacency.indices], starts)
    rank = np.ones(len(own))
    for _ in range(_PAGERANK_STEPS):
        rank = 1 - _DAMPING + _DAMPING * (adjacency @ (rank / divisor))
    columns = [own, mean, deviation.round(6), *ends, np.log1p(adjacency @ degrees), np.log(rank)]
    if triangles:
        count = _triangles(adjacency)
        columns += [np.log1p(count), 2 * count / np.maximum(degrees * (degrees - 1), 1)]
    return np.stack(columns, axis=1).astype(np.float32)


def _both_ways(edges: scipy.sparse.coo_array) -> scipy.sparse.csr_array:
    return (edges + edges.T).tocsr().astype(np.float32)


def _upward(adjacency: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    """Each edge once, towards its end of higher degree, so that no hub has many that leave it."""
    ranks = np.argsort(np.argsort(np.diff(adjacency.indptr), kind="stable"))
    edges = adjacency.tocoo()
    kept = ranks[edges.row] < ranks[edges.col]
    return scipy.sparse.csr_array(
        (edges.data[kept], (edges.row[kept], edges.col[kept])), adjacency.shape
    )


def _triangles(adjacency: scipy.sparse.csr_array) -> np.ndarray:
    """Counts each at its lowest, its highest and its middle node, a block of rows at a time."""
    upward, count = _upward(adjacency), np.zeros(adjacency.shape[0])
    for first, counts_highest in ((upward, True), (upward.T.tocsr(), False)):
        wedges = np.cumsum(first @ np.diff(upward.indptr).astype(float))
        cuts = np.flatnonzero(np.diff(wedges // _WEDGES_PER_BLOCK)) + 1
        for start, end in zip([0, *cuts], [*cuts, len(count)], strict=True):
            closed = (first[start:end] @ upward).multiply(upward[start:end])
            count[start:end] += closed.sum(axis=1)
            count += closed.sum(axis=0) * counts_highest
    return count
