import dataclasses
import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from jgcn.common.errors import InputError
from jgcn.graph import Graph
from jgcn.graph.row_groups import RowGroups
from jgcn.graph.sparse import SparseMatrix, with_row_groups
from jgcn.ops import back_ends, propagate, segments
from jgcn.ops.product import multiply

GENERAL = ["csr", "segment_sum", "deterministic"]
each_back_end = pytest.mark.parametrize("back_end", [*GENERAL, "gather", "dense"])
close = functools.partial(np.testing.assert_allclose, rtol=1e-10, atol=1e-10)


def random_graph(seed, nodes, edges, symmetrize="none"):
    """A weighted graph with repeated edges and isolated nodes, and its matrix from SciPy."""
    rng = np.random.default_rng(seed)
    senders, receivers = rng.integers(max(nodes - 2, 1), size=(2, edges))
    weights = rng.uniform(0.1, 1, edges)
    matrix = scipy.sparse.csr_array((weights, (receivers, senders)), shape=(nodes, nodes))
    if symmetrize == "max":
        matrix = matrix.maximum(matrix.T)
    return Graph.from_edges(senders, receivers, nodes, weights, symmetrize, False, "none"), matrix


def with_values(graph, values):
    return dataclasses.replace(graph, operator=graph.operator.with_values(values))


