"""Each fused kernel alone, against NumPy in float64.

Little is compiled here, so that these tests can also run on an emulated processor.
"""

import jax
import numpy as np
import pytest
import scipy.sparse
import scipy.special

import jgcn
from jgcn.ops import fused_attention, fused_dense, fused_mean, fused_mix, fused_wide, hops, softmax
from jgcn.ops.dropout import DropoutMask
from jgcn.ops.kernels import library
from jgcn.ops.precomputed import Hops
from jgcn.ops.rows import ALL_ROWS, NeededRows
from jgcn.training import compiling
from tests.speed import IS_SLOW

pytestmark = pytest.mark.skipif(not library.has_dense(), reason="no AVX2 or NEON")
slow = pytest.mark.slow
ROWS = 1601  # Two tasks, and a last block with an odd number of rows.
EPSILON = 1e-3
DROPOUT = DropoutMask(np.array([3, 4], np.uint32), np.float32(0.5))


def run(kernel, function, *arguments):
    program = jax.jit(function).lower(*arguments)
    assert f"jgcn_{kernel}" in program.as_text()
    return compiling.compiled(program, jax.devices()[0], compiling.FOR_TINY_ARRAYS)(*arguments)


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(np.float32) for shape in shapes]


def assert_close(actual, expected):
    for found, wanted in zip(actual, expected, strict=True):
        assert found.shape == wanted.shape
        np.testing.assert_allclose(found, wanted, 0, 2e-5 * max(np.abs(wanted).max(initial=0), 1))


@pytest.fixture(scope="module")
def dropped():
    """What plain JAX multiplies by. An element's mask does not depend on the array's size."""
    return np.asarray(jax.jit(DropoutMask.__call__)(DROPOUT, np.ones((ROWS, 200), "f")), float)


@pytest.fixture(scope="module")
def graph():
    """Directed, with degrees from 0 to several vectors' worth."""
    rng = np.random.default_rng(0)
    senders, receivers = rng.integers(ROWS, size=6 * ROWS), ROWS * rng.random(6 * ROWS) ** 2
    return jgcn.Graph.from_edges(senders, receivers.astype(int), ROWS)


def layer_in_numpy(h, kernel, bias, affine, norm, factor):
    """The output; the elements before the ReLU; and the gradients as a function of the output's."""
    y, axis = h @ kernel + bias, {"batch": 0, "layer": 1}.get(norm)
    if norm:
        deviation = np.sqrt(y.var(axis, keepdims=True) + EPSILON)
        standard = (y - y.mean(axis, keepdims=True)) / deviation
        y = standard * affine[0] + affine[1]

    def gradients(d_out):
        d, d_affine = d_out * factor * (y > 0), np.zeros_like(affine)
        if norm:
            d_affine, d = np.stack([(d * standard).sum(0), d.sum(0)]), d * affine[0]
            along = (d * standard).mean(axis, keepdims=True)
            d = (d - d.mean(axis, keepdims=True) - standard * along) / deviation
        return d @ kernel.T, h.T @ d, d.sum(0), d_affine

    return np.maximum(y, 0) * factor, y, gradients


def layers():
    """(columns of S, of the side, of the output). Without the first two, W is the identity."""
    yield from [(50, 0, 50), (51, 51, 51), (7, 0, 21), (0, 0, 3), (64, 0, 64)]
    more = [(1, 0, 2), (120, 0, 127), (16, 0, 100), (113, 0, 64), (0, 0, 50), (3, 70, 117)]
    more += [(5, 9, 12), (64, 64, 64), (32, 16, 48), (128, 0, 128), (17, 0, 33), (56, 0, 56)]
    yield from (pytest.param(*widths, marks=slow) for widths in more)


