"""The models under the settings and transforms of other people's programs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jgcn
from jgcn.models.registry import BUILT_IN, model_class

EXTRAS = {"dropout": 0.3, "input_dropout": 0.1, "drop_edge_rate": 0.2, "pair_norm": "pn_si"}


@pytest.fixture
def inputs():
    rng = np.random.default_rng(0)
    graph = jgcn.Graph.from_edges(*rng.integers(12, size=(2, 20)), 14)
    return graph, rng.normal(size=(14, 5)).astype(np.float32)


def loss(model, variables, graph, x, key):
    logits, _ = model.apply(
        variables, graph, x, True, rngs={"dropout": key}, mutable=["batch_stats"]
    )
    return jnp.sin(logits).sum()


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize(
    ("x64", "dtype", "param_dtype", "result"),
    [
        (False, "bfloat16", "float32", "bfloat16"),
        pytest.param(False, "float32", "bfloat16", "float32", marks=pytest.mark.slow),
        (True, None, "float32", "float32"),
        pytest.param(True, None, "float64", "float64", marks=pytest.mark.slow),
    ],
)
def test_types_are_kept_under_strict_rank_promotion(inputs, name, x64, dtype, param_dtype, result):
    cls, types = model_class(name), {"dtype": dtype, "param_dtype": param_dtype}
    with jax.enable_x64(x64), jax.numpy_rank_promotion("raise"):
        for family in list(cls.families)[-2:]:
            model, key = cls(3, 8, 4, family=family, **EXTRAS, **types), jax.random.PRNGKey(0)
            variables = jax.eval_shape(model.init, key, *inputs)
            value, gradients = jax.eval_shape(
                jax.value_and_grad(lambda *a, model=model: loss(model, *a)), variables, *inputs, key
            )
            assert value.dtype == result
            leaves = jax.tree.leaves(gradients.get("params"))
            assert {str(leaf.dtype) for leaf in leaves} <= {param_dtype}


def test_old_and_new_keys_checkpoint_and_debug_nans_change_nothing(inputs):
    model = jgcn.DGCN(2, 8, 4, family="ogb", **EXTRAS)
    variables = jax.jit(model.init)(jax.random.key(0), *inputs)

    def objective(variables, key):
        return loss(model, variables, *inputs, key)

    expected = jax.jit(jax.grad(objective))(variables, jax.random.key(1))
    with jax.debug_nans(True):
        actual = jax.grad(jax.checkpoint(objective))(variables, jax.random.PRNGKey(1))
    jax.tree.map(lambda a, e: np.testing.assert_allclose(a, e, atol=1e-4), actual, expected)


def test_debug_nans_reports_a_nan_that_is_propagated(inputs):
    graph, x = inputs
    x = jnp.asarray(x).at[0].set(jnp.inf).at[1:].set(-jnp.inf)
    with jax.debug_nans(True), pytest.raises(FloatingPointError):
        jax.jit(jgcn.propagate)(graph, x)
