from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from jgcn.graph import Graph


@pytest.fixture(scope="session")
def golden():
    return dict(np.load(Path(__file__).parents[1] / "golden" / "operators.npz"))


@pytest.fixture
def golden_graph(golden, float64):
    return Graph.from_edges(*golden["edges"].T, num_nodes=30)


@pytest.fixture(scope="session")
def from_networkx():
    def convert(network, **options):
        edges = np.array(network.edges, dtype=int).reshape(-1, 2)
        return Graph.from_edges(*edges.T, len(network), **options)

    return convert


@pytest.fixture(scope="session")
def random_graph(from_networkx):
    """Makes weighted graphs of one shape, often disconnected, so that JAX compiles once."""

    def make(seed, nodes=12, edges=13, weighted=True, **options):
        weights = np.random.default_rng(seed).lognormal(size=edges) if weighted else None
        return from_networkx(nx.gnm_random_graph(nodes, edges, seed), weights=weights, **options)

    return make


@pytest.fixture(scope="session")
def dense_spectrum():
    """Returns P, the projector on M and λ_L, from a dense decomposition of each component."""

    def decompose(graph):
        p = graph.operator.to_scipy().toarray().astype(np.float64)
        projector, rest = np.zeros_like(p), [0.0]
        for nodes in map(sorted, nx.connected_components(nx.from_numpy_array(p))):
            block = np.ix_(nodes, nodes)
            if p[block].any():
                values, vectors = np.linalg.eigh(p[block])
                projector[block] = np.outer(vectors[:, -1], vectors[:, -1])
                rest.extend(np.abs(values[:-1]))
        return p, projector, max(rest)

    return decompose
