"""Link prediction, from the files to the page and `predict`."""

import itertools
import json

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

import jgcn
from experiments import depth_sweep, describe, diagnose, fit, predict
from jgcn.models import registry
from jgcn.training import readouts, weighted_metrics
from jgcn.training.objectives.base import Subset, objective_for


def tables(count=300, near=True):
    """Points on a circle, joined to those nearby or else at random. Some rows have a way back."""
    rng = np.random.default_rng(0)
    sources = rng.integers(count, size=5 * count)
    targets = sources + rng.integers(1, 12 if near else count, size=len(sources))
    edges = pd.DataFrame({"source": sources, "target": targets % count}) + 100
    edges = pd.concat([edges, edges[::3].set_axis(["target", "source"], axis=1)])
    angles = 2 * np.pi * np.arange(count) / count + rng.normal(0, 0.3, count)
    nodes = pd.DataFrame({"id": 100 + np.arange(count), "x": np.cos(angles), "y2": np.sin(angles)})
    return edges, nodes.join(pd.DataFrame(rng.normal(size=(count, 6))).add_prefix("noise"))


@pytest.fixture(scope="module")
def data():
    return jgcn.data.from_pandas(*tables(), task="link")


def test_no_held_out_edge_is_in_any_operator_and_no_negative_is_an_edge(data):
    every = {frozenset(row) for row in (tables()[0].to_numpy() - 100).tolist()}
    graph = jgcn.data.graph_for(data, jgcn.GCN(2, 8, 2, relations="direction"))
    seen = sum(own.operator.to_scipy().toarray() for own in (graph, *graph.relations.values()))
    found = []
    for name, part in data.splits[0]._asdict().items():
        edges, others = (data.examples.ends[part[data.labels[part] == k]] for k in (1, 0))
        assert len(edges) == len(others) and (others[:, 0] < others[:, 1]).all()
        assert ((seen + seen.T)[tuple(edges.T)] > 0).tolist() == [name == "train"] * len(edges)
        assert not seen[tuple(others.T)].any()
        assert name == "train" or not every & {*map(frozenset, others.tolist())}
        found.append([*map(frozenset, edges.tolist())])
    assert sorted(map(sorted, sum(found, []))) == sorted(map(sorted, every))
    assert [len(own) / len(every) for own in found] == pytest.approx([0.85, 0.05, 0.1], abs=1e-3)


def test_each_epoch_draws_other_negatives(data):
    (readout, _), train = readouts.of(data, data.graph), data.splits[0].train
    draw = jax.jit(
        lambda k: readout.redrawn(train, data.labels[train], 300, jax.random.key(k)).ends
    )
    first, second, is_edge = np.array(draw(0)), np.array(draw(1)), data.labels[train] == 1
    np.testing.assert_array_equal(first[is_edge], data.examples.ends[train[is_edge]])
    assert (first != second).any(axis=1)[~is_edge].mean() > 0.99
    assert not data.graph.operator.to_scipy().toarray()[tuple(first[~is_edge].T)].any()


@pytest.mark.parametrize("metric", ["mrr", "hits@1", "hits@20"])
def test_ranks_are_those_of_each_edge_among_the_negatives(metric):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=200)
    odds = (rng.normal(size=200) + labels).round(1)
    rivals, method = odds[:180][labels[:180] == 0], "average" if metric == "mrr" else "max"
    edges = odds[:180][labels[:180] == 1]
    ranks = np.array([rankdata(-np.append(own, rivals), method)[0] for own in edges])
    wanted = np.mean(1 / ranks if metric == "mrr" else ranks <= int(metric[5:]))
    outputs, present = np.c_[0 * odds, odds], np.arange(200) < 180
    score = jax.jit(objective_for("link").score, static_argnums=0)
    assert score(metric, outputs, Subset(None, labels, present)) == pytest.approx(wanted)
    assert weighted_metrics.scores(metric, outputs, labels, present[None]) == pytest.approx(wanted)


def test_it_finds_near_links_and_scores_chance_on_random_ones(data):
    random, model = jgcn.data.from_pandas(*tables(near=False), task="link"), jgcn.GCN(2, 16, 16)
    near, blind = (jgcn.train(model, own, epochs=60) for own in (data, random))
    assert near.result["test_score"] > 0.9 and abs(blind.result["test_score"] - 0.5) < 0.1
    z, test = np.array(model.apply(near.variables, data.graph, data.x)), data.splits[0].test
    odds = (z @ z.T)[tuple(data.examples.ends[test].T)]
    assert near.result["test_score"] == pytest.approx(
        roc_auc_score(data.labels[test], odds), abs=1e-4
    )
    np.testing.assert_allclose(near.predict(data)[test, 1], expit(odds), atol=1e-5)


