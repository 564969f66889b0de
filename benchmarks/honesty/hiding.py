"""Ways in which a graph comes to have only some of its labels."""

from collections.abc import Callable

import networkx
import numpy as np
from scipy.sparse import csr_array

_SHARE, _FEW = 0.3, 50


def at_random(adjacency: csr_array, rng: np.random.Generator) -> np.ndarray:
    return _first(rng.permutation(adjacency.shape[0]))


def by_degree(adjacency: csr_array, rng: np.random.Generator) -> np.ndarray:
    """The nodes with the most neighbours. Ties are broken at random."""
    degrees = np.diff(adjacency.indptr)
    return _first(np.argsort(-degrees - rng.random(len(degrees))))


def by_community(adjacency: csr_array, rng: np.random.Generator) -> np.ndarray:
    """Whole communities by Louvain's method, in a random order. The last is cut short."""
    graph = networkx.from_scipy_sparse_array(adjacency)
    parts = networkx.community.louvain_communities(graph, seed=int(rng.integers(2**31)))
    order = rng.permutation(len(parts))
    return _first(np.concatenate([rng.permutation(sorted(parts[k])) for k in order]))


def fifty(adjacency: csr_array, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(adjacency.shape[0])[:_FEW]


def _first(order: np.ndarray) -> np.ndarray:
    return order[: round(_SHARE * len(order))]


# Each gives the nodes that keep their labels.
WAYS: dict[str, Callable[[csr_array, np.random.Generator], np.ndarray]] = {
    "at random": at_random,
    "by degree": by_degree,
    "by community": by_community,
    "50 labels": fifty,
}
