"""The fused kernels against their twins in plain JAX, through whole models."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jgcn
from jgcn.hashing import hash_key
from jgcn.models.layers.ops import Targets
from jgcn.ops import fused
from jgcn.ops.kernels import library
from jgcn.training.device_data import hops_to

pytestmark = pytest.mark.skipif(not library.has_dense(), reason="the fused kernels need AVX2")
NODES = 1601  # Two tasks, and a last block with an odd number of rows.


@pytest.fixture(scope="module")
def problem():
    """A directed graph so sparse that the first layers reach some of the nodes only."""
    rng = np.random.default_rng(0)
    senders, receivers = rng.integers(NODES, size=(2, 3 * NODES))
    graph = jgcn.Graph.from_edges(senders, receivers, NODES, rng.uniform(1, 2, 3 * NODES), "none")
    nodes = rng.choice(NODES, 25, replace=False)
    targets = Targets(nodes, hops_to(graph, nodes))
    assert 100 < np.sum(targets.hops <= 2) < NODES / 2
    return graph, rng.normal(size=(NODES, 16)).astype(np.float32), targets


@pytest.mark.parametrize(
    "model",
    [
        jgcn.GCN(3, 32, 5, dropout=0.3, bias=True),
        jgcn.GCN(3, 128, 5, dropout=0.5),  # Wide enough to skip what the mask drops.
        jgcn.GCN(4, 32, 5, dropout=0.3, family="ogb", active_depth=3),
        jgcn.ResGCN(3, 16, 5, dropout=0.5, drop_edge_rate=0.3),
        jgcn.APPNP(3, 16, 5, dropout=0.3, family="original"),
        jgcn.GCNII(4, 48, 5, dropout=0.6, family="original", active_depth=3),
        jgcn.GCNII(3, 16, 5, family="ogb", propagation_weight=0.7),
        jgcn.DGCN(3, 16, 5),
        jgcn.DGCN(3, 32, 5, dropout=0.3, family="ogb"),
        jgcn.DAGNN(3, 16, 5, dropout=0.3),
        jgcn.JKNet(3, 16, 5, dropout=0.3),
    ],
    ids=lambda model: f"{type(model).__name__}-{model.family}",
)
def test_logits_gradients_and_statistics_equal_the_twins(problem, model):
    graph, x, targets = problem
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(model.init, jax.random.key(0), graph, x)
    variables = {
        "params": jax.tree.map(
            lambda s: rng.uniform(-0.5, 0.5, s.shape).astype("f"), shapes["params"]
        ),
        "batch_stats": jax.tree.map(
            lambda s: rng.uniform(0.5, 1, s.shape).astype("f"), shapes.get("batch_stats", {})
        ),
    }

    def everything(variables, graph, x, nodes):
        def loss(params):
            logits, statistics = model.apply(
                {**variables, "params": params},
                *(graph, x, True, nodes),
                rngs={"dropout": hash_key(3)},
                mutable=["batch_stats"],
            )
            return jnp.sin(logits).sum(), (logits, statistics)

        gradients = jax.grad(loss, has_aux=True)(variables["params"])
        return gradients, model.apply(variables, graph, x, False, nodes)

    with_kernels = jax.jit(everything).lower(variables, graph, x, targets)
    assert "jgcn_csr_mix" in with_kernels.as_text()
    actual = with_kernels.compile()(variables, graph, x, targets)
    expected = jax.jit(everything)(variables, graph, x, targets.nodes)
    jax.tree.map(
        lambda a, e: np.testing.assert_allclose(a, e, 0, 2e-5 * max(np.abs(e).max(initial=0), 1)),
        actual,
        expected,
    )


def test_variance_survives_a_mean_far_above_it():
    s = (1000 + np.random.default_rng(2).normal(size=(NODES, 16))).astype(np.float32)
    identity, norm = np.eye(16, dtype="f"), np.ones((2, 16), "f")
    _, moments = fused.dense(1e-5, s, identity, norm[0], norm, fused.NO_DROPOUT, fused.EVERYWHERE)
    np.testing.assert_allclose(moments, [s.mean(0, np.float64), s.var(0, np.float64)], 1e-5)


def test_nan_is_not_swallowed_by_the_relu():
    s, bias = np.full((3, 16), np.nan, "f"), np.zeros(16, "f")
    out, _ = fused.dense(
        0.0, s, np.eye(16, dtype="f"), bias, None, fused.NO_DROPOUT, fused.EVERYWHERE
    )
    assert np.isnan(out).all()


def test_mix_on_a_hub_that_spans_tasks():
    nodes = 9001
    graph = jgcn.Graph.from_edges(np.arange(1, nodes), np.zeros(nodes - 1, int), nodes)
    h, anchor = np.random.default_rng(3).normal(size=(2, nodes, 19)).astype(np.float32)
    mixed = fused.mix(graph.operator, h, anchor, np.float32(0.7), fused.EVERYWHERE)
    expected = 0.7 * (graph.operator.to_scipy() @ h.astype(float)) + 0.3 * anchor
    np.testing.assert_allclose(mixed, expected, atol=1e-5)
