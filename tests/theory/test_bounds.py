import jax
import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jgcn.common.errors import InputError
from jgcn.theory import BoundConstants, bound_constants, generalization_bound, stability_bound

# L, d, B_w, B_x, γ, η, T, m, α, β
CASES = [
    (2, 4, 1.5, 1, 1, 1e-6, 10, 100, 0.8, 0.25),
    (2, 169, 1, 1, 1, 1e-3, 200, 140, 0.9, 0.1),
    (16, 169, 2, 1, 0.5, 1e-2, 500, 1208, 0.9, 0.1),
    (3, 4, 0.25, 2, 0.5, 1e-3, 50, 50, 0.4, 0.5),
]
# From 60-digit arithmetic: ρ, G and L_f of the first case; log₁₀ ε of each; the first by Table 1.
WORKED = {
    "gcn": ([36, 216, 31536], [-2.745808, 1130.749133, 24594.401315, 28.365450], -3.576071),
    "resgcn": ([64, 384, 99072], [-2.107973, 1156.495477, 24856.647974, 74.755947], -3.054123),
    "appnp": ([4.62, 12.32, 69.2384], [-4.943582, 376.465263, 16694.292720, 1.060189], -5.721839),
    "gcnii": (
        [2.7945, 16.767, 845.565175],
        [-5.026557, 952.052536, 19176.300718, 9.729992],
        -5.806242,
    ),
    "dgcn": ([4, 24, 168], [-4.716370, 445.952139, 17886.781024, 35.001536], -5.494801),
}


def bound(model, depth, d, b_w, b_x, gamma, eta, steps, m, alpha, beta, form="explicit"):
    return stability_bound(
        model,
        BoundConstants(d, b_x, b_w),
        depth=depth,
        learning_rate=eta,
        steps=steps,
        num_train=m,
        margin=gamma,
        propagation_weight=alpha,
        beta=beta,
        form=form,
    )


def exact(model, *case):
    """C₁, C₂, ρ, G, L_f and ε, with no logarithm and no closed form for the sums."""
    n, d, w, x, gamma, eta, steps, m, a, b = map(mpmath.mpf, case)
    r, q = mpmath.sqrt(d), 2 / gamma * (n + 1)
    if model in ("gcn", "resgcn"):
        c1, c2 = (max(1, r * w) if model == "gcn" else 1 + r * w), r * (1 + x)
        k = c1**n * c2
        rho, g, smooth = k, q * k, q * k * ((n + 2) * k + 2)
    elif model == "gcnii":
        wb = b * w + 1 - b
        c1 = max(1, a * r * wb)
        c2 = r + max(b * ((1 - a) * n + a * r), (1 - a) * n * wb + 1) * x
        k = c1**n * c2
        rho, g, smooth = b * k, b * q * k, a * b * q * r * k * ((a * b * n + b * w + 2) * k + 2 * b)
    elif model == "appnp":
        c1, c2 = ((1 - a) * sum((a * r) ** i for i in range(int(n))) + (a * r) ** n) * x, max(1, w)
        rho, g, smooth = c1 * w, 4 / gamma * c1, 4 / gamma * c1 * (c1 * c2 + 1)
    else:
        c1, c2 = r**n * x, max(1, w)
        rho, g, smooth = c1, q * c1, q * c1 * (c1 * c2 + 1)
    epsilon = 2 * eta * rho * g / m * sum((1 + eta * smooth) ** t for t in range(int(steps)))
    return c1, c2, rho, g, smooth, epsilon


@pytest.mark.parametrize("model", WORKED)
def test_worked_values(model):
    constants, epsilons, table = WORKED[model]
    np.testing.assert_allclose(10 ** np.array(bound(model, *CASES[0])[2:5]), constants, rtol=1e-9)
    together = bound(model, *np.array(CASES).T)
    np.testing.assert_allclose(together.log10_epsilon, epsilons, rtol=0, atol=1e-6)
    assert together.vacuous.tolist() == [False, True, True, True]
    assert bound(model, *CASES[0], form="table").log10_epsilon == pytest.approx(table, abs=1e-6)
    traced = jax.jit(jax.vmap(lambda case: bound(model, *case)))(np.array(CASES))
    np.testing.assert_allclose(traced.log10_epsilon, epsilons, rtol=1e-5)


fractions = st.sampled_from([0, 0.1, 0.5, 0.9, 1])
norms = st.sampled_from([0, 1e-3, 0.5, 1, 40])


@given(
    st.tuples(
        st.integers(1, 200),
        st.sampled_from([1, 4, 169, 13162]),
        norms,
        norms,
        st.floats(0.01, 1),
        st.sampled_from([1e-60, 1e-12, 1e-3, 1]),
        st.integers(0, 40),
        st.integers(1, 10**6),
        fractions,
        fractions,
    )
)
def test_matches_exact_arithmetic_also_at_the_edges(case):
    for model in WORKED:
        with mpmath.workdps(60):
            expected = [float(mpmath.log10(value)) for value in exact(model, *case)]
        np.testing.assert_allclose(bound(model, *case), expected, rtol=1e-11, atol=1e-11)
    assert bound("gcn", *case).log10_epsilon <= bound("resgcn", *case).log10_epsilon


def test_says_when_it_is_vacuous():
    assert str(bound("gcn", *CASES[0])) == "ε = 0.0018"
    assert str(bound("gcn", *CASES[1])).startswith("ε = 10^1130.7: vacuous")
    assert bound("gcn", 2, 4, np.nan, *CASES[0][3:]).vacuous


@pytest.mark.parametrize(("log10_epsilon", "vacuous"), [(-5, False), (-1, True), (1130, True)])
def test_generalization_bound(log10_epsilon, vacuous):
    found = generalization_bound(
        log10_epsilon, train_loss=0.1, num_train=600, num_test=1200, margin=0.5
    )
    root_q, log = 20, mpmath.log(20)
    expected = 0.1 + 4 * mpmath.mpf(10) ** log10_epsilon * root_q * mpmath.sqrt(log) + log / root_q
    assert found.log10_error == pytest.approx(float(mpmath.log10(expected)), rel=1e-12)
    assert found.vacuous == vacuous == ("vacuous" in str(found))


def test_constants_from_a_graph_and_weights(golden, golden_graph):
    kernels = list(np.random.default_rng(0).normal(size=(3, 6, 6)))
    expected = [
        9,
        np.linalg.norm(golden["x"], axis=1).max(),
        np.linalg.norm(kernels, 2, (1, 2)).max(),
    ]
    np.testing.assert_allclose(
        jax.jit(bound_constants)(golden_graph, golden["x"], kernels), expected
    )


@pytest.mark.parametrize("normalization", ["symmetric", "random_walk", "none"])
def test_the_root_of_the_degree_bounds_the_row_sums(random_graph, normalization):
    for seed in range(10):
        graph = random_graph(seed, normalization=normalization)
        degree = jax.jit(bound_constants)(graph, np.ones(12), []).max_degree
        assert graph.operator.to_scipy().sum(axis=1).max() <= np.sqrt(degree) * (1 + 1e-6)


def test_bad_input():
    with pytest.raises(InputError, match="Did you mean 'gcnii'"):
        bound("gcniii", *CASES[0])
    with pytest.raises(InputError, match="depth must be at least 1, got 0"):
        bound("gcn", 0, *CASES[0][1:])
    with pytest.raises(InputError, match="beta must be from 0 to 1"):
        bound("gcnii", *CASES[0][:-1], 1.5)
    with pytest.raises(InputError, match="ramp loss"):
        generalization_bound(0, train_loss=1.9, num_train=5, num_test=5)
