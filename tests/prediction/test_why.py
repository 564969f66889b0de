"""Importances and explanations find planted causes, and the page shows them."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.metrics import precision_recall_curve, precision_score, recall_score

import jgcn
from benchmarks.predictor import planted
from experiments import explain
from jgcn.prediction import causes, removals
from jgcn.search import ranking, shuffles
from tests.speed import IS_SLOW, slow_but

NEEDED = {
    "column": {"income"},
    "neighbours' column": {"income", "graph"},
    "relation": {"graph", "pays"},
}


@pytest.mark.parametrize("case", slow_but(["relation"], planted.CASES))
def test_the_planted_cause_comes_first_and_junk_is_within_its_noise(fit_planted, case):
    predictor, data, tables, _ = fit_planted(case)
    found = planted.judged(predictor, data, tables, 30 if IS_SLOW else 10)
    assert found["first"] >= 0.9 and found["junk"] < 3
    table = predictor.importances
    assert set(table["name"][: len(NEEDED[case])]) == NEEDED[case]
    assert table["importance"][0] > 5 * table["standard_error"][0] > 0


def test_an_effect_is_what_editing_the_tables_changes(sample):
    (predictor, edges, nodes), node = sample, 1003
    nodes = nodes.assign(label=nodes["label"].mask(nodes["id"] == node))

    def probability(edges, nodes):
        return predictor.predict(predictor.load_data(edges, nodes), nodes=node)["p_1"][0]

    table = predictor.explain(predictor.load_data(edges, nodes), node, top=200, of_class=1)
    whole = probability(edges, nodes)
    assert table.attrs == {"node": node, "class": 1, "probability": pytest.approx(whole)}
    assert table["effect"].abs().is_monotonic_decreasing
    rows = table.drop_duplicates("kind").set_index("kind")
    assert rows["name"]["relation"] == "calls, outgoing"
    other, hidden = rows["name"]["neighbour"], rows["name"]["known label"]
    edited = {
        "relation": (edges[(edges["source"] != node) | (edges["type"] != "calls")], nodes),
        "neighbour": (edges[~edges[["source", "target"]].isin([node, other]).all(axis=1)], nodes),
        "known label": (edges, nodes.assign(label=nodes["label"].mask(nodes["id"] == hidden))),
    }
    for kind, own in edited.items():
        assert rows["effect"][kind] == pytest.approx(whole - probability(*own), abs=1e-6)
    assert rows["label"]["known label"] == nodes.set_index("id")["label"][hidden]
    mean = nodes.assign(income=nodes["income"].mask(nodes["id"] == node, nodes["income"].mean()))
    effect = table.set_index(["kind", "name"])["effect"]["column", "income"]
    assert effect == pytest.approx(whole - probability(edges, mean), abs=1e-5)


def typed_graph():
    rng = np.random.default_rng(0)
    users = pd.DataFrame({"id": range(30), "age": rng.random(30), "label": [0, 1, None] * 10})
    films = pd.DataFrame(
        {"id": range(12), "genre": rng.choice([*"abc"], 12), "length": rng.random(12)}
    )
    ends = {"source": rng.integers(30, size=90), "target": rng.integers(12, size=90)}
    edges = {("user", "rates", "film"): pd.DataFrame(ends | {"stars": rng.random(90) + 1})}
    edges["user", "knows", "user"] = pd.DataFrame(rng.integers(30, size=(40, 2)), columns=[*ends])
    return jgcn.data.from_pandas(edges, {"user": users, "film": films})


def test_each_screened_copy_is_the_graph_without_one_thing():
    data = typed_graph()
    known, nodes = np.flatnonzero(data.is_labelled), np.arange(data.graph.num_nodes)
    found = causes.candidates(data, known, 2)
    assert {one.kind for one in found} == set(removals.Kind)
    assert {"film.genre", "age", "user:rates:film, outgoing"} <= {one.name for one in found}
    joined, all_known = removals.copies(data, known, nodes, found)
    whole, count = joined.graph.operator.to_scipy(), len(found) + 1
    for k, gone in enumerate([*([one] for one in found), []]):
        (alone, own_known), own = removals.without(data, known, gone), nodes * count + k
        np.testing.assert_array_equal(joined.dense_features()[own], alone.dense_features())
        np.testing.assert_allclose(
            whole[own][:, own].toarray(), alone.graph.operator.to_scipy().toarray()
        )
        np.testing.assert_array_equal(all_known[all_known % count == k] // count, own_known)


def test_a_shuffle_moves_one_thing_within_its_type():
    data = typed_graph()
    found = {(own.kind, own.name): own.of for own in shuffles.shuffles(data, ())}
    assert [name for kind, name in found if kind == "column"] == [
        "age",
        "film.genre",
        "film.length",
    ]
    before, after = data.dense_features(), found["column", "film.length"](data).dense_features()
    (moved,) = np.flatnonzero((before != after).any(axis=0))
    assert not after[:30, moved].any() and sorted(after[:, moved]) == sorted(before[:, moved])

    def degrees(data, index):
        edges = data.edges.take(data.edges.types == index)
        cells = np.ones(len(edges)), (edges.senders, edges.receivers)
        return scipy.sparse.csr_array(cells, (42, 42)).sum(axis=0)

    other = found["relation", "user:rates:film"](data)
    assert (degrees(other, 0) == degrees(data, 0)).all() and (
        degrees(other, 1) != degrees(data, 1)
    ).any()
    assert sorted(degrees(other, 1)[30:]) == sorted(degrees(data, 1)[30:])
    stars, shuffled = (
        own.edges.columns["stars"] for own in (data, found["edge column", "stars"](data))
    )
    assert (np.isnan(stars) == np.isnan(shuffled)).all() and (stars != shuffled)[:90].mean() > 0.9


def test_the_ranking_is_scikit_learns():
    rng = np.random.default_rng(0)
    probabilities = (rng.random(400) ** 3).round(2)
    truth = rng.random(400) < probabilities
    found = ranking.ranking(probabilities, truth)
    precision, recall, _ = precision_recall_curve(truth, probabilities)
    np.testing.assert_allclose(found["curve"], np.stack([recall, precision], 1)[-2::-1])
    for threshold, count, *scores in found["thresholds"]:
        chosen = probabilities >= threshold
        assert count == chosen.sum()
        assert scores == pytest.approx(
            [recall_score(truth, chosen), precision_score(truth, chosen)]
        )


def test_the_page_serves_a_decision(fitted):
    folder = fitted[3]
    page = (folder / "report.html").read_text()
    titles = ["Expected score", "What matters", "Finding the rare class", "Leaderboard"]
    assert re.findall("<h2>(.*)</h2>", page)[:4] == titles
    assert re.search(r"Boosted trees over 2 hops.*<details><summary>flags.*boosting:depth=2", page)
    assert {"fit_importances", "fit_precision_recall"} <= set(jgcn.load_report(folder).figures)
    pd.testing.assert_frame_equal(pd.read_csv(folder / "importances.csv"), fitted[0].importances)
    assert json.loads((folder / "fit.json").read_text())["rare_class"] == "1"


def test_the_command_prints_and_draws_it(fitted, tmp_path, monkeypatch, capsys):
    tables, folder = fitted[2:]
    monkeypatch.chdir(tmp_path)
    tables.edges.to_csv("edges.csv", index=False)
    tables.nodes.to_csv("nodes.csv", index=False)
    flags = [f"--results={folder}", "--edges=edges.csv", "--nodes=nodes.csv"]
    assert explain.COMMAND.run([*flags, f"--node={tables.asked[0]}", "--figure=node.png"]) == 0
    assert re.search(
        r"is 1 with a probability.*─\s+pays, incoming +relation +\+", capsys.readouterr().out, re.S
    )
    assert (tmp_path / "node.png").read_bytes().startswith(b"\x89PNG")
    for more in (["--node=nobody"], [], ["--node=1000", "--figure=nodes.csv"]):
        assert explain.COMMAND.run([*flags, *more]) == 2
