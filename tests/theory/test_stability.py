import functools
import re

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

from jgcn.common.errors import InputError
from jgcn.graph import Graph
from jgcn.models import GCN
from jgcn.ops import propagate
from jgcn.theory import TheoremModel, lambda_w, measure_stability, theorem_stability

RULES = ["gcn", "resgcn", "appnp", "gcnii", "dgcn"]
TRAIN, TEST = np.split(np.arange(12, dtype=np.int32), [7])


def task(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(12, 3))
    return x / np.linalg.norm(x, axis=1).max(), rng.integers(2, size=12)


def draw_params(rule, seed, depth=2, scale=0.6):
    rng = np.random.default_rng(seed)
    count, head = 1 if rule == "appnp" else depth, rng.normal(size=(3, 1))
    kernels = {f"conv_{i + 1}": scale * rng.normal(size=(3, 3)) for i in range(count)}
    return {**kernels, "head": 0.9 * head / np.linalg.norm(head)}


def as_variables(params):
    return {"params": {name: {"kernel": kernel} for name, kernel in params.items()}}


def dense_scores(rule, params, p, x, alpha=0.7, beta=0.4):
    w = [kernel for name, kernel in params.items() if name != "head"]
    near = [beta * kernel + (1 - beta) * np.eye(3) for kernel in w]
    h = x
    for i in range(2):
        h = {
            "gcn": lambda h, i: np.maximum(p @ h @ w[i], 0),
            "resgcn": lambda h, i: np.maximum(p @ h @ w[i], 0) + h,
            "appnp": lambda h, i: alpha * p @ h + (1 - alpha) * x,
            "gcnii": lambda h, i: np.maximum((alpha * p @ h + (1 - alpha) * x) @ near[i], 0),
            "dgcn": lambda h, i: (p @ x @ near[0] + p @ p @ x @ near[1]) / 2,
        }[rule](h, i)
    return (h @ w[0] if rule == "appnp" else h) @ params["head"]


def small_model(rule, beta=0.4):
    return TheoremModel(rule, depth=2, width=3, propagation_weight=0.7, beta=beta)


@functools.partial(jax.jit, static_argnums=0)
def run_theorem(model, params, graph, x, labels, learning_rate, margin):
    return theorem_stability(
        *(model, as_variables(params), graph, x, labels, TRAIN, TEST),
        learning_rate=learning_rate,
        epochs=10,
        key=jax.random.key(0),
        num_swaps=100,
        margin=margin,
    )


@pytest.mark.parametrize("rule", RULES)
def test_the_theorems_models_match_dense_formulas(float64, random_graph, rule):
    graph, (x, _), params = random_graph(0), task(0), draw_params(rule, 0)
    expected = dense_scores(rule, params, graph.operator.to_scipy().toarray(), x)
    found = jax.jit(small_model(rule).apply)(as_variables(params), graph, x)
    np.testing.assert_allclose(found, expected, atol=1e-14)


@pytest.mark.parametrize("rule", RULES)
def test_every_exchange_stays_under_a_bound_that_is_below_one(float64, random_graph, rule):
    moved = 0
    for seed in range(12):
        graph, params = random_graph(seed, weighted=False), draw_params(rule, seed)
        margin, rate = [1.0, 0.5][seed % 2], 0.1
        # The largest rate, in steps of a factor of 3, at which the theorem says anything.
        while (
            found := run_theorem(small_model(rule), params, graph, *task(seed), rate, margin)
        ).bound.vacuous.any():
            rate /= 3
        change = np.asarray(found.measured.largest_change)
        assert found.head_norm[-1] <= 1
        assert (change <= 10 ** np.asarray(found.bound.log10_epsilon)).all(), seed
        moved += change[-1] > 1e-12
    assert moved >= 10  # A start with no active unit or no correct node has no gradient.


@pytest.mark.parametrize(("rule", "beta", "scale"), [("gcnii", 1e-3, 0.6), ("appnp", 0.4, 1e-6)])
def test_the_papers_constants_are_too_small_in_two_corners(
    float64, random_graph, rule, beta, scale
):
    params = draw_params(rule, 0, scale=scale)
    found = run_theorem(small_model(rule, beta), params, random_graph(0), *task(0), 1e-6, 1.0)
    assert found.head_norm[-1] <= 1
    assert found.measured.largest_change[-1] > 3 * 10 ** found.bound.log10_epsilon[-1]


def test_matches_gradient_descent_written_by_hand(float64, random_graph):
    graph, (x, labels), params = random_graph(1), task(1), draw_params("appnp", 1)
    found = run_theorem(small_model("appnp"), params, graph, x, labels, 0.5, 0.2)
    p = graph.operator.to_scipy().toarray()
    smooth, sign = 0.7 * p @ (0.7 * p @ x + 0.3 * x) + 0.3 * x, 2 * labels - 1

    def train(nodes):
        w, v = params["conv_1"], params["head"][:, 0]
        for _ in range(11):
            f = 1 / (1 + np.exp(-smooth @ w @ v))
            yield f, np.linalg.norm(w, 2), np.linalg.norm(v)
            agreement = sign * (2 * f - 1)
            slope = -sign * 2 * f * (1 - f) / 0.2 * ((agreement > 0) & (agreement < 0.2))
            g = smooth[nodes].T @ slope[nodes] / len(nodes)
            w, v = w - 0.5 * np.outer(g, v), v - 0.5 * w.T @ g

    swaps = found.measured.swaps.tolist()
    assert sorted(swaps) == [[i, j] for i in TRAIN for j in TEST]
    runs = [
        list(train(nodes)) for nodes in [TRAIN, *(np.where(i == TRAIN, j, TRAIN) for i, j in swaps)]
    ]
    f, w_norm, v_norm = (np.array([[seen[k] for seen in run] for run in runs]) for k in range(3))
    agreement = sign * (2 * f[0] - 1)
    ramp = np.clip(1 - agreement / 0.2, 0, 1)
    for value, expected in [
        (found.measured.changes, np.abs(f[1:] - f[0]).max(axis=2).T),
        (found.measured.gap, ramp[:, TEST].mean(axis=1) - ramp[:, TRAIN].mean(axis=1)),
        (found.measured.test_error, (agreement[:, TEST] <= 0).mean(axis=1)),
        (found.constants.weight_norm, np.maximum.accumulate(w_norm.max(axis=0))),
        (found.head_norm, np.maximum.accumulate(v_norm.max(axis=0))),
    ]:
        np.testing.assert_allclose(value, expected, atol=1e-12)
    assert found.measured.largest_change[-1] > 1e-2


