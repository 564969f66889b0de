"""Whole graphs, from the files to the page and `predict`."""

import json

import jax
import jraph
import numpy as np
import optax
import pandas as pd
import pytest
from scipy.special import softmax

import jgcn
from experiments import depth_sweep, describe, diagnose, predict
from jgcn.models import registry
from jgcn.training import steps
from jgcn.training.config import TrainConfig
from jgcn.training.device_data import DeviceData
from jgcn.training.streams import init_key


def graphs(count=60):
    """Rings and stars, whose features are noise."""
    rng, found = np.random.default_rng(0), []
    for label, size in zip(np.arange(count) % 2, rng.integers(4, 12, count), strict=True):
        senders = np.arange(label, size)
        receivers = 0 * senders if label else (senders + 1) % size
        features = np.c_[rng.normal(0, 0.1, size).round(3), np.ones(size)].astype("float32")
        sizes = np.array([size]), np.array([len(senders)])
        found.append(
            jraph.GraphsTuple(features, None, receivers, senders, np.array([label]), *sizes)
        )
    return found


def tables():
    whole = jraph.batch_np(graphs())
    members = np.repeat(np.arange(60), whole.n_node)
    nodes = {"id": 1 + np.arange(len(members)), "graph_id": 1 + members, "noise": whole.nodes[:, 0]}
    nodes |= {"kind": np.arange(len(members)) % 2, "label": whole.globals[members]}
    return pd.DataFrame({"source": whole.senders, "target": whole.receivers}) + 1, pd.DataFrame(
        nodes
    )


def write_tu(folder, **options):
    (edges, nodes), _ = tables(), folder.mkdir()
    parts = {"A": edges, "graph_indicator": nodes["graph_id"], "node_attributes": nodes["noise"]}
    parts |= {
        "node_labels": nodes["kind"],
        "graph_labels": 2 * nodes.groupby("graph_id")["label"].first() - 1,
    }
    for name, table in parts.items():
        table.to_csv(folder / f"SET_{name}.txt", header=False, index=False, **options)
    return folder


@pytest.fixture(scope="module")
def data():
    return jgcn.data.from_jraph(graphs())


def test_each_source_gives_the_same_graphs_and_folds(data, tmp_path):
    edges, nodes = tables()
    labels = nodes.groupby("graph_id")["label"].first().reset_index()[::-1]
    unlabelled = nodes.drop(columns="label")
    tu = jgcn.load_dataset(write_tu(tmp_path / "tu", lineterminator="\r\n"), task="graph")
    assert tu.class_names == ("-1", "1")
    np.testing.assert_allclose(tu.features, np.c_[nodes["noise"], 1 - nodes["kind"], nodes["kind"]])
    for other in (
        tu,
        jgcn.data.from_pandas(edges, nodes, task="graph"),
        jgcn.data.from_pandas(
            edges, unlabelled, labels=labels.reset_index(drop=True), task="graph"
        ),
        jgcn.data.from_pandas(edges, nodes.rename(columns={"graph_id": "mol"}), graph_column="mol"),
    ):
        assert other.predicts == "graph" and other.labels.tolist() == [0, 1] * 30
        assert other.features.shape[1] == (3 if other is tu else 2)
        np.testing.assert_array_equal(other.examples.members, nodes["graph_id"] - 1)
        assert (other.graph.operator.to_scipy() != data.graph.operator.to_scipy()).nnz == 0
    assert sorted(np.concatenate([split.test for split in data.splits])) == [*range(60)]
    for split in data.splits:
        assert sorted(np.concatenate(split)) == [*range(60)]
        assert [data.labels[part].sum() for part in split] == [24, 3, 3]


def test_an_epochs_batches_are_the_training_graphs_once_each():
    edges, nodes = tables()
    data = jgcn.data.from_pandas(
        edges, nodes.sample(frac=1, random_state=0).set_index("id"), task="graph"
    )
    config, members = (
        TrainConfig.of({"batch_size": 10, "seed": 3}, "float32"),
        data.examples.members,
    )
    whole = DeviceData.from_dataset(data)

    def pooled(number):
        own = steps.pieces(config, whole, jax.random.key(0)).take(number, True)
        train, h = own.split_of(0).train, jgcn.propagate(own.graph, own.features, 2)
        return own.readout(h, train.nodes, config), train.labels, train.present

    rows, labels, present = map(np.array, jax.jit(lambda: jax.lax.map(pooled, np.arange(5)))())
    p, train = data.graph.operator.to_scipy().toarray(), data.splits[3].train
    wanted = np.array([(p @ p @ data.features)[members == k].mean(axis=0) for k in train])
    found, wanted = np.c_[rows[present], labels[present]], np.c_[wanted, data.labels[train]]
    np.testing.assert_allclose(
        found[found[:, 0].argsort()], wanted[wanted[:, 0].argsort()], atol=1e-5
    )


def gin_by_hand(params, a, x):
    """In training mode."""

    def affine(h, own):
        return h @ own["kernel"] + own["bias"][None]

    def norm(h, own):
        h = (h - h.mean(axis=0)[None]) / (h.var(axis=0)[None] + 1e-5) ** 0.5
        return jax.nn.relu(h * own["scale"][None] + own["offset"][None])

    h = affine(x, params["stem"])
    for k in range(2):
        own = jax.tree.map(lambda each, k=k: each[k], params["layers"])
        h = norm(affine(norm(affine(a @ h, own["inner"]), own["inner_bn"]), own["conv"]), own["bn"])
    return affine(h, params["head"])