@pytest.mark.parametrize("back_end", ["csr", "segment_sum"])
@settings(max_examples=12)
@given(
    seed=st.integers(0, 1000),
    nodes=st.integers(1, 60),
    edges=st.integers(0, 400),
    width=st.integers(1, 70),
    symmetrize=st.sampled_from(["none", "max"]),
)
def test_matches_scipy_under_each_transform(back_end, seed, nodes, edges, width, symmetrize):
    with jax.enable_x64(True):
        graph, p = random_graph(seed, nodes, edges, symmetrize)
        x, v = np.random.default_rng(seed).normal(size=(2, nodes, width))

        @jax.jit
        def transforms(graph, x, v):
            def f(x):
                return propagate(graph, x, implementation=back_end)

            gradient = jax.grad(lambda x: jnp.sum(f(x) ** 3) / 3)
            return (
                jax.vmap(f, in_axes=2)(jnp.stack([x, v], axis=2)),
                jax.jvp(f, (x,), (v,)),
                jax.jvp(gradient, (x,), (v,)),
                jax.grad(lambda x: jnp.vdot(gradient(x), v))(x),
            )

        batched, (y, tangent), (gradient, forward), reverse = transforms(graph, x, v)
    close(y, p @ x)
    close(batched, [p @ x, p @ v])
    close(tangent, p @ v)
    close(gradient, p.T @ (p @ x) ** 2)
    close(forward, p.T @ (2 * (p @ x) * (p @ v)))
    close(reverse, p.T @ (2 * (p @ x) * (p @ v)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_kernel_at_every_width(float64, dtype):
    graph, p = random_graph(0, 50, 300)
    widths = [*range(20), 24, 31, 32, 40, 48, 56, 63, 64, 65, 128, 135]
    xs = [np.random.default_rng(0).normal(size=(50, width)).astype(dtype) for width in widths]
    ys = jax.jit(lambda g, xs: [propagate(g, x, implementation="csr") for x in xs])(graph, xs)
    for x, y in zip(xs, ys, strict=True):
        assert y.dtype == dtype
        np.testing.assert_allclose(y, p @ x, atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_kernel_on_a_dense_graph_and_rows_wide_enough_for_strips(float64, dtype):
    graph, p = random_graph(0, 3000, 90_000)
    x = np.random.default_rng(0).normal(size=(2, 3000, 523)).astype(dtype)
    y = jax.vmap(lambda x: propagate(graph, x, implementation="csr"))(x)
    np.testing.assert_allclose(y, [p @ x[0], p @ x[1]], atol=1000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("back_end", [*GENERAL, "gather"])
def test_hub_that_spans_many_tasks_and_chunks(float64, back_end, monkeypatch):
    monkeypatch.setattr(segments, "SMALL_CHUNK", 1)
    nodes = 20_001
    leaves = np.delete(np.arange(nodes), 7000)
    graph = Graph.from_edges(leaves, np.full(nodes - 1, 7000), nodes, normalization="none")
    x = np.random.default_rng(0).normal(size=(nodes, 72))
    expected = x + x[7000]
    expected[7000] = x.sum(0)
    close(propagate(graph.with_implementation(back_end), x), expected)


@settings(max_examples=5)
@given(seed=st.integers(0, 1000), rows=st.integers(1, 40), columns=st.integers(1, 700))
def test_gather_on_rows_of_very_different_lengths(seed, rows, columns):
    rng = np.random.default_rng(seed)
    dense = rng.normal(size=(rows, columns))
    dense *= rng.random(dense.shape) < rng.random((rows, 1)) ** 4
    x, v = rng.normal(size=(columns, 3)), rng.normal(size=(rows, 3))
    with jax.enable_x64(True):
        matrix = with_row_groups(SparseMatrix.from_scipy(scipy.sparse.csr_array(dense)))

        def both(matrix, x, v):
            y, backward = jax.vjp(lambda x: multiply(matrix, x, "gather"), x)
            return y, backward(v)[0]

        lowered = jax.jit(both).lower(matrix, x, v)
        y, gradient = lowered.compile()(matrix, x, v)
    close(y, dense @ x)
    close(gradient, dense.T @ v)
    assert "scatter" not in lowered.as_text()


def test_what_cusparse_is_given(float64):
    """Without a GPU, JAX computes the same call itself."""
    graph, p = random_graph(0, 12, 40)
    x, values = np.random.default_rng(0).normal(size=(3, 12, 5)), graph.operator.values
    y = segments.with_batch_in_width(back_ends.by_cusparse, graph.operator.pattern, values, x)
    close(y, [p @ own for own in x])
    with pytest.raises(InputError, match="NVIDIA"):
        propagate(graph, x[0], implementation="cusparse")


@pytest.mark.parametrize(
    ("back_end", "symmetrize"), [*itertools.product(GENERAL, ["none", "max"]), ("gather", "none")]
)
def test_derivatives_in_the_entries_match_a_dense_product(float64, back_end, symmetrize):
    graph = random_graph(1, 9, 25, symmetrize)[0].with_implementation(back_end)
    x = np.random.default_rng(1).normal(size=(9, 3))

    def sparse(values, x):
        operator = dataclasses.replace(graph.operator, values=values)  # Keeps `symmetric`.
        return multiply(operator, x, back_end)

    def dense(values, x):
        return jnp.zeros((9, 9)).at[graph.receivers, graph.senders].set(values) @ x

    def derivatives(product):
        def loss(values, x):
            return jnp.sin(product(values, x)).sum()

        both = (0, 1)
        return jax.jit(
            lambda *a: (jax.hessian(loss, both)(*a), jax.jacrev(jax.grad(loss, both), both)(*a))
        )(graph.operator.values, x)

    jax.tree.map(close, derivatives(sparse), derivatives(dense))


@pytest.mark.parametrize(
    ("back_end", "outer", "inner"),
    [
        *itertools.product(GENERAL, [(0, None), (None, 0), (0, 0)], [(0, None), (None, 0)]),
        *itertools.product(["gather", "dense"], [(0, None), (None, 0)], [(None, 0)]),
    ],
)
def test_nested_batches_of_a_rectangular_matrix(float64, back_end, outer, inner):
    rng = np.random.default_rng(2)
    matrix = SparseMatrix.from_scipy(scipy.sparse.random_array((7, 11), density=0.3, rng=rng))
    matrix = with_row_groups(matrix) if back_end == "gather" else matrix

    def batched(shape, i):
        return rng.normal(size=(2,) * (outer[i] == 0) + (3,) * (inner[i] == 0) + shape)

    def run(product):
        f = jax.value_and_grad(lambda values, x: jnp.sin(product(values, x)).sum(), (0, 1))
        return jax.jit(jax.vmap(jax.vmap(f, inner), outer))(values, x)

    values, x = batched(matrix.values.shape, 0), batched((11, 5), 1)
    _, rows, columns = matrix.pattern
    jax.tree.map(
        close,
        run(lambda values, x: multiply(matrix.with_values(values), x, back_end)),
        run(lambda values, x: jnp.zeros((7, 11)).at[rows, columns].set(values) @ x),
    )


@each_back_end
def test_batch_of_graphs(float64, back_end):
    options = {"symmetrize": "none", "self_loops": False, "normalization": "none"}
    rings = [Graph.from_edges(np.arange(5), (np.arange(5) + k) % 5, 5, **options) for k in (1, 2)]
    graphs = jax.tree.map(lambda *leaves: jnp.stack(leaves), *rings)
    x = np.arange(5.0)
    y = jax.vmap(lambda graph: propagate(graph, x, implementation=back_end))(graphs)
    close(y, [np.roll(x, 1), np.roll(x, 2)])


def test_steps_and_trailing_axes(float64):
    graph, p = random_graph(3, 12, 40)
    x = np.random.default_rng(3).normal(size=(12, 2, 3))
    for steps in (0, 3):
        power = np.linalg.matrix_power(p.toarray(), steps)
        close(propagate(graph, x, steps), np.einsum("rs,sab->rab", power, x))
    close(propagate(graph, np.arange(12)), p @ np.arange(12))
    with jax.disable_jit():
        close(propagate(graph, x[:, 0]), p @ x[:, 0])


@each_back_end
def test_bfloat16_is_summed_in_float32(back_end):
    nodes = 4097  # In bfloat16, adding ones stalls at 256.
    options = {"symmetrize": "none", "self_loops": False, "normalization": "none"}
    graph = Graph.from_edges(np.arange(1, nodes), np.zeros(nodes - 1, int), nodes, **options)
    y = propagate(graph.with_implementation(back_end), jnp.ones((nodes, 2), jnp.bfloat16))
    assert y.dtype == jnp.bfloat16
    assert y[0].tolist() == [4096, 4096]


@each_back_end
def test_an_index_out_of_range_counts_as_zero(float64, back_end):
    graph, p = random_graph(4, 12, 40)
    graph = graph.with_implementation(back_end)
    pattern = graph.operator.pattern
    columns = pattern.columns.at[:3].set(jnp.array([-1, 12, 2**31 - 1], jnp.int32))
    operator = dataclasses.replace(graph.operator, pattern=pattern._replace(columns=columns))
    p.data[:3] = 0
    x = np.random.default_rng(4).normal(size=(12, 8))
    close(multiply(operator, jnp.asarray(x), back_end), p @ x)


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_exports_without_the_kernel(platform):
    graph, _ = random_graph(5, 20, 60)
    leaves, tree = jax.tree.flatten(graph)

    def loss(leaves, x):
        return jnp.sum(propagate(jax.tree.unflatten(tree, leaves), x, steps=2) ** 2)

    step = jax.jit(jax.vmap(jax.grad(loss, 1), (None, 0)))
    text = jax.export.export(step, platforms=[platform])(leaves, jnp.ones((3, 20, 4))).mlir_module()
    assert "jgcn_csr" not in text
    assert "indices_are_sorted = true" in text
    scatters = [line for line in text.splitlines() if '"stablehlo.scatter"' in line]
    assert scatters and all("indices_are_sorted = true" in line for line in scatters)


@pytest.mark.parametrize("back_end", [*GENERAL, "gather"])
def test_memory_grows_with_nodes_and_not_with_edges(back_end):
    nodes, width = 200_000, 128

    def temporary_bytes(entries):
        def shape(*size, dtype=jnp.int32):
            return jax.ShapeDtypeStruct(size, dtype)

        pattern = segments.Pattern(shape(nodes + 1), shape(entries), shape(entries))
        matrix = SparseMatrix(shape(entries, dtype=jnp.float32), pattern, pattern, shape(entries))
        if back_end == "gather":
            groups = RowGroups.of(np.arange(nodes + 1) * (entries // nodes))
            matrix = dataclasses.replace(matrix, row_groups=(groups, groups))

        def loss(values, x, matrix):
            return jnp.sum(multiply(matrix.with_values(values), x, back_end) ** 2)

        lowered = jax.jit(jax.grad(loss, (0, 1))).lower(
            matrix.values, shape(nodes, width, dtype=jnp.float32), matrix
        )
        return lowered.compile().memory_analysis().temp_size_in_bytes

    # The messages of all 10 million entries would take 50 times a [nodes, width] array.
    assert temporary_bytes(10_000_000) < 8 * nodes * width * 4


def test_wrong_shape_names_both_shapes():
    graph, _ = random_graph(6, 5, 8)
    with pytest.raises(ValueError, match=r"\(5, 5\).*\(4, 3\)"):
        propagate(graph, np.ones((4, 3)))