class Practical(nn.Module):
    @nn.compact
    def __call__(self, graph, x, train):
        h = propagate(graph, nn.Dense(5, use_bias=False, param_dtype=float)(x))
        h = nn.BatchNorm(
            not train, momentum=0.5, param_dtype=float, force_float32_reductions=False
        )(h)
        return nn.Dense(3, param_dtype=float)(nn.relu(h))


def run_practical(model, graph, x, labels, train=TRAIN, test=TEST):
    variables = jax.jit(model.init, static_argnums=3)(jax.random.key(1), graph, x, False)
    settings = {
        "optimizer": optax.adam(0.05),
        "epochs": 5,
        "num_swaps": 2,
        "key": jax.random.key(0),
    }
    return variables, measure_stability(model, variables, graph, x, labels, train, test, **settings)


def test_the_practical_setting_matches_separate_runs(float64, random_graph):
    model, graph, x, labels = Practical(), random_graph(0), task(0)[0], np.arange(12) % 3
    start, found = run_practical(model, graph, x, labels)
    adam = optax.adam(0.05)

    @jax.jit
    def step(variables, moments, nodes):
        def loss(params):
            given = {**variables, "params": params}
            logits, state = model.apply(given, graph, x, True, mutable=["batch_stats"])
            return -jax.nn.log_softmax(logits)[
                nodes, jax.numpy.asarray(labels)[nodes]
            ].mean(), state

        gradients, state = jax.grad(loss, has_aux=True)(variables["params"])
        updates, moments = adam.update(gradients, moments)
        return {**state, "params": optax.apply_updates(variables["params"], updates)}, moments

    def train(nodes):
        variables, moments = start, adam.init(start["params"])
        for _ in range(5):
            variables, moments = step(variables, moments, nodes)
        return np.asarray(jax.nn.softmax(model.apply(variables, graph, x, False)))

    base = train(TRAIN)
    changes = [np.abs(train(np.where(i == TRAIN, j, TRAIN)) - base).max() for i, j in found.swaps]
    np.testing.assert_allclose(found.changes[-1], changes, atol=1e-10)
    assert found.test_loss[-1] == pytest.approx(-np.log(base[TEST, labels[TEST]]).mean())
    assert found.train_error[-1] == pytest.approx(np.mean(base.argmax(1)[TRAIN] != labels[TRAIN]))


def test_copies_share_their_dropout_masks():
    class DropsWeights(nn.Module):
        @nn.compact
        def __call__(self, graph, x, train):
            kernel = self.param("kernel", nn.initializers.normal(), (3, 2))
            return x @ nn.Dropout(0.5, deterministic=not train)(kernel)

    # All nodes are alike, so only different masks could make the runs differ.
    graph = Graph.from_edges([], [], 12)
    _, found = run_practical(DropsWeights(), graph, np.ones((12, 3)), np.zeros(12, int))
    assert found.train_loss[-1] < 0.9 * found.train_loss[0]
    assert found.largest_change.max() < 1e-6


def test_bad_input(random_graph):
    graph, (x, labels) = random_graph(0), task(0)
    model, params = small_model("gcn"), draw_params("gcn", 0)
    with pytest.raises(InputError, match="labels must be from 0 to 1 on every"):
        run_theorem.__wrapped__(model, params, graph, x, np.arange(12) % 3, 0.1, 1.0)
    with pytest.raises(InputError, match="Use measure_stability"):
        run_theorem(Practical(), params, graph, x, labels, 0.1, 1.0)
    with pytest.raises(InputError, match="Node 6 is in train_nodes and test_nodes"):
        run_practical(model, graph, x, labels, test=np.arange(6, 12))
    with pytest.raises(InputError, match="at least one node"):
        run_practical(model, graph, x, labels, test=np.arange(0))


def test_a_monitor_takes_no_batched_svd_since_those_can_deadlock_a_cpu():
    graph, (x, labels) = Graph.from_edges(np.arange(11), np.arange(1, 12), num_nodes=12), task(0)
    model, key = GCN(num_classes=2, depth=2, width=4), jax.random.key(0)

    def peaks(variables):
        return measure_stability(
            *(model, variables, graph, x, labels, TRAIN, TEST),
            optimizer=optax.sgd(0.1),
            epochs=2,
            key=key,
            num_swaps=2,
            monitor=lambda_w,
        ).peaks

    program = jax.jit(peaks).lower(model.init(key, graph, x, False)).as_text()
    operands = re.findall(r"gesdd.* : \(tensor<([^>]*)>\)", program)
    assert operands and all(shape.count("x") == 2 for shape in operands)
