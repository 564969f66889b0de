import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jgcn import models
from jgcn.common.errors import InputError
from jgcn.theory import contraction_rate, lambda_l, subspace_bound, subspace_distance

distance = jax.jit(subspace_distance)


def random_variables(model, graph, x, rng, scale):
    def draw(path, leaf):
        values = scale * rng.normal(size=leaf.shape)
        return (np.abs(values) if path[-1].key == "var" else values).astype(leaf.dtype)

    return jax.tree.map_with_path(draw, jax.eval_shape(model.init, jax.random.key(0), graph, x))


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.floats(0.01, 3), st.floats(0, 1), st.floats(0, 1), st.booleans())
def test_no_layer_exceeds_its_rate(random_graph, seed, scale, alpha, beta, self_loops):
    graph, rng = random_graph(seed, self_loops=self_loops), np.random.default_rng(seed)
    p, lam = graph.operator.to_scipy().toarray(), lambda_l(graph)
    # One column, far from ReLU's kink, brings the inequalities close to equality.
    width = 1 + 2 * (seed % 2)
    h, h0 = rng.normal(size=(2, 12, width)) + 5 * (seed % 3) * np.sqrt(graph.degrees)[:, None]
    h = np.linalg.matrix_power(p, seed % 5) @ h
    w, b = scale * rng.normal(size=(width, width)), np.ones((12, 1)) * rng.normal(size=width)
    mix = alpha * p @ h + (1 - alpha) * h0
    for rule, bias, after in [
        ("sgc", 0 * b, p @ h),
        ("gcn", 0 * b, np.maximum(p @ h @ w, 0)),
        ("gcn", b, np.maximum(p @ h @ w + b, 0)),
        ("resgcn", 0 * b, np.maximum(p @ h @ w, 0) + h),
        ("appnp", 0 * b, mix),
        ("gcnii", 0 * b, np.maximum(beta * mix @ w + (1 - beta) * mix, 0)),
    ]:
        rate, offset = contraction_rate(
            *(rule, lam, np.linalg.norm(w, 2)),
            propagation_weight=alpha,
            beta=beta,
            initial_distance=distance(graph, h0),
            bias_distance=distance(graph, bias),
        )
        slack = 1e-6 * np.linalg.norm(after)
        assert distance(graph, after) <= rate * distance(graph, h) + offset + slack, rule


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("sgc", [0.5, 0, 0]),
        ("dgcn", [0.5, 0, 0]),
        ("gcn", [1.5, 0, np.inf]),
        ("resgcn", [2.5, 0, np.inf]),
        ("appnp", [0.4, 2, 2 / 0.6]),
        ("gcnii", [0.6, 3, 7.5]),
    ],
)
def test_worked_rates(rule, expected):
    found = contraction_rate(rule, 0.5, 3, propagation_weight=0.8, beta=0.25, initial_distance=10)
    np.testing.assert_allclose([*found, found.limit], expected, rtol=1e-6)


def test_a_gcn_meets_its_bound_on_the_slowest_mode(float64, random_graph, dense_spectrum):
    graph = random_graph(3, edges=20)
    p, projector, lam = dense_spectrum(graph)
    values, vectors = np.linalg.eigh(p - projector)
    x = vectors[:, [np.abs(values).argmax()]] + 100 * np.sqrt(graph.degrees)[:, None]
    stack = {"conv": {"kernel": np.array([0.5, 2.0]).reshape(2, 1, 1)}}
    variables = {"params": {"first": {"kernel": np.full((1, 1), 3.0)}, "layers": stack}}
    found = jax.jit(lambda v: subspace_bound(models.GCN(3, 1), v, graph, x))(variables)
    expected = np.cumprod(lam * np.array([3, 0.5, 2]))
    np.testing.assert_allclose([found.distance, 10**found.log10_bound], [expected] * 2, rtol=1e-9)
    np.testing.assert_allclose(10**found.log10_gcn_bound, (3 * lam) ** np.arange(1, 4))


