"""A padded model whose scans are cut short, against the model of that depth with no padding."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jgcn
from jgcn.ops.executor import active_layers
from jgcn.ops.kernels import library
from jgcn.ops.padding import skipping_padding

pytestmark = pytest.mark.skipif(not library.available(), reason="no C++ kernels")
DEPTH = 5


def value_and_gradient(model, data):
    def loss(params, others):
        variables, rngs = {"params": params, **others}, {"dropout": jax.random.key(1)}
        z, _ = model.apply(
            variables, data.graph, data.features, True, rngs=rngs, mutable=["batch_stats"]
        )
        return jnp.sum(jnp.sin(z))

    return jax.value_and_grad(loss)


def first_layers(tree, like):
    return jax.tree.map(lambda a, b: a[tuple(map(slice, b.shape))], tree, like)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (jgcn.GCN, {"family": "ogb"}),
        (jgcn.GCNII, {"remat": True, "pair_norm": "pn"}),
        pytest.param(jgcn.DGCN, {"family": "ogb"}, marks=pytest.mark.slow),
        pytest.param(jgcn.APPNP, {"family": "original"}, marks=pytest.mark.slow),
        pytest.param(jgcn.GAT, {"family": "original", "heads": 2}, marks=pytest.mark.slow),
    ],
)
def test_skipped_layers_are_never_computed_and_the_rest_is_the_shallow_model(model, settings):
    data = jgcn.load_dataset("csbm:nodes=60:features=8")
    deep, shallow = (model(depth, 16, 2, dropout=0.3, **settings) for depth in (DEPTH, 3))
    arguments = jax.random.key(0), data.graph, data.features
    variables, shapes = jax.jit(deep.init)(*arguments), jax.eval_shape(shallow.init, *arguments)
    own = first_layers(variables, shapes)
    expected = jax.jit(value_and_gradient(shallow, data))(own.pop("params"), own)

    def poisoned(whole, kept):
        """A layer that is computed and then masked would put these NaNs into the gradients."""
        is_stack = whole.shape != kept.shape and whole.ndim > 1
        return whole.at[len(kept) :].set(jnp.nan) if is_stack else whole

    def padded(params, others, depth):
        return value_and_gradient(deep.clone(active_depth=depth), data)(params, others)

    variables = jax.tree.map(poisoned, variables, shapes)
    found = jax.jit(skipping_padding(padded))(variables.pop("params"), variables, 3)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(found))
    jax.tree.map(
        lambda a, e: np.testing.assert_allclose(a, e, rtol=1e-4, atol=1e-5),
        first_layers(found, expected),
        expected,
    )


@pytest.mark.parametrize("length", [0, 4])
def test_a_stack_that_is_read_whole_is_zero_beyond_the_active_layers(length):
    def products(factors, depth):
        def step(product, each):
            return jnp.where(each[0], product * each[1], product), product * each[1]

        mask = active_layers(jnp.arange(1, length + 1), depth)
        return jax.lax.scan(step, 1.0, (mask, factors))

    factors, cut = np.arange(2.0, length + 2, dtype="float32"), jax.jit(skipping_padding(products))
    for depth in range(length + 1):
        last, each = cut(factors, depth)
        assert last == factors[:depth].prod()
        assert each.tolist() == [*factors[:depth].cumprod(), *[0] * (length - depth)]
