import jax
import numpy as np
import pytest

from jgcn.common.errors import InputError
from jgcn.graph import Graph
from jgcn.theory import convergence_bound, measure_convergence


def path_case(scale=1e4, width=32, seed=0):
    rng = np.random.default_rng(seed)
    hidden = [scale * rng.normal(size=shape) for shape in [(4, width), (width, width)]]
    graph = Graph.from_edges([0, 1, 2], [1, 2, 3], 4)
    return graph, np.eye(4), rng.normal(size=(4, 1)), [*hidden, np.zeros((width, 1))]


def test_matches_the_conditions_written_out(float64):
    graph, x, y, kernels = path_case(scale=1)
    kernels[2] += 0.1
    radius = np.array([0.5, 1, 2])
    p = graph.operator.to_scipy().toarray()
    h = np.maximum(p @ np.maximum(p @ x @ kernels[0], 0) @ kernels[1], 0)
    alpha, r = np.linalg.svd(h, compute_uv=False)[3], np.linalg.norm(h @ kernels[2] - y)
    lam = np.array([np.linalg.norm(w, 2) for w in kernels]) + radius
    big, s = np.cumprod(lam), np.cumsum(lam**-2)
    ratios = [
        alpha**2 / (16 * 2 * r * np.max(big[2] / (lam * radius))),
        alpha**3 / (32 * 4 * r * lam[2] * big[1] ** 2 * s[1]),
        alpha**2 / (16 * 4 * lam[2] ** 2 * big[1] ** 2 * s[1]),
        min(8 / alpha**2, s[1] / (4 * big[2] ** 2 * s[2] ** 2)) / 1e-3,
    ]
    found = jax.jit(convergence_bound)(graph, x, y, kernels, learning_rate=1e-3, radius=radius)
    np.testing.assert_allclose(10**found.log10_margins, ratios, rtol=1e-9)
    assert found.wide_enough and not found.holds
    constant = 8 / (1e-3 * alpha**2)
    assert 10**found.log10_time_constant == pytest.approx(constant)
    assert 10 ** found.log10_steps_to(1e-3) == pytest.approx(constant * np.log(r**2 / 2 / 1e-3))
    assert found.loss_after(50) == pytest.approx((1 - 1 / constant) ** 50 * r**2 / 2)

    moved = kernels[2] - 1e-6 * h.T @ (h @ kernels[2] - y)
    first, second = measure_convergence(graph, x, y, kernels, learning_rate=1e-6, steps=1)
    assert first == pytest.approx(r**2 / 2)
    assert second < np.sum((h @ moved - y) ** 2) / 2 < first


def test_the_worked_case_holds_with_a_tiny_rate():
    found = jax.jit(convergence_bound)(*path_case())
    assert found.holds
    assert 14 < found.log10_time_constant < 17


@pytest.mark.parametrize("seed", range(3))
def test_the_measured_loss_stays_under_the_promise(float64, seed):
    case = path_case(scale=1e5, seed=seed)
    found = jax.jit(convergence_bound)(*case, radius=np.array([1, 1, 100.0]))
    assert found.holds
    run = jax.jit(measure_convergence, static_argnames="steps")
    losses = run(*case, learning_rate=found.learning_rate, steps=200)
    promised = np.asarray(found.loss_after(np.arange(201)))
    assert promised[-1] < promised[0] * (1 - 1e-11)
    assert (np.asarray(losses)[1:] <= promised[1:]).all()


def test_a_narrow_model_or_twin_nodes_give_no_promise():
    narrow = jax.jit(convergence_bound)(*path_case(width=3))
    assert not narrow.wide_enough and not narrow.holds
    twins = Graph.from_edges([0, 1, 2, 0], [1, 2, 3, 2], 4)
    found = jax.jit(convergence_bound)(twins, *path_case()[1:])
    assert found.wide_enough and not found.holds
    assert found.smallest_singular_value == 0
    assert found.log10_steps_to(1e-3) == np.inf


def test_padding_does_not_count_as_nodes():
    graph, x, y, kernels = path_case()
    padded = Graph.from_edges([0, 1, 2], [1, 2, 3], 40, node_mask=np.arange(40) < 4)
    x_, y_ = (np.pad(a, ((0, 36), (0, 0)), constant_values=5) for a in (x, y))
    found = jax.jit(convergence_bound)(padded, x_, y_, kernels)
    assert found.holds
    expected = jax.jit(convergence_bound)(graph, x, y, kernels)
    np.testing.assert_allclose(found.log10_margins, expected.log10_margins, atol=1e-4)


def test_bad_input():
    graph, x, y, kernels = path_case()
    with pytest.raises(InputError, match="the output kernel last"):
        convergence_bound(graph, x, y, kernels[:2])
    with pytest.raises(InputError, match="one for each kernel"):
        convergence_bound(graph, x, y, kernels, radius=[1, 1])
    with pytest.raises(InputError, match="normalization='symmetric'"):
        convergence_bound(Graph.from_edges([0], [1], 4, normalization="none"), x, y, kernels)