@pytest.mark.parametrize(
    "model",
    [
        models.GCN(4, 3, 2),
        pytest.param(models.GCN(3, 1, 1, family="ogb"), marks=pytest.mark.slow),
        models.ResGCN(3, 1, 1),
        pytest.param(
            models.APPNP(3, 1, 1, family="ogb", propagation_weight=0.3), marks=pytest.mark.slow
        ),
        models.APPNP(3, 2, 1, family="original", propagation_weight=0.3),
        models.GCNII(3, 1, 1, family="ogb", propagation_weight=0.5),
        models.DGCN(3, 1, 1, family="ogb"),
        pytest.param(
            models.GCNII(3, 1, 1, norm="batch", residual="identity"), marks=pytest.mark.slow
        ),
        models.JKNet(3, 1, 1),
    ],
    ids=lambda model: f"{type(model).__name__}-{model.family}",
)
def test_models_stay_under_their_bounds_and_come_close(random_graph, model):
    @jax.jit
    def run(variables, graph, x, lam):
        hidden = models.hidden_states(model, variables, graph, x)
        norms = [jax.numpy.linalg.norm(h) for h in hidden]
        return subspace_bound(model, variables, graph, x, lambda_l=lam), norms

    closest = 0
    for seed in range(30):
        graph, rng = random_graph(seed), np.random.default_rng(seed)
        x = rng.normal(size=(12, 1)).astype(np.float32)
        x = graph.operator.to_scipy() @ x + seed % 2 * 3 * np.sqrt(graph.degrees)[:, None]
        variables = random_variables(model, graph, x, rng, scale=[0.3, 1, 3][seed % 3])
        found, norms = jax.tree.map(np.asarray, run(variables, graph, x, lambda_l(graph)))
        bound = 10**found.log10_bound * (1 + 1e-5) + 1e-6 * np.array(norms) + 1e-30
        assert (found.distance <= bound).all(), seed
        closest = max(closest, np.max(found.distance / bound))
        if type(model) is models.GCN and model.family == "plain":
            assert (found.log10_bound <= found.log10_gcn_bound + 1e-5).all()
    assert closest > 0.4


def test_the_bound_starts_from_the_models_own_first_state(float64, random_graph, dense_spectrum):
    graph, model = random_graph(3, edges=20), models.DGCN(2, 3, stem_relu=True)
    _, projector, lam = dense_spectrum(graph)
    x = np.random.default_rng(0).normal(size=(12, 3))
    variables = random_variables(model, graph, x, np.random.default_rng(1), 1)
    stem = variables["params"]["stem"]
    start = np.maximum(x @ stem["kernel"] + stem["bias"], 0)
    kernels = variables["params"]["layers"]["conv"]["kernel"]
    betas = np.asarray(model.gates(variables["params"])[1])[:, None, None]
    gains = np.linalg.norm(betas * kernels + (1 - betas) * np.eye(3), 2, axis=(1, 2))
    expected = gains * lam ** np.arange(1, 3) * np.linalg.norm(start - projector @ start)
    found = subspace_bound(model, variables, graph, x)
    np.testing.assert_allclose(10**found.log10_bound, expected, rtol=1e-5)


def test_a_step_that_no_description_shows_has_no_bound(random_graph):
    class Doubling(models.GCN):
        def forward(self, ops, x):
            return ops.stack(lambda ops, h, _: (2 * ops.convolve(h),) * 2, x)[0]

    model, graph, x = Doubling(2, 3), random_graph(0), np.eye(12, 3, dtype="f")
    variables = random_variables(model, graph, x, np.random.default_rng(0), 1)
    assert np.isnan(subspace_bound(model, variables, graph, x).log10_bound).all()


def test_pair_norm_has_a_distance_but_no_bound(random_graph):
    model, graph, x = models.GCN(2, 3, pair_norm="pn"), random_graph(0), np.eye(12, 3, dtype="f")
    variables = random_variables(model, graph, x, np.random.default_rng(0), 1)
    found = jax.jit(lambda v: subspace_bound(model, v, graph, x))(variables)
    assert np.isfinite([found.distance, found.log10_gcn_bound]).all()
    assert np.isnan([found.log10_bound, found.rate]).all()


def test_bad_input():
    with pytest.raises(InputError, match="Did you mean 'resgcn'"):
        contraction_rate("res_gcn", 0.9)
    with pytest.raises(InputError, match="propagation_weight must be from 0 to 1"):
        contraction_rate("appnp", 0.9, propagation_weight=9)
