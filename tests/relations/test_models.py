"""The models with a term per operator, against dense formulas and PyG."""

import dataclasses
import json
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jgcn
from experiments import depth_sweep, predict
from jgcn.data import from_pandas, graph_for
from tests.speed import slow_but

NODES, WIDTH, CLASSES, DEPTH = 50, 16, 3, 3


def tables(seed=0):
    rng = np.random.default_rng(seed)
    pairs = np.unique(rng.integers(NODES - 1, size=(170, 2)), axis=0)
    edges = pd.DataFrame(pairs, columns=["source", "target"])
    edges["type"], edges["amount"] = rng.choice(["a", "b"], len(pairs)), rng.normal(size=len(pairs))
    nodes = pd.DataFrame(rng.normal(size=(NODES, 5))).add_prefix("x")
    return edges, nodes.assign(label=np.arange(NODES) % CLASSES).rename_axis("id")


def dense_operators(edges, relations, is_mean):
    """Each as (P, its product with the edges' scaled amounts), in the order of their names."""
    amounts = np.arcsinh((edges["amount"] - edges["amount"].mean()) / edges["amount"].std(ddof=0))
    found = []
    for rows in [edges["type"] == t for t in "ab"] if relations == "types" else [edges.index]:
        a, e = np.zeros((2, NODES, NODES))
        cells = edges["target"][rows], edges["source"][rows]
        a[cells], e[cells] = 1, amounts[rows]
        for own, column in ((a, e), (a.T, e.T)):
            received, sent = np.maximum(own.sum(axis=1), 1), np.maximum(own.sum(axis=0), 1)
            p = own / (received[:, None] if is_mean else np.sqrt(np.outer(received, sent)))
            found.append((p, (p * column).sum(axis=1)))
    return found


def by_formula(name, params, x, operators):
    matrices, sums = [p for p, _ in operators], np.stack([s for _, s in operators], axis=1)

    def affine(w, h):
        return h @ w["kernel"] + w.get("bias", 0)

    def of_edges(w):
        return 0 if w is None else sums @ w["kernel"]

    def convolved(w, edge_weights, h):
        terms = sum(p @ h @ own for p, own in zip(matrices, w["relations"], strict=True))
        return jax.nn.relu(affine(w, h) + terms + of_edges(edge_weights))

    def spread(layer, h):
        gates, each = (
            jax.nn.softmax(layer["operators"]["logits"], axis=0),
            [np.eye(NODES), *matrices],
        )
        total = sum(p @ h * own for p, own in zip(each, gates, strict=True))
        shares = sum(p.any(axis=1)[:, None] * own for p, own in zip(each, gates, strict=True))
        return total / shares + of_edges(layer.get("edges"))

    count = len(jax.tree.leaves(params["layers"])[0])
    layers = [jax.tree.map(lambda a, k=k: a[k], params["layers"]) for k in range(count)]
    if name in ("GCN", "ResGCN", "SAGE"):
        h = convolved(params["first"], params.get("first_edges"), x)
        for layer in layers:
            h = convolved(layer["conv"], layer.get("conv_edges"), h) + h * (name == "ResGCN")
        return affine(params["head"], h)
    h = h0 = affine(params["stem"], x)
    total = 0
    for k, layer in enumerate(layers):
        h = spread(layer, h) if name == "DGCN" else 0.9 * spread(layer, h) + 0.1 * h0
        if name != "APPNP":
            beta = (
                jax.nn.sigmoid(params["beta_logits"][k])
                if name == "DGCN"
                else np.log1p(0.5 / (k + 1))
            )
            mapped = jax.nn.relu(beta * h @ layer["conv"]["kernel"] + (1 - beta) * h)
        if name == "DGCN":
            total += jax.nn.softmax(params["hop_logits"])[k] * mapped
        elif name == "GCNII":
            h = mapped
    return affine(params["head"], total if name == "DGCN" else h)


CASES = [
    (name, relations, edge_input)
    for name in ("GCN", "ResGCN", "SAGE", "GCNII", "APPNP", "DGCN")
    for relations, edge_input in (("direction", None), ("types", "columns"))
]


@pytest.mark.parametrize(
    ("name", "relations", "edge_input"), slow_but([CASES[1], CASES[4], CASES[7], CASES[10]], CASES)
)
def test_logits_and_gradients_follow_the_formula(name, relations, edge_input):
    edges, nodes = tables()
    data = from_pandas(edges, nodes, symmetrize="none")
    model = getattr(jgcn, name)(DEPTH, WIDTH, CLASSES, relations=relations, edge_input=edge_input)
    graph, x, asked = graph_for(data, model), data.dense_features(), np.array([3, 20, 49])
    params = jax.jit(model.init)(jax.random.key(0), graph, x)["params"]
    operators = dense_operators(edges, relations, relations == "types" or name == "SAGE")

    def with_gradients(logits):
        return jax.jit(jax.value_and_grad(lambda p: jnp.sum(jnp.sin(logits(p)))))(params)

    found = with_gradients(lambda p: model.apply({"params": p}, graph, x, False, asked))
    wanted = with_gradients(lambda p: by_formula(name, p, x, operators)[asked])
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5, rtol=1e-4), found, wanted)


