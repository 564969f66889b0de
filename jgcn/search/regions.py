"""How near nodes lie to labels, and the parts of the graph that validation can hold out whole."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph

from jgcn.data import Split, structure

_MOST_CELLS, _MOST_LINKS = 3000, 60_000  # What Louvain's method takes a few seconds for.
_RESOLUTIONS, _LARGEST_SHARE = (64, 16, 4, 1), 0.25


def exposure(adjacency: scipy.sparse.csr_array, known: np.ndarray) -> np.ndarray:
    """[nodes, 2]: how often a random walk is on a `known` node, after one step and after two."""
    step = structure.neighbour_mean(adjacency)
    first = step @ np.bincount(known, minlength=adjacency.shape[0]).astype(float)
    return np.stack([first, step @ first], axis=1)


def exposures(
    adjacency: scipy.sparse.csr_array, folds: Sequence[Split], query: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of the held-out nodes, fold after fold, and of the query nodes, which take turns."""
    by_fold = [exposure(adjacency, fold.train) for fold in folds]
    held_out = np.concatenate([own[fold.valid] for own, fold in zip(by_fold, folds, strict=True)])
    asked = np.stack([own[query] for own in by_fold])
    return held_out, asked[np.arange(len(query)) % len(folds), np.arange(len(query))]


def partitions(adjacency: scipy.sparse.csr_array, labelled: np.ndarray) -> Iterator[np.ndarray]:
    """Yields each node's community, from fine to coarse, until one has many of the labels."""
    import networkx

    cells = _cells(adjacency, labelled)
    members = scipy.sparse.csr_array((np.ones(len(cells)), (cells, np.arange(len(cells)))))
    links = scipy.sparse.triu(members @ adjacency @ members.T).tocoo()
    links.data[links.row == links.col] /= 2
    kept = np.argsort(-links.data, kind="stable")[:_MOST_LINKS]
    graph = networkx.Graph()
    graph.add_weighted_edges_from(
        zip(*(a[kept].tolist() for a in (links.row, links.col, links.data)), strict=True)
    )
    for resolution in _RESOLUTIONS:
        found = np.arange(members.shape[0])
        for part in networkx.community.louvain_communities(graph, resolution=resolution, seed=0):
            found[list(part)] = min(part)
        is_too_coarse = np.bincount(found[cells[labelled]]).max() > _LARGEST_SHARE * len(labelled)
        if is_too_coarse and resolution != _RESOLUTIONS[0]:
            return
        yield found[cells]


def _cells(adjacency: scipy.sparse.csr_array, labelled: np.ndarray) -> np.ndarray:
    """A large graph is first made smaller: each node joins the nearest of some random ones."""
    count, rng = adjacency.shape[0], np.random.default_rng(0)
    if count <= _MOST_CELLS:
        return np.arange(count)
    seeds = np.union1d(*(rng.permutation(nodes)[: _MOST_CELLS // 2] for nodes in (labelled, count)))
    nearest = scipy.sparse.csgraph.dijkstra(
        adjacency, indices=seeds, unweighted=True, min_only=True, return_predecessors=True
    )[2]
    components = scipy.sparse.csgraph.connected_components(adjacency, directed=False)[1]
    return np.unique(np.where(nearest >= 0, nearest, count + components), return_inverse=True)[1]