@pytest.mark.slow
def test_every_model_predicts_links(data):
    models = [name for name in registry.BUILT_IN if name != "label_propagation"]
    runs = jgcn.run_sweep(data, models, [2], num_seeds=1, epochs=60, width=16, dropout=0.0)
    assert runs.set_index("model")["test_score"].min() > 0.7


def test_from_files_to_the_page_the_diagnosis_and_predictions(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (edges, nodes), files = tables(), ["--edges=edges.csv", "--nodes=nodes.csv", "--task=link"]
    edges.to_csv("edges.csv", index=False)
    nodes.to_csv("nodes.csv", index=False)
    flags = ["--models=gcn", "--depths=2", "--num_seeds=2", "--epochs=40", "--width=16"]
    assert depth_sweep.COMMAND.run([*files, *flags, "--out=out"]) == 0
    graph, test = nx.from_scipy_sparse_array(data.graph.operator.to_scipy()), data.splits[0].test
    graph.remove_edges_from(nx.selfloop_edges(graph))
    scores = [
        round(row[2], 9) for row in nx.adamic_adar_index(graph, data.examples.ends[test].tolist())
    ]
    said = f"Adamic-Adar {100 * roc_auc_score(data.labels[test], scores):.2f}"
    assert said in capsys.readouterr().out and said in (tmp_path / "out/report.html").read_text()

    assert diagnose.COMMAND.run(["--results=out", "--longer_epochs=0"]) == 0
    assert "Not judged" in capsys.readouterr().out
    (finding,) = json.loads((tmp_path / "out/diagnosis.json").read_text())["findings"]
    assert finding["evidence"]["probe_score"] > finding["evidence"]["features_probe_score"] > 0.8

    pd.DataFrame({"source": [100, 100], "target": [105, 250]}).to_csv("pairs.csv", index=False)
    assert predict.COMMAND.run(["--results=out", "--pairs=pairs.csv", "--output=asked.csv"]) == 0
    assert predict.COMMAND.run(["--results=out", "--output=new.csv"]) == 0
    run, whole = jgcn.load_run("out"), jgcn.data.from_pandas(edges, nodes, for_training=False)
    z = np.array(run.model.apply(run.variables, whole.graph, whole.x))
    np.testing.assert_allclose(
        pd.read_csv("asked.csv")["probability"], expit(z[[5, 150]] @ z[0]), atol=1e-5
    )
    odds = np.where(whole.graph.operator.to_scipy().toarray() > 0, -np.inf, z @ z.T)
    best = np.sort(odds, axis=1)[:, :-11:-1].ravel()
    np.testing.assert_allclose(pd.read_csv("new.csv")["score"], best, atol=1e-4)

    jgcn.load_predictor("out").save("model.jgcn")
    predictor = jgcn.load_predictor("model.jgcn")
    table = predictor.predict(predictor.load_data(edges, nodes), nodes=[100])
    pd.testing.assert_frame_equal(table, pd.read_csv("new.csv")[:10], atol=1e-4)
    assert describe.COMMAND.run(files) == 0 and "Pairs by class" in capsys.readouterr().out
    assert depth_sweep.COMMAND.run([*files, *flags, "--dry_run"]) == 0
    assert fit.COMMAND.run([*files, "--out=fit"]) == 2


def test_what_cannot_work_is_refused(data):
    for model in (
        "label_propagation",
        "gcn:partitions=2",
        "gcn:label_input=0.5",
        "sgc:batch_size=9",
    ):
        with pytest.raises(jgcn.InputError, match="links"):
            jgcn.run_sweep(data, model, [2])
    ends = np.array([*itertools.combinations(range(9), 2)]).T
    for count, options, message in [
        (36, {}, "joins most pairs"),
        (2, {}, "too few"),
        (12, {"split": "public"}, "at random"),
        (12, {"synthetic_features": "degree"}, "held out"),
    ]:
        with pytest.raises(jgcn.InputError, match=message):
            jgcn.data.from_arrays(*ends[:, :count], np.eye(9), task="link", **options)