@pytest.mark.parametrize("relations", ["direction", "types"])
def test_against_pyg(relations):
    torch, pyg = pytest.importorskip("torch"), pytest.importorskip("torch_geometric.nn")
    edges, nodes = tables()
    data = from_pandas(edges, nodes, normalization="random_walk")
    model = jgcn.GCN(DEPTH, WIDTH, CLASSES, family="tuned", relations=relations)
    graph, x = graph_for(data, model), data.dense_features()
    params = model.init(jax.random.key(0), graph, x)["params"]
    index = torch.tensor(edges[["source", "target"]].to_numpy().T)
    types = torch.tensor(2 * (edges["type"] == "b").to_numpy())

    def layer(w, h):
        sizes = w["kernel"].shape
        if relations == "types":
            own = {"weight": w["relations"], "root": w["kernel"], "bias": w["bias"]}
            inputs = h, torch.cat([index, index.flip(0)], 1), torch.cat([types, types + 1])
            return torch.func.functional_call(pyg.RGCNConv(*sizes, 4), own, inputs, strict=True)
        own = {"lin.weight": w["kernel"].T, "lin.bias": w["bias"]}
        for k, side in enumerate(("in", "out")):  # PyG halves each direction.
            own[f"conv_{side}.lin_l.weight"] = 2 * w["relations"][k].T
        conv = pyg.DirGNNConv(pyg.SAGEConv(*sizes, bias=False, root_weight=False))
        return torch.func.functional_call(conv, own, (h, index), strict=True)

    theirs = jax.tree.map(lambda a: torch.tensor(np.array(a), requires_grad=True), params)
    h = layer(theirs["first"], torch.tensor(x)).relu()
    for k in range(DEPTH - 1):
        h = layer({name: w[k] for name, w in theirs["layers"]["conv"].items()}, h).relu()
    logits = h @ theirs["head"]["kernel"] + theirs["head"]["bias"]
    logits.sin().sum().backward()

    def ours(params):
        return model.apply({"params": params}, graph, x)

    np.testing.assert_allclose(ours(params), logits.detach(), atol=2e-5)
    gradients = jax.grad(lambda p: jnp.sin(ours(p)).sum())(params)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b.grad, atol=2e-4), gradients, theirs)


def test_a_typed_sweep_resumes_and_predicts_one_type(ratings, rating_files, capsys):
    flags = [f"--{name}={value}" for name, value in rating_files.items()]
    flags += ["--models=gcn", "--depths=2", "--num_seeds=1", "--width=16", "--out=out"]
    flags += ["--relations=types", "--edge_input=columns"]
    assert depth_sweep.COMMAND.run([*flags, "--epochs=10"]) == 0
    assert depth_sweep.COMMAND.run([*flags, "--epochs=40"]) == 0
    assert "resumes from epoch 10" in capsys.readouterr().err
    assert predict.COMMAND.run(["--results=out", "--output=p.csv"]) == 0
    table = pd.read_csv("p.csv")
    assert table["id"].tolist() == list(range(1, 201))
    assert np.mean(table["class"][150:] == ratings["truth"][150:]) > 0.9

    before = set(pd.read_csv("out/runs.csv")["run_id"])
    ratings["ratings"].assign(stars=lambda own: -own["stars"]).to_csv("ratings.csv", index=False)
    assert depth_sweep.COMMAND.run([*flags, "--epochs=40"]) == 0
    assert not before & set(pd.read_csv("out/runs.csv")["run_id"])


class Signed(nn.Module):
    """Reads one relation by its name, and that relation's first column."""

    depth: int
    width: int
    num_classes: int
    relations = "types"
    edge_input = "columns"

    @nn.compact
    def __call__(self, graph, x, train):
        rated = graph.relations["user:rates:film reversed"]
        stars = jgcn.propagate(rated, jnp.ones((len(x), 1)), weights=rated.columns[:, 0])
        return nn.Dense(self.num_classes)(stars)


def test_a_users_model_reads_the_operators_and_the_columns(rating_files):
    data = jgcn.load_dataset(**rating_files)
    run = jgcn.train(Signed(1, 1, 2), data, epochs=60, learning_rate=0.1)
    assert run.result["test_score"] > 0.9


def test_what_cannot_work_is_refused():
    undirected = jgcn.load_dataset("csbm:nodes=50:features=4")
    model = jgcn.GCN(2, 8, 2, relations="direction")
    with pytest.raises(jgcn.InputError, match="these are undirected"):
        jgcn.train(model, undirected)
    with pytest.raises(jgcn.InputError, match="graph_for"):
        model.init(jax.random.key(0), undirected.graph, undirected.x)
    with pytest.raises(jgcn.InputError, match="have no columns"):
        graph_for(undirected, dataclasses.replace(model, relations="types", edge_input="columns"))
    with pytest.raises(jgcn.InputError, match="GAT has no term per operator"):
        jgcn.GAT(2, 8, 2, relations="types")


@pytest.mark.parametrize("is_directed", slow_but([True], [True, False]))
def test_the_diagnosis_advises_direction_only_where_it_helps(case, is_directed):
    case("direction-unused")
    edges, nodes = pd.read_csv("edges.csv"), pd.read_csv("nodes.csv")
    if not is_directed:
        flip = np.random.default_rng(0).random(len(edges)) < 0.5
        edges[flip] = edges[flip].to_numpy()[:, ::-1]
    data = from_pandas(edges, nodes, label_column="role", synthetic_features="constant")
    jgcn.run_sweep(data, models="gcn", depths=[2], num_seeds=1, epochs=5, width=8, out="out")
    (finding,) = jgcn.diagnosis.diagnose(data, "out", longer_epochs=0)["findings"]
    assert ("relations=direction" in finding["advice"]) == is_directed
    said = json.loads(Path("out/diagnosis.json").read_text())["findings"][0]["reasons"]
    assert any("more than depth" in reason for reason in said) == is_directed
