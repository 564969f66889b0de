import functools

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest

from jgcn.common.errors import InputError
from jgcn.graph import Graph, SparseMatrix
from jgcn.theory import dirichlet_energy, smooth_subspace, subspace_distance


def test_matches_the_golden_values(golden, golden_graph):
    states = np.stack([np.linalg.matrix_power(golden["P"], k) @ golden["x"] for k in range(9)])
    for measure, key in [(subspace_distance, "d_M"), (dirichlet_energy, "dirichlet")]:
        values = jax.jit(jax.vmap(measure, (None, 0)))(golden_graph, states)
        np.testing.assert_allclose(values, golden[key], rtol=1e-10)


@pytest.mark.parametrize(
    "options",
    [{}, {"self_loops": False}, {"normalization": "none"}, {"node_mask": np.arange(12) < 9}],
)
def test_matches_a_dense_projection(float64, random_graph, dense_spectrum, options):
    @jax.jit
    def measure(graph, h, subspace):
        return [
            f(graph, h, relative=relative, subspace=subspace)
            for f in (subspace_distance, dirichlet_energy)
            for relative in (False, True)
        ]

    for seed in range(1 if "node_mask" in options else 6):
        graph = random_graph(seed, **options)
        p, projector, _ = dense_spectrum(graph)
        mask = options.get("node_mask", np.ones(12, bool))[:, None]
        h = np.random.default_rng(seed).normal(size=(12, 3)) * mask
        leading = np.eye(12)
        if graph.normalization == "none":
            leading = np.diag(np.diag(p @ projector) / np.diag(projector))
        distance, energy = np.linalg.norm(h - projector @ h), np.trace(h.T @ (leading - p) @ h)
        norm = np.linalg.norm(h)
        np.testing.assert_allclose(
            measure(graph, np.where(mask, h, np.nan), smooth_subspace(graph)),
            [distance, distance / norm, energy, energy / norm**2],
            rtol=1e-8,
        )


def test_components_match_networkx_on_long_shuffled_paths():
    rng = np.random.default_rng(0)
    order, keep = rng.permutation(5000), rng.random(4999) < 0.999
    senders, receivers = order[:-1][keep], order[1:][keep]
    network = nx.empty_graph(5000)
    network.add_edges_from(zip(senders, receivers, strict=True))
    component = np.asarray(smooth_subspace(Graph.from_edges(senders, receivers, 5000)).component)
    found = {frozenset(np.flatnonzero(component == k)) for k in np.unique(component)}
    assert found == set(map(frozenset, nx.connected_components(network)))


def test_maps_over_graphs(random_graph, dense_spectrum):
    graphs = [random_graph(seed) for seed in range(4)]
    h = np.random.default_rng(0).normal(size=(12, 3))
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *graphs)
    np.testing.assert_allclose(
        jax.jit(jax.vmap(subspace_distance, (0, None)))(stacked, h),
        [np.linalg.norm(h - dense_spectrum(graph)[1] @ h) for graph in graphs],
        rtol=1e-5,
    )


def test_is_zero_on_the_subspace_of_a_large_graph_in_float32():
    rng = np.random.default_rng(0)
    graph = Graph.from_edges(*rng.integers(50_000, size=(2, 200_000)), 50_000)
    h = np.sqrt(np.asarray(graph.degrees))[:, None] * [1.0, 3.0]
    assert subspace_distance(graph, h, relative=True) < 3e-7
    assert dirichlet_energy(graph, h, relative=True) < 1e-13


def test_directed_weights_that_give_a_symmetric_operator():
    graph = Graph.from_edges([0, 1], [1, 0], 2, [1.0, 4.0], symmetrize="none", self_loops=False)
    assert subspace_distance(graph, np.ones(2)) < 1e-6


def test_takes_sparse_features(golden, golden_graph):
    distance = jax.jit(subspace_distance)(golden_graph, SparseMatrix.from_scipy(golden["x"]))
    assert distance == pytest.approx(golden["d_M"][0])


def test_gradient_is_the_unit_residual_and_zero_at_zero(random_graph, dense_spectrum):
    graph, h = random_graph(0), np.random.default_rng(0).normal(size=(12, 3))
    rest = h - dense_spectrum(graph)[1] @ h
    gradient = jax.jit(jax.grad(subspace_distance, 1))
    np.testing.assert_allclose(gradient(graph, h), rest / np.linalg.norm(rest), atol=1e-6)
    np.testing.assert_array_equal(gradient(graph, 0 * h), 0)


def test_bad_input():
    edges = functools.partial(Graph.from_edges, [0, 1], [1, 2], 3)
    with pytest.raises(InputError, match="symmetric P"):
        jax.jit(subspace_distance)(edges(symmetrize="none"), np.ones(3))
    with pytest.raises(InputError, match="pass the result as subspace"):
        jax.jit(subspace_distance)(edges(normalization="none"), np.ones(3))
    with pytest.raises(InputError, match="a row for each node"):
        subspace_distance(edges(), np.ones((4, 2)))