def test_training_follows_dense_gin_on_the_training_graphs_alone(data):
    model, train = jgcn.GIN(2, 8, 2), data.splits[0].train
    run = jgcn.train(model, data, epochs=4, optimizer="sgd", learning_rate=0.02, readout="sum")
    rows = np.isin(data.examples.members, train)
    a = (data.graph.operator.to_scipy().toarray() > 0)[rows][:, rows].astype("float32")
    pool = (train[:, None] == data.examples.members[rows]).astype("float32")

    def loss(params):
        logits = pool @ gin_by_hand(params, a, data.features[rows]) + params["readout_offset"]
        return optax.softmax_cross_entropy_with_integer_labels(logits, data.labels[train]).mean()

    def step(params, _):
        value, gradients = jax.value_and_grad(loss)(params)
        return jax.tree.map(lambda p, g: p - 0.02 * g, params, gradients), value

    params = jax.jit(model.init)(init_key(0), data.graph, data.features)["params"]
    params["readout_offset"] = np.zeros((1, 2), "float32")
    np.testing.assert_allclose(
        run.curves["step_loss"], jax.lax.scan(step, params, length=4)[1], rtol=2e-3
    )


def test_a_graph_may_have_a_value():
    some = graphs()
    sizes = np.array([own.n_node[0] for own in some]) + 0.5
    data = jgcn.data.from_jraph(some, sizes)
    run = jgcn.train(jgcn.GCN(1, 8, 1), data, readout="sum", batch_size=16, learning_rate=0.03)
    assert data.task == "regression" and run.result["test_score"] > 0.8
    assert np.corrcoef(run.predict(data)[:, 0], sizes)[0, 1] > 0.9


@pytest.mark.slow
def test_every_model_trains_and_a_batch_of_seeds_changes_nothing(data):
    models = [name for name in registry.BUILT_IN if name != "label_propagation"]
    how = {"epochs": 5, "width": 8, "batch_size": 16, "dropout": 0.0, "num_seeds": 2}
    alone = jgcn.run_sweep(data, [*models, "gcn:relations=direction"], [2], **how)
    assert (alone["status"] == "done").all()
    together = jgcn.run_sweep(
        data, "gcn", [2], batching="seeds", implementation="segment_sum", **how
    )
    np.testing.assert_allclose(
        together["final_train_loss"], alone["final_train_loss"][:2], rtol=1e-4
    )


def test_from_a_folder_to_the_page_the_diagnosis_and_predictions(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    files = [f"--dataset={write_tu(tmp_path / 'tu')}", "--task=graph", "--split=folds:3"]
    flags = ["--models=gcn", "--depths=2", "--num_seeds=2", "--epochs=80", "--width=16"]
    flags += ["--batch_size=8", "--dropout=0"]
    assert depth_sweep.COMMAND.run([*files, *flags, "--out=out"]) == 0
    assert pd.read_csv("out/runs.csv")["test_score"].min() > 0.8
    assert diagnose.COMMAND.run(["--results=out", "--longer_epochs=0"]) == 0
    assert "Not judged: over-smoothing" in capsys.readouterr().out
    (finding,) = json.loads((tmp_path / "out/diagnosis.json").read_text())["findings"]
    assert finding["evidence"]["graph_gain"] > 0.2

    assert predict.COMMAND.run(["--results=out", "--output=all.csv"]) == 0
    table, run = pd.read_csv("all.csv"), jgcn.load_run("out")
    assert table["id"].tolist() == [*range(1, 61)]
    x, one = jgcn.load_dataset("tu", task="graph").features, graphs()[0]
    alone = jgcn.Graph.from_edges(one.senders, one.receivers, len(one.nodes))
    logits = run.model.apply(run.variables, alone, x[: len(one.nodes)]).mean(axis=0)
    np.testing.assert_allclose(table[["p_-1", "p_1"]].iloc[0], softmax(logits), atol=1e-5)
    assert jgcn.load_predictor("out").predict(nodes=[7])["p_1"][0] == pytest.approx(
        table["p_1"][6], abs=1e-5
    )
    assert describe.COMMAND.run(files) == 0 and "Graphs by class" in capsys.readouterr().out
    assert depth_sweep.COMMAND.run([*files, *flags, "--dry_run"]) == 0


def test_what_cannot_work_is_refused(data, tmp_path):
    edges, nodes = tables()
    for tables_, message in [
        ((edges, nodes.drop(columns="graph_id")), "--graph_column"),
        ((edges, nodes.assign(label=nodes["id"] % 2)), "graph '1' differ in their labels"),
        ((edges.assign(target=edges["target"].clip(lower=2) % 400), nodes), "different graphs"),
        ((edges, nodes.assign(graph_id=nodes["graph_id"].mask(nodes["id"] == 3))), "row 3"),
    ]:
        with pytest.raises(jgcn.InputError, match=message):
            jgcn.data.from_pandas(*tables_, task="graph")
    path = write_tu(tmp_path / "tu") / "SET_node_labels.txt"
    faults = {"1\n0\n": "has 2 lines", "a\n": "must hold numbers", "1\nnan\n": "row 2: a number"}
    for content, message in faults.items():
        path.write_text(content)
        with pytest.raises(jgcn.InputError, match=message):
            jgcn.load_dataset(path.parent, task="graph")
    with pytest.raises(jgcn.InputError, match="PairNorm would mix"):
        jgcn.run_sweep(data, "gcn:pair_norm=pn", [2])
    with pytest.raises(jgcn.InputError, match="labels of nodes"):
        jgcn.diagnosis.compare_stability(data, "gcn", [2])
