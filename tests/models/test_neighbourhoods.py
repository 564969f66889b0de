"""SAGE, GAT, GRAND, label propagation and the operations on edges, against dense NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

import jgcn
from jgcn.ops import dropout
from jgcn.ops.hashing import hash_key
from jgcn.sweep.grid import Grid

NODES, WIDE = 20, {"param_dtype": np.float64}


@pytest.fixture
def graph(float64):
    """Directed and weighted. Its last node has only its loop."""
    rng = np.random.default_rng(0)
    edges = rng.integers(NODES - 1, size=(2, 50))
    return jgcn.Graph.from_edges(*edges, NODES, rng.uniform(1, 3, 50), "none")


@pytest.fixture
def x():
    return np.random.default_rng(1).normal(size=(NODES, 6))


def dense(graph, values):
    matrix = np.zeros((NODES, NODES, *np.shape(values)[1:]))
    matrix[graph.receivers, graph.senders] = values
    return matrix


def applied(model, graph, x, train=False):
    rng = np.random.default_rng(2)
    shapes = jax.eval_shape(model.init, hash_key(0), graph, x)
    variables = jax.tree.map(lambda leaf: rng.uniform(-0.8, 0.8, leaf.shape), shapes)
    apply = jax.jit(lambda *a: model.apply(*a, train, rngs={"dropout": hash_key(0)}))
    return variables.get("params"), apply(variables, graph, x)


def attended(a, z, vectors):
    z = z.reshape(NODES, *vectors.shape[1:])
    sent, received = np.einsum("nhs,ehs->enh", z, vectors)
    scores = received[:, None] + sent[None]
    scores = np.where(a[..., None] > 0, np.maximum(scores, 0.2 * scores), -np.inf)
    return np.einsum("rnh,nhs->rhs", softmax(scores, axis=1), z).reshape(NODES, -1)


@pytest.mark.parametrize("name", ["GCN", "SAGE", "GAT"])
def test_the_tuned_layer(graph, x, name, monkeypatch):
    monkeypatch.setattr(dropout, "_drop", lambda x, bits, rate: jnp.sin(2 * x))
    options = {"family": "tuned", "norm": "layer", "residual": "linear", "stem": True}
    options |= {"heads": 2} if name == "GAT" else {}
    params, found = applied(
        getattr(jgcn, name)(2, 8, 3, dropout=0.5, **options, **WIDE), graph, x, True
    )
    a, h = (
        dense(graph, graph.weights),
        np.sin(2 * (x @ params["stem"]["kernel"] + params["stem"]["bias"])),
    )
    for i in range(2):
        w, norm = (jax.tree.map(lambda a, i=i: a[i], params["layers"][k]) for k in ("conv", "ln"))
        z = h @ w["kernel"]
        if name == "GAT":
            z = attended(a, z, w["attention"])
        elif name == "SAGE":
            z = a @ z / a.sum(1, keepdims=True) + h @ w["root"] + w["bias"]
        else:
            z = graph.operator.to_scipy() @ z + w["bias"]
        z = z + h @ w["skip"] + w["skip_bias"]
        z = (z - z.mean(1, keepdims=True)) / np.sqrt(z.var(1, keepdims=True) + 1e-5)
        h = np.sin(2 * (z * norm["scale"] + norm["offset"]).clip(0))
    np.testing.assert_allclose(
        found, h @ params["head"]["kernel"] + params["head"]["bias"], atol=1e-10
    )


@pytest.mark.parametrize("rate", [0, 0.3])
def test_grand(graph, x, rate, monkeypatch):
    monkeypatch.setattr(dropout, "_drop", lambda x, bits, rate: rate * x + 1)
    model = jgcn.GRAND(3, 8, 3, dropout=0.5, mean_dropout=rate, **WIDE)
    params, found = applied(model, graph, x, True)
    p = graph.operator.to_scipy().toarray()
    mean = np.mean([np.linalg.matrix_power(p, k) @ x for k in range(4)], axis=0)
    mean = rate * mean + 1 if rate else mean
    h = 0.5 * (0.5 * mean @ params["stem"]["kernel"] + params["stem"]["bias"]).clip(0) + 1
    np.testing.assert_allclose(found, h @ params["head"]["kernel"] + params["head"]["bias"])


@pytest.mark.parametrize(
    ("by", "left", "right"), [("both", 0.5, 0.5), ("sender", 0, 1), ("receiver", 1, 0)]
)
def test_label_propagation(graph, by, left, right):
    y = np.eye(NODES)[:, :3] + np.eye(NODES)[:, 3:6]
    a = dense(graph, graph.weights) * (1 - np.eye(NODES))
    p, h = a / a.sum(1).clip(1e-9)[:, None] ** left / a.sum(0).clip(1e-9) ** right, y
    for _ in range(5):
        h = np.minimum(0.8 * p @ h + 0.2 * y, 1)
    model = jgcn.LabelPropagation(5, propagation_weight=0.8, normalize_by=by)
    np.testing.assert_allclose(applied(model, graph, y)[1], h, atol=1e-12)


def test_edge_softmax_and_weights_with_their_gradients(graph, x):
    scores = 300 * np.random.default_rng(3).normal(size=(graph.num_edges, 3))
    x, is_edge = x.reshape(NODES, 3, 2), dense(graph, 1.0)[..., None] > 0

    def ours(scores, x):
        return jgcn.propagate(graph, x, weights=jgcn.edge_softmax(graph, scores))

    def theirs(scores, x):
        full = jnp.zeros((NODES, NODES, 3)).at[graph.receivers, graph.senders].set(scores)
        return jnp.einsum("rnh,nhs->rhs", jax.nn.softmax(full, 1, where=is_edge), x)

    np.testing.assert_allclose(ours(scores, x), theirs(scores, x), atol=1e-12)
    found = [
        jax.grad(lambda *a, f=f: jnp.sin(f(*a)).sum(), (0, 1))(scores / 300, x)
        for f in (ours, theirs)
    ]
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-12), *found)
    with pytest.raises(ValueError, match=r"\[edges\] or \[edges, heads\]"):
        jgcn.propagate(graph, x, weights=scores[1:])


@pytest.mark.parametrize("implementation", ["auto", "segment_sum"])
def test_attention_holds_no_array_of_edges_by_width(implementation):
    nodes, heads = 2000, 2
    edges = np.random.default_rng(0).integers(nodes, size=(2, 200 * nodes))
    graph = jgcn.Graph.from_edges(*edges, nodes).with_implementation(implementation)

    def loss(scores, x, graph):
        return jnp.sin(jgcn.propagate(graph, x, weights=jgcn.edge_softmax(graph, scores))).sum()

    def memory(width):
        shapes = (graph.num_edges, heads), (nodes, heads, width // heads)
        arguments = [jax.ShapeDtypeStruct(shape, "float32") for shape in shapes]
        compiled = jax.jit(jax.grad(loss, (0, 1))).lower(*arguments, graph).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    # One array of edges × width would be some 360 of nodes × width.
    assert memory(1024) - memory(128) < 20 * nodes * 1024 * 4


def test_heads_must_divide_the_width():
    with pytest.raises(jgcn.InputError, match="3 heads share its width, 64"):
        Grid("gat:heads=3", [2], {}, [0]).runs()


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(jgcn.InputError, match="Cannot register 'sage'"):
        jgcn.register_model("sage", jgcn.MLP)
