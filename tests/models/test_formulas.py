"""What no golden file covers: where dropout falls, the models without one, and initialisation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
import scipy.special

import jgcn
from jgcn.models.layers.drop_edge import DropEdge
from jgcn.ops import dropout
from jgcn.ops.hashing import hash_key

DEPTH = 3


@pytest.fixture
def graph(float64):
    return jgcn.Graph.from_edges(*np.random.default_rng(0).integers(20, size=(2, 40)), 20)


@pytest.fixture
def x():
    return np.random.default_rng(1).normal(size=(20, 6))


def drawn(model, graph, x):
    rng = np.random.default_rng(2)
    shapes = jax.eval_shape(model.init, hash_key(0), graph, x)
    return jax.tree.map(lambda leaf: rng.uniform(-0.8, 0.8, leaf.shape), shapes)


def reference(name, family, params, p, x, drop):
    """The formulas in NumPy, in training mode."""
    ogb = family == "ogb"

    def linear(w, h):
        return h @ w["kernel"] + w.get("bias", 0)

    def bn(owner, h):
        normal = (h - h.mean(0)) / np.sqrt(h.var(0) + 1e-5)
        return normal * owner["bn"]["scale"] + owner["bn"]["offset"] if ogb else h

    def act(owner, h):
        return drop(np.maximum(bn(owner, h), 0))

    def identity(w, s, beta):
        return beta * linear(w, s) + (1 - beta) * s

    stacked = params.get("layers", {})
    count = len(jax.tree.leaves(stacked)[0]) if stacked else DEPTH
    layers = [jax.tree.map(lambda a, i=i: a[i], stacked) for i in range(count)]
    if name in ("GCN", "ResGCN", "JKNet", "MLP"):
        p, x = np.eye(len(p)) if name == "MLP" else p, drop(x) if family == "original" else x
        first = act(params, linear(params["first"], p @ x)) if "first" in params else None
        states = [linear(params["stem"], x) if first is None else first]
        for w in layers:
            states.append(
                act(w, linear(w["conv"], p @ states[-1])) + (name == "ResGCN") * states[-1]
            )
        if "last" in params:
            return linear(params["last"], p @ states[-1])
        return linear(params["head"], np.hstack(states) if name == "JKNet" else states[-1])
    if name == "DGCN":
        s, total = linear(params["stem"], x), 0
        s = act(params, s) if ogb else s
        for i, w in enumerate(layers):
            s = p @ s
            h = identity(w["conv"], s, scipy.special.expit(params["beta_logits"][i]))
            total += scipy.special.softmax(params["hop_logits"])[i] * (
                act(w, h) if ogb else h.clip(0)
            )
        return linear(params["head"], total)
    if name == "LinearDGCN":
        alphas, betas = (
            scipy.special.softmax(params["hop_logits"]),
            scipy.special.expit(params["beta_logits"]),
        )
        hops = [np.linalg.matrix_power(p, i + 1) @ x for i in range(DEPTH)]
        terms = [
            a * identity(w["conv"], s, b)
            for a, b, w, s in zip(alphas, betas, layers, hops, strict=True)
        ]
        return linear(params["head"], sum(terms))

    drops_input = family == "original" or (name, family) == ("APPNP", "ogb") or name == "DAGNN"
    h = h0 = linear(params["stem"], drop(x) if drops_input else x)
    h = h0 = h0 if family == "plain" and name != "DAGNN" else h0.clip(0)
    if name == "GCNII":
        h = drop(h) if family == "original" else h
        for number, w in enumerate(layers, start=1):
            h = act(w, identity(w["conv"], 0.9 * p @ h + 0.1 * h0, np.log1p(0.5 / number)))
        return linear(params["head"], h)
    if name == "DAGNN":
        hops = [
            np.linalg.matrix_power(p, i) @ linear(params["head"], drop(h)) for i in range(DEPTH + 1)
        ]
        return sum(scipy.special.expit(linear(params["gate"], s)) * s for s in hops)
    if family == "original":
        h = h0 = linear(params["head"], drop(h))
        for _ in layers:
            h = 0.9 * drop(p) @ h + 0.1 * h0
        return h
    for w in layers:
        h = bn(w, 0.9 * p @ h + 0.1 * h0)
    return linear(params["head"], drop(h) if ogb else h)


@pytest.mark.parametrize(
    ("name", "family"),
    [
        *[(n, f) for n in ("GCN", "APPNP", "GCNII") for f in ("plain", "ogb", "original")],
        *[(n, f) for n in ("ResGCN", "DGCN") for f in ("plain", "ogb")],
        *[(n, "plain") for n in ("LinearDGCN", "JKNet", "DAGNN", "MLP")],
    ],
)
def test_formula_and_where_dropout_falls(graph, x, name, family, monkeypatch):
    # A stand-in that is not idempotent and not linear, so that each δ leaves its own mark.
    monkeypatch.setattr(dropout, "_drop", lambda x, bits, rate: jnp.sin(2 * x))
    model = getattr(jgcn, name)(DEPTH, 8, 3, family=family, dropout=0.5, param_dtype=np.float64)
    variables = drawn(model, graph, x)
    actual, _ = jax.jit(
        lambda *a: model.apply(*a, True, rngs={"dropout": hash_key(0)}, mutable=["batch_stats"])
    )(variables, graph, x)
    p = graph.operator.to_scipy().toarray()
    expected = reference(name, family, variables["params"], p, x, lambda h: np.sin(2 * h))
    np.testing.assert_allclose(actual, expected, atol=1e-10)


@pytest.mark.parametrize(
    "model",
    [
        jgcn.DGCN(2, 8, 3),
        jgcn.DGCN(2, 8, 3, family="ogb"),
        jgcn.GCNII(2, 8, 3),
        jgcn.APPNP(2, 8, 3, family="original"),
        jgcn.DAGNN(2, 8, 3),
        jgcn.GRAND(2, 8, 3),
        jgcn.SAGE(2, 8, 3, stem=True),
    ],
    ids=lambda model: f"{type(model).__name__}-{model.family}",
)
def test_gates_start_at_one_and_multiply_the_features(graph, x, model):
    plain = model.clone(param_dtype=np.float64)
    gated = plain.clone(feature_selection="gates")
    variables = jax.jit(gated.init)(hash_key(0), graph, x)
    stem = variables["params"]["stem"]
    np.testing.assert_array_equal(stem["gates"], np.ones(6))
    gates = stem["gates"] = np.linspace(-1, 2, 6)
    found = jax.jit(gated.apply)(variables, graph, x)
    del stem["gates"]
    np.testing.assert_allclose(found, jax.jit(plain.apply)(variables, graph, x * gates), atol=1e-12)


def test_decay_closes_the_gates_of_features_that_are_noise():
    rng = np.random.default_rng(0)
    labels, features = rng.integers(2, size=300), rng.normal(size=(300, 12))
    features[:, 0] += 3 * labels - 1.5
    data = jgcn.data.from_arrays([0], [1], features, labels)
    model = jgcn.APPNP(1, 8, 2, feature_selection="gates")
    run = jgcn.train(model, data, epochs=300, select="last", weight_decay=0.05)
    gates = np.abs(run.variables["params"]["stem"]["gates"])
    assert gates[0] > 5 * gates[1:].max() and np.median(gates[1:]) < 0.01


def test_dgcns_own_options(graph, x, monkeypatch):
    options = {"stem_relu": True, "stem_dropout": 0.3, "head_dropout": 0.6, "own_weight": 0.7}
    model = jgcn.DGCN(1, 8, 3, param_dtype=np.float64, **options)
    variables, rngs, nodes = drawn(model, graph, x), {"dropout": hash_key(0)}, np.array([7, 2])
    whole = model.apply(variables, graph, x, True, rngs=rngs)
    np.testing.assert_allclose(
        model.apply(variables, graph, x, True, nodes, rngs=rngs), whole[nodes]
    )

    monkeypatch.setattr(dropout, "_drop", lambda x, bits, rate: jnp.sin(rate * x))
    w = variables["params"]
    alpha, beta = scipy.special.softmax(w["hop_logits"])[0], scipy.special.expit(w["beta_logits"])
    s = np.sin(0.3 * (x @ w["stem"]["kernel"] + w["stem"]["bias"]).clip(0))
    kernel = beta * w["layers"]["conv"]["kernel"][0] + (1 - beta) * np.eye(8)
    total = 0.7 * s.clip(0) + alpha * (graph.operator.to_scipy() @ s @ kernel).clip(0)
    expected = np.sin(0.6 * total) @ w["head"]["kernel"] + w["head"]["bias"]
    np.testing.assert_allclose(model.apply(variables, graph, x, True, rngs=rngs), expected)


def test_each_layer_draws_a_mask_of_its_own():
    class Masks(jgcn.MLP):
        def forward(self, ops, x):
            return ops.stack(lambda ops, h, _: (h, ops.drop(h)), x)[1]

    graph = jgcn.Graph.from_edges([], [], 200)
    masks = Masks(3, dropout=0.5).apply(
        {}, graph, np.ones((200, 50)), True, rngs={"dropout": hash_key(0)}
    )
    assert np.abs(np.corrcoef(masks.reshape(3, -1)) - np.eye(3)).max() < 0.05


@pytest.mark.parametrize(
    ("model", "features", "count"),
    [
        (jgcn.GCN(3, 256, 40, family="ogb"), 128, 110_120),  # OGB's own example.
        (jgcn.LinearDGCN(4, 64, 3), 10, 4 * 100 + 2 * 4 + 33),
        (jgcn.GCN(1, 64, 7, family="original"), 10, 70),
        (jgcn.GCN(1, 64, 7), 10, 640 + 65 * 7),
    ],
)
def test_parameter_counts(graph, model, features, count):
    shapes = jax.eval_shape(model.init, hash_key(0), graph, np.ones((20, features)))
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes["params"])) == count


def test_initialisation_has_pytorchs_bounds_and_does_not_depend_on_depth(graph):
    def init(model):
        return jax.jit(model.init)(hash_key(0), graph, np.ones((20, 400)))["params"]

    shallow, deep = init(jgcn.GCNII(2, 64, 7)), init(jgcn.GCNII(5, 64, 7))
    original = init(jgcn.GCN(2, 64, 7, family="original"))
    kernels = deep["layers"]["conv"]["kernel"]
    for values, bound in [
        (deep["stem"]["kernel"], 1 / 20),
        (kernels, 1 / 8),
        (original["first"]["kernel"], np.sqrt(6 / 464)),
    ]:
        assert 0.99 * bound < np.abs(values).max() <= bound * (1 + 1e-6)
        assert np.std(values) == pytest.approx(bound / np.sqrt(3), rel=0.02)
    np.testing.assert_array_equal(shallow["layers"]["conv"]["kernel"], kernels[:2])
    assert abs(np.corrcoef(kernels[0].ravel(), kernels[1].ravel())[0, 1]) < 0.06


@pytest.mark.parametrize("name", ["GCN", "DGCN", "GCNII"])
def test_a_bias_before_batch_norm_has_a_gradient_of_exactly_zero(graph, x, name):
    model, x = getattr(jgcn, name)(DEPTH, 8, 3, family="ogb"), x.astype("f")
    variables = jax.tree.map(np.float32, drawn(model, graph, x))

    def loss(params):
        logits, _ = model.apply(
            {**variables, "params": params}, graph, x, True, mutable=["batch_stats"]
        )
        return jnp.sin(logits).sum()

    gradients = jax.jit(jax.grad(loss))(variables["params"])["layers"]["conv"]
    assert not gradients["bias"].any() and gradients["kernel"].any()


@pytest.mark.parametrize(
    "model", [jgcn.GCN(3, 8, 3), jgcn.SGC(3, 8, 3, family="original"), jgcn.DGCN(3, 8, 3)]
)
def test_shortcuts_leave_the_logits_alone(graph, x, model):
    x = np.where(x > 0.5, x, 0)
    variables, nodes = drawn(model, graph, x), np.array([7, 3, 3])
    apply, sparse = jax.jit(model.apply), jgcn.SparseMatrix.from_scipy(x)
    expected = apply(variables, graph, x)
    np.testing.assert_allclose(
        apply(variables, graph, sparse, nodes=nodes), expected[nodes], atol=1e-12
    )
    np.testing.assert_allclose(
        apply(variables, graph, model.precompute(graph, x)), expected, atol=1e-12
    )


def test_remat_gives_the_same_gradients_in_less_memory():
    graph, x = jgcn.Graph.from_edges(np.arange(499), np.arange(1, 500), 500), np.ones((500, 4), "f")
    graph, found = graph.with_implementation("segment_sum"), []  # A fused layer stores the least.
    for remat in (False, True):
        model = jgcn.ResGCN(24, 24, 3, remat=remat)
        variables = jax.tree.map(lambda a: np.float32(a / 10), drawn(model, graph, x))
        gradient = jax.jit(jax.grad(lambda *a, model=model: model.apply(*a).sum()))
        compiled = gradient.lower(variables, graph, x).compile()
        found.append((compiled(variables, graph, x), compiled.memory_analysis().temp_size_in_bytes))
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-4), found[0][0], found[1][0]
    )
    assert found[1][1] < 0.7 * found[0][1]


def test_masked_nodes_stay_out_of_the_statistics(float64, x):
    edges = np.random.default_rng(0).integers(15, size=(2, 30))
    small = jgcn.Graph.from_edges(*edges, 15)
    padded = jgcn.Graph.from_edges(*edges, 20, node_mask=np.arange(20) < 15)
    model = jgcn.ResGCN(2, 8, 3, family="ogb", pair_norm="pn", param_dtype=np.float64)
    variables = drawn(model, padded, x)
    apply = jax.jit(lambda *a: model.apply(variables, *a, True, mutable=["batch_stats"]))
    (alone, own), (logits, statistics) = apply(small, x[:15]), apply(padded, x)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-10),
        (alone, own),
        (logits[:15], statistics),
    )


def test_drop_edge_keeps_an_exact_count_and_normalises_again(graph):
    def sample(seed, rate):
        thinned = DropEdge(rate).apply({}, graph, True, rngs={"dropout": hash_key(seed)})
        return thinned.weights, thinned.operator.values

    rates = np.resize([0, 0.3, 0.5, 0.9], 400)
    weights, values = map(np.asarray, jax.jit(jax.vmap(sample))(np.arange(400), rates))
    rows, columns = np.asarray(graph.receivers), np.asarray(graph.senders)
    pool = rows != columns
    assert weights[:, ~pool].all()
    np.testing.assert_array_equal(
        weights[:, pool].sum(1), np.round(10 - 10 * rates) * pool.sum() // 10
    )
    assert np.abs(weights[rates == 0.5][:, pool].mean(0) - 0.5).max() < 0.2
    sums = scipy.sparse.csr_array((weights[1], (rows, columns))).sum(1)
    np.testing.assert_allclose(values[1], weights[1] / np.sqrt(sums[rows] * sums[columns]))


def test_wrong_shapes_and_options_are_named(graph, x):
    with pytest.raises(ValueError, match=r"\(20, 20\).*\(19, 6\)"):
        jgcn.GCN(2).init(hash_key(0), graph, x[1:])
    with pytest.raises(ValueError, match="another depth"):
        jgcn.GCNII(3).apply(drawn(jgcn.GCNII(2), graph, x), graph, x)
    with pytest.raises(jgcn.InputError, match="depth must be 1 or more"):
        jgcn.GCN(0)
    with pytest.raises(jgcn.InputError, match="DGCN has no family 'original'"):
        jgcn.DGCN(2, family="original")