@pytest.mark.parametrize("norm", [None, "batch", "layer"])
@pytest.mark.parametrize(("own", "more", "width"), list(layers()))
def test_a_layer_and_its_gradients(dropped, own, more, width, norm):
    inputs = own + more or width
    h, kernel, bias, affine, d_out = normal(
        (ROWS, inputs), (inputs, width), width, (2, width), (ROWS, width)
    )
    h[: ROWS // 2, own:] *= h[: ROWS // 2, own:] > 0.5  # In these rows a side's zeros are skipped.
    kernel = kernel if own else np.eye(width, dtype="f")
    hops = np.arange(ROWS, dtype=np.int32) % 7
    rows = ALL_ROWS if norm == "batch" else NeededRows(hops, np.int32(5))
    factor = dropped[:, :width] * (1 if norm == "batch" else hops[:, None] <= 5)
    out, before, gradients = layer_in_numpy(h.astype(float), kernel, bias, affine, norm, factor)
    d_out *= np.abs(before) > 1e-3  # So near the kink, rounding decides the slope.

    def layer(h, kernel, bias, affine):
        s, side = (h[:, :own], h[:, own:]) if more else (h, None)
        options = affine if norm else None, EPSILON, norm == "layer", side
        return fused_dense.dense(s, kernel if own else None, bias, DROPOUT, rows, *options)

    def both_ways(d_out, *arguments):
        found, pull_back, moments = jax.vjp(layer, *arguments, has_aux=True)
        return moments, found, *pull_back(d_out)

    moments, *found = run("dense_backward", both_ways, d_out, h, kernel, bias, affine)
    d_h, d_kernel, d_bias, d_affine = gradients(d_out)
    assert_close(found, [out, d_h, d_kernel * bool(own), d_bias, d_affine])
    if norm == "batch":
        product = h.astype(float) @ kernel
        assert_close(np.asarray(moments), [product.mean(0), product.var(0)])


@pytest.mark.parametrize("norm", [None, "layer"])
def test_nan_stays_in_its_row(norm):
    s, kernel, affine, d_out = normal((5, 50), (50, 50), (2, 50), (5, 50))
    s[2, 0] = d_out[2] = np.nan

    def both_ways(s, d_out):
        options = None, ALL_ROWS, affine if norm else None, EPSILON, bool(norm)
        out, pull_back = jax.vjp(lambda s: fused_dense.dense(s, kernel, affine[0], *options)[0], s)
        return out, *pull_back(d_out)

    for found in run("dense_backward", both_ways, s, d_out):
        assert np.isnan(found[2:3]).all() and np.isfinite(np.delete(np.array(found), 2, 0)).all()


@pytest.mark.parametrize("width", [21, 50, 100, 64])
def test_the_product_of_wide_features(width):
    x, kernel, d_out = normal((ROWS, 301), (301, width), (ROWS, width))
    x *= np.abs(x) > np.linspace(0, 4, ROWS)[:, None]  # From no zeros, to nothing else.

    def both_ways(x, kernel, d_out):
        out, pull_back = jax.vjp(lambda kernel: fused_wide.product(x, kernel), kernel)
        return out, *pull_back(d_out)

    found = run("wide_backward", both_ways, x, kernel, d_out)
    assert_close(found, [x.astype(float) @ kernel, x.astype(float).T @ d_out])


def test_mixing_at_every_length_of_the_last_tile(graph):
    widths = range(1, 131) if IS_SLOW else range(1, 80, 7)
    pairs = normal(*((2, ROWS, width) for width in widths))

    def mix(p, pairs):
        return [fused_mix.mix(p, h, anchor, 0.25, ALL_ROWS) for h, anchor in pairs]

    found = run("csr_mix", mix, graph.operator, [tuple(pair) for pair in pairs])
    p = graph.operator.to_scipy().astype(float)
    assert_close(found, [0.25 * (p @ h) + 0.75 * anchor for h, anchor in pairs])


@pytest.mark.parametrize(("heads", "size", "spread"), [(13, 8, 1), (2, 24, 30)])
def test_attention_and_its_gradients(graph, heads, size, spread):
    z, scores, d_out = normal((ROWS, heads, size), (ROWS, 2, heads), (ROWS, heads, size))
    scores *= spread
    to, by = (np.asarray(part) for part in graph.operator.pattern[1:])

    def summed(at, values):
        total = np.zeros((ROWS, *values.shape[1:]))
        np.add.at(total, at, values)
        return total

    score = scores[by, 0].astype(float) + scores[to, 1]
    slope = np.where(score < 0, 0.2, 1)
    weight = np.exp(score * slope)
    weight /= summed(to, weight)[to]
    out = summed(to, weight[..., None] * z[by])
    d_score = slope * weight * (d_out[to] * (z[by] - out[to])).sum(2)
    d_scores = np.stack([summed(by, d_score), summed(to, d_score)], 1)

    def both_ways(graph, z, scores, d_out):
        def attend(z, scores):
            return fused_attention.attend(graph, z.reshape(ROWS, -1), scores, ALL_ROWS)

        found, pull_back = jax.vjp(attend, z, scores)
        return found.reshape(z.shape), *pull_back(d_out.reshape(ROWS, -1))

    found = run("attention_backward", both_ways, graph, z, scores, d_out)
    assert_close(found, [out, summed(by, weight[..., None] * d_out[to]), d_scores])


def test_the_mean_of_powers(graph, dropped):
    x = scipy.sparse.random_array((ROWS, 150), density=0.1, dtype="f", rng=0)

    def mean(p, x):
        return [fused_mean.mean(p, x, 2, DROPOUT)]

    found = run("power_mean", mean, graph.operator, jgcn.SparseMatrix.from_scipy(x))
    p, h = graph.operator.to_scipy(), x.toarray().astype(float)
    assert_close(found, [(h + p @ h + p @ (p @ h)) / 3 * dropped[:, :150]])


@pytest.mark.parametrize("rectifies", [True, False])
@pytest.mark.parametrize("inputs, width", [(101, 128), (7, 64), (33, 47)])
def test_the_sum_over_hops(inputs, width, rectifies):
    table, kernels, cotangent = normal((300, 4, inputs), (3, inputs, width), (ROWS, width))
    rows = np.random.default_rng(0).integers(0, len(table), ROWS)

    def both(table, kernels, cotangent):
        summed = lambda own: hops.sum_over(Hops(table, None), rows, own, 1, rectifies, True)  # noqa: E731
        out, pull = jax.vjp(summed, kernels)
        return out, *pull(cotangent)

    x = table[rows, 1:].astype(float)
    terms = np.einsum("nki,kio->nko", x, kernels)
    passes = (terms > 0) | (not rectifies)
    expected = (terms * passes).sum(1), np.einsum("nki,nko->kio", x, passes * cotangent[:, None])
    assert_close(run("hops_backward", both, table, kernels, cotangent), expected)


@pytest.mark.parametrize("classes", [2, 8, 47, 9000])
def test_the_cross_entropy_its_gradient_and_the_predicted_class(classes):
    (logits,) = normal((2, 2**17 // classes + 1, classes))
    logits = np.round(4 * logits) + np.float32([[[0]], [[1000]]])  # With ties.
    labels = np.random.default_rng(0).integers(0, classes, logits.shape[1])

    def both(logits):
        losses, pull, predicted = jax.vjp(lambda z: softmax.scored(z, labels), logits, has_aux=True)
        return losses, predicted, *pull(jax.numpy.ones_like(losses))

    logs = scipy.special.log_softmax(logits.astype(float), axis=-1)
    truth = labels[:, None] == np.arange(classes)
    expected = -(logs * truth).sum(-1), logits.argmax(-1), np.exp(logs) - truth
    found = run("softmax_scores", jax.vmap(both), logits)
    assert_close(found, expected)
    np.testing.assert_array_equal(found[1], expected[1])


def test_the_cross_entropy_has_second_derivatives_and_shows_divergence():
    logits, direction = normal((2**15, 4), (2**15, 4))
    logits[:2, 1] = np.nan, np.inf
    labels = np.zeros(len(logits), int)

    def curvature(logits, direction):
        gradient = jax.grad(lambda z: softmax.scored(z, labels)[0].sum())
        return softmax.scored(logits, labels)[0], jax.jvp(gradient, [logits], [direction])[1]

    losses, found = run("softmax_scores", curvature, logits, direction)
    p, v = scipy.special.softmax(logits[2:].astype(float), axis=1), direction[2:]
    assert_close([found[2:]], [p * (v - (p * v).sum(1, keepdims=True))])
    assert not np.isfinite(losses[:2]).any()
