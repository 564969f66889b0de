import flax.linen as nn
import jax
import networkx as nx
import numpy as np
import pytest

from jgcn import models
from jgcn.common.errors import InputError
from jgcn.ops import propagate
from jgcn.theory import (
    MEASURES,
    gordon_bound,
    gradient_norms,
    lambda_w,
    layer_expressiveness,
    layer_measures,
)


class Tapering(nn.Module):
    """A user's model, whose layers differ in width."""

    @nn.compact
    def __call__(self, graph, x, train=False):
        for width in (4, 4, 2):
            x = nn.tanh(propagate(graph, nn.Dense(width, use_bias=False)(x)))
            self.sow("intermediates", "hidden", x)
        return x


def tapering(seed, features=3):
    rng = np.random.default_rng(seed)
    kernels = [rng.normal(size=shape) for shape in [(features, 4), (4, 4), (4, 2)]]
    return {"params": {f"Dense_{i}": {"kernel": w} for i, w in enumerate(kernels)}}, kernels


def test_measures_of_a_users_model_over_seeds(random_graph, dense_spectrum):
    graph, x = random_graph(0), np.random.default_rng(0).normal(size=(12, 3))
    p, projector, _ = dense_spectrum(graph)
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), tapering(0)[0], tapering(1)[0])

    def measure(variables, graph):
        return layer_measures(Tapering(), variables, graph, x, ["norm", "subspace_distance"])

    found = jax.jit(jax.vmap(measure, (0, None)))(stacked, graph)
    for seed in range(2):
        h = x
        for layer, kernel in enumerate(tapering(seed)[1]):
            h = np.tanh(p @ h @ kernel)
            expected = [np.linalg.norm(h), np.linalg.norm(h - projector @ h)]
            np.testing.assert_allclose([v[seed, layer] for v in found.values()], expected, 1e-4)


def test_the_default_is_every_measure_that_applies(random_graph):
    model, x = models.DGCN(3, 4, 2), np.ones((12, 3), np.float32)

    def shapes(graph, **options):
        variables = jax.eval_shape(model.init, jax.random.key(0), graph, x)
        found = jax.eval_shape(lambda v: layer_measures(model, v, graph, x, **options), variables)
        return {name: value.shape for name, value in found.items()}

    everything = shapes(random_graph(0), labels=np.arange(12) % 2, nodes=np.arange(6))
    assert everything == dict.fromkeys(MEASURES, (3,))
    directed = shapes(random_graph(0, symmetrize="none"))
    assert set(directed) == {"norm", "mad_neighbors", "mad_all", "numerical_rank", "effective_rank"}
    with pytest.raises(InputError, match="Did you mean 'effective_rank'"):
        shapes(random_graph(0), names=["efective_rank"])


def test_expressiveness_on_a_ladder(from_networkx):
    # A ladder looks the same from both ends and both rails, so its 10 rungs give at most 5 trees.
    graph, rungs = from_networkx(nx.ladder_graph(10)), np.arange(20) % 10
    labels = np.minimum(rungs, 9 - rungs)
    found = jax.jit(
        lambda variables, graph: layer_expressiveness(
            Tapering(), variables, graph, np.full((20, 1), 0.1), labels=labels, nodes=np.arange(20)
        )
    )(tapering(0, features=1)[0], graph)
    assert found.trees.tolist() == [2, 3, 4]
    assert found.normalized_trees.tolist() == found.embeddings.tolist() == [3, 4, 5]
    np.testing.assert_allclose(found.accuracy_ceiling, [0.6, 0.8, 1])
    np.testing.assert_allclose(10**found.log10_tree_bound, [2, 2, 2], rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_kernel_norms_skip_the_head_and_follow_the_stack(scale):
    rng = np.random.default_rng(0)
    first, stack = scale * rng.normal(size=(5, 4)), scale * rng.normal(size=(2, 4, 4))
    tree = {
        "first": {"kernel": first},
        "head": {"kernel": np.ones((4, 2))},
        "layers": {"conv": {"kernel": stack, "bias": np.ones((2, 4))}},
    }
    for function, order in [(lambda_w, 2), (gradient_norms, "fro")]:
        expected = [np.linalg.norm(w, order) for w in (first, *stack)]
        np.testing.assert_allclose(jax.jit(function)(tree), expected, rtol=1e-5)
        assert function({"params": {"head": tree["head"]}}).shape == (0,)


@pytest.mark.parametrize(("n_in", "n_out"), [(64, 64), (300, 16), (16, 100)])
def test_gordons_bound_is_just_above_the_mean_norm(n_in, n_out):
    draws = np.random.default_rng(0).normal(size=(60, n_in, n_out))
    mean = np.linalg.norm(draws, 2, axis=(1, 2)).mean()
    assert 0.94 < mean / np.sqrt(n_in) / gordon_bound(n_in, n_out) < 1
    assert 0.94 < 3 * mean / gordon_bound(n_in, n_out, variance=9) < 1
