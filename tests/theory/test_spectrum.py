import jax
import networkx as nx
import numpy as np
import pytest

from jgcn.common.errors import InputError
from jgcn.graph import Graph
from jgcn.theory import lambda_l


def test_matches_the_golden_value(golden, golden_graph):
    assert lambda_l(golden_graph) == pytest.approx(golden["lambda"], abs=1e-12)


@pytest.mark.parametrize("normalization", ["symmetric", "none"])
@pytest.mark.parametrize("self_loops", [True, False])
def test_matches_a_dense_solver(float64, dense_spectrum, from_networkx, normalization, self_loops):
    for seed in range(80):
        rng = np.random.default_rng(seed)
        nodes = int(rng.integers(1, 8 if seed % 2 else 90))
        network = nx.gnp_random_graph(nodes, rng.uniform(0, 5) / nodes, seed)
        graph = from_networkx(
            network,
            weights=rng.lognormal(size=len(network.edges)) if seed % 3 else None,
            node_mask=None if seed % 5 else rng.random(nodes) < 0.8,
            normalization=normalization,
            self_loops=self_loops,
        )
        assert lambda_l(graph) == pytest.approx(dense_spectrum(graph)[2], abs=1e-8), seed


@pytest.mark.parametrize(
    ("network", "options", "expected"),
    [
        (nx.empty_graph(1), {}, 0),
        (nx.empty_graph(5), {}, 0),
        (nx.empty_graph(5), {"self_loops": False}, 0),
        (nx.complete_graph(50), {}, 0),
        (nx.complete_graph(50), {"self_loops": False}, 1 / 49),
        (nx.path_graph(2), {"self_loops": False}, 1),
        (nx.complete_bipartite_graph(30, 40), {"self_loops": False}, 1),
        (nx.complete_bipartite_graph(30, 30), {}, 29 / 31),  # The negative end is the larger.
        (nx.disjoint_union_all([nx.cycle_graph(6)] * 30), {}, 2 / 3),
        (nx.cycle_graph(6), {"normalization": "random_walk"}, 2 / 3),
        (nx.cycle_graph(6), {"normalization": "none"}, 2),
        (nx.cycle_graph(4000), {}, (1 + 2 * np.cos(2 * np.pi / 4000)) / 3),
    ],
)
def test_closed_forms(from_networkx, network, options, expected):
    assert lambda_l(from_networkx(network, **options)) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("options", [{"symmetrize": "none"}, {"normalization": "random_walk"}])
def test_refuses_an_asymmetric_operator(options):
    with pytest.raises(InputError, match="symmetric P"):
        lambda_l(Graph.from_edges([0, 1], [1, 2], 3, **options))


def test_refuses_a_traced_graph():
    with pytest.raises(InputError, match="outside jit"):
        jax.jit(lambda_l)(Graph.from_edges([0], [1], 2))
