import functools

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import jgcn


def dense_operator(edges, weights, nodes, symmetrize, self_loops, normalization):
    a = np.zeros((nodes, nodes))
    for i, (sender, receiver) in enumerate(edges):
        a[receiver, sender] = 1 if weights is None else a[receiver, sender] + weights[i]
    a = {"max": np.maximum(a, a.T), "sum": a + a.T - np.diag(np.diag(a)), "none": a}[symmetrize]
    if self_loops:
        loop = a[a > 0].mean() if weights is not None and a.any() else 1
        a = a + loop * np.diag(np.diag(a) == 0)
    received, sent = a.sum(1, keepdims=True), a.sum(0, keepdims=True)
    divisor = {"symmetric": np.sqrt(received * sent), "random_walk": received, "none": 1}
    return a / np.where(a > 0, divisor[normalization], 1)


@pytest.mark.parametrize("symmetrize", ["max", "sum", "none"])
@pytest.mark.parametrize("normalization", ["symmetric", "random_walk", "none"])
@given(
    edges=st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=25),
    weighted=st.booleans(),
    self_loops=st.booleans(),
)
def test_operator_matches_a_dense_construction(
    symmetrize, normalization, edges, weighted, self_loops
):
    weights = np.random.default_rng(0).choice([0, 0.3, 1, 7], len(edges)) if weighted else None
    options = symmetrize, self_loops, normalization
    graph = jgcn.Graph.from_edges(*np.reshape(edges, (-1, 2)).T, 7, weights, *options)
    expected = dense_operator(edges, weights, 7, *options)
    np.testing.assert_allclose(graph.operator.to_scipy().toarray(), expected, rtol=1e-6)
    np.testing.assert_allclose(
        graph.operator.transposed().to_scipy().toarray(), expected.T, rtol=1e-6
    )
    assert graph.operator.symmetric or symmetrize == "none" or normalization == "random_walk"


@functools.partial(jax.jit, static_argnums=3)
def traced_products(senders, receivers, weights, options):
    graph = jgcn.Graph.from_edges(senders, receivers, 7, weights, *options)
    product, transpose = jax.vjp(lambda x: jgcn.propagate(graph, x), jnp.eye(7))
    return product, transpose(jnp.eye(7))[0].T


@pytest.mark.parametrize(
    ("weighted", "options"),
    [
        (True, ("max", True, "symmetric")),
        (False, ("sum", True, "random_walk")),
        (True, ("sum", False, "none")),
        (False, ("none", False, "symmetric")),
    ],
)
@given(edges=st.lists(st.tuples(st.integers(-1, 7), st.integers(0, 5)), min_size=16, max_size=16))
def test_traced_edges_match_too_and_those_out_of_range_are_left_out(weighted, options, edges):
    edges = np.array(edges)
    weights = np.random.default_rng(0).choice([0, 0.3, 1, 7], 16) if weighted else None
    inside = (edges[:, 0] >= 0) & (edges[:, 0] < 7)
    expected = dense_operator(edges[inside], weights[inside] if weighted else None, 7, *options)
    np.testing.assert_allclose(traced_products(*edges.T, weights, options), [expected] * 2, 1e-5)


@pytest.mark.parametrize("back_end", ["csr", "segment_sum"])
def test_gradients_reach_the_weights_through_the_normalisation(float64, back_end):
    rng = np.random.default_rng(0)
    edges, weights, x = (
        rng.integers(6, size=(14, 2)),
        rng.uniform(1, 2, 14),
        rng.normal(size=(7, 3)),
    )

    def loss(weights):
        graph = jgcn.Graph.from_edges(*edges.T, 7, weights)
        return jnp.sin(jgcn.propagate(graph, x, 2, back_end)).sum()

    def dense_loss(weights):
        p = dense_operator(edges, weights, 7, "max", True, "symmetric")
        return np.sin(p @ p @ x).sum()

    expected = [
        (dense_loss(weights + h) - dense_loss(weights - h)) / 2e-6 for h in 1e-6 * np.eye(14)
    ]
    np.testing.assert_allclose(jax.jit(jax.grad(loss))(weights), expected, atol=1e-7)


def test_the_unit_of_the_weights_does_not_matter():
    weights = np.array([1.0, 5.0])
    small, large = (jgcn.Graph.from_edges([0, 1], [1, 2], 4, weights * k) for k in (1e-6, 1e6))
    np.testing.assert_allclose(small.operator.values, large.operator.values, rtol=1e-6)


def test_scipy_matrices_are_indexed_by_sender_then_receiver():
    matrix = scipy.sparse.csr_array([[0, 3], [0, 0]])
    graph = jgcn.Graph.from_scipy(matrix, symmetrize="none", self_loops=False, normalization="none")
    assert jgcn.propagate(graph, np.array([1.0, 10.0])).tolist() == [0, 3]


def graphs_tuple():
    senders, receivers = np.array([0, 1, 1, 2]), np.array([1, 0, 2, 1])
    x = np.eye(3, dtype="f")
    return jraph.GraphsTuple(x, None, receivers, senders, None, np.array([3]), np.array([4]))


def test_from_jraph_matches_jraphs_own_convolution():
    original = graphs_tuple()
    expected = jraph.GraphConvolution(lambda x: x, add_self_edges=True)(original).nodes
    graph = jgcn.Graph.from_jraph(original)
    np.testing.assert_allclose(jgcn.propagate(graph, original.nodes), expected, rtol=1e-6)
    out = graph.to_jraph(original.nodes)
    sums = jraph.segment_sum(out.edges[:, None] * out.nodes[out.senders], out.receivers, 3)
    np.testing.assert_allclose(sums, expected, rtol=1e-6)


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["host", "traced"])
def test_padding_has_no_edges_and_no_degree(transform):
    build = transform(functools.partial(jgcn.Graph.from_jraph, padded=True))
    graph = build(jraph.pad_with_graphs(graphs_tuple(), 6, 9))
    assert graph.node_mask.tolist() == [True] * 3 + [False] * 3
    assert graph.degrees.tolist() == [2, 3, 2, 0, 0, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 3], [1, 1], 3), r"senders\[1\] is 3"),
        (([0], [-1], 3), r"receivers\[0\] is -1"),
        (([0.5], [1], 3), "vector of integers"),
        (([0, 1], [1], 3), "must be equal"),
        (([0], [1], 0), "num_nodes must be"),
        (([0], [1], 10**12), "num_nodes must be"),
        (([0], [1], 3, [-1]), "not negative"),
        (([0], [1], 3, [np.nan]), "finite"),
        (([0], [1], 3, None, "maximum"), "Did you mean 'max'"),
    ],
)
def test_bad_edges_are_refused(arguments, message):
    with pytest.raises(jgcn.InputError, match=message):
        jgcn.Graph.from_edges(*arguments)


@pytest.mark.parametrize(("symmetrize", "weight"), [("max", 1), ("sum", 2), ("none", 1)])
def test_an_edge_counts_once_however_often_it_repeats(symmetrize, weight):
    senders, receivers = [0] * 256 + [1] * 128, [1] * 256 + [0] * 128
    graph = jgcn.Graph.from_edges(senders, receivers, 2, None, symmetrize, normalization="none")
    np.testing.assert_array_equal(graph.operator.to_scipy().toarray(), [[1, weight], [weight, 1]])
