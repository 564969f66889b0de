"""A predictor as a file, in a pool of workers, on DataFrames, and behind a server."""

import concurrent.futures
import contextlib
import dataclasses
import json
import pickle
import re
import shlex
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import jax
import joblib
import numpy as np
import pandas as pd
import pytest

import jgcn
from experiments import predict
from jgcn.models import registry
from jgcn.results import npz
from jgcn.training import compiling, inference, trained
from tests.prediction.conftest import SAMPLE
from tests.speed import slow_but

ROOT = Path(__file__).parents[2]
close = lambda a, b: pd.testing.assert_frame_equal(a, b, atol=1e-5)  # noqa: E731


def grown(tables, count):
    """With so many new accounts, of which the odd ones are paid often."""
    ids = 9000 + np.arange(count)
    nodes = tables.nodes[:count].drop(columns="label").assign(id=ids)
    targets = np.repeat(ids, np.where(ids % 2, 8, 1))
    edges = pd.DataFrame(
        {"source": 1000 + np.arange(len(targets)), "target": targets, "type": "pays"}
    )
    pairs = (tables.edges, edges), (tables.nodes, nodes)
    return *(pd.concat(pair, ignore_index=True) for pair in pairs), ids


def test_a_file_predicts_new_nodes_in_the_users_types_and_compiles_once(
    fitted, tmp_path, monkeypatch
):
    predictor, data, tables, folder = fitted
    predictor.save(path := tmp_path / "model.jgcn")
    assert str(folder.parent).encode() not in npz.arrays(path.read_bytes())["description"].item()
    loaded = jgcn.load_predictor(path)
    close(loaded.predict(data), predictor.predict())
    close(loaded.importances, predictor.importances)
    close(jgcn.predict(folder / "predictor.npz", data), predictor.predict())
    with pytest.raises(jgcn.InputError, match="does not say where its graph is"):
        loaded.predict()

    monkeypatch.setattr(compiling, "compiled", lambda *_: pytest.fail("It compiled."))
    for count in (2, 6, 40):
        edges, nodes, ids = grown(tables, count)
        table = loaded.predict(loaded.load_data(edges, nodes), nodes=ids[::-1])
        assert table["id"].tolist() == ids[::-1].tolist() and table["id"].dtype == int
        assert table["class"].tolist() == (ids[::-1] % 2).tolist()
        assert table["known_label"].isna().all()


def test_a_nodes_answer_is_the_same_whichever_others_and_threads_ask(fitted):
    predictor, _, tables, _ = fitted
    edges, nodes, _ = grown(tables, 4)
    whole, shared = (predictor.load_data(edges, nodes) for _ in range(2))
    expected = predictor.predict(whole).set_index("id", drop=False).rename_axis(None)
    requests = [
        [9001],
        [1003, 9001, 1003],
        range(1100, 1400),
        [],
        *([k] for k in range(1000, 1004)),
    ]

    def ask(number):
        data = shared if number % 2 else predictor.load_data(edges, nodes)
        return predictor.predict(data, nodes=requests[number])

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for ids, table in zip(requests, pool.map(ask, range(len(requests))), strict=True):
            own = expected.loc[ids].reset_index(drop=True)
            pd.testing.assert_frame_equal(table, own, check_dtype=False, atol=1e-6)
    close(predictor.predict(nodes="1003"), predictor.predict()[3:4].reset_index(drop=True))


def test_an_array_that_is_changed_in_place_gets_new_answers(fitted):
    predictor, _, tables, _ = fitted
    data, other = (predictor.load_data(*grown(tables, 4)[:2]) for _ in range(2))
    before = predictor.predict(data)
    for own in (data, other):
        own.features[:50] = own.features[50:100]
    close(predictor.predict(data), predictor.predict(other))
    assert not predictor.predict(data).equals(before)


@pytest.mark.parametrize("name", slow_but(["gat"], registry.BUILT_IN))
def test_padding_and_skipped_rows_change_no_output(name, monkeypatch):
    monkeypatch.setattr(inference, "_FEWEST_NODES", 0)
    data = jgcn.load_dataset("csbm:nodes=1300:features=40")
    data = dataclasses.replace(
        data, features=data.features * (data.features > data.features.std() * 1.5)
    )
    options = {"pair_norm": "pn"} if name == "gcn" else {}
    options |= {"relations": "direction"} if name == "sage" else {}
    if name == "sage":
        data = dataclasses.replace(data, edges=dataclasses.replace(data.edges, is_directed=True))
    run = jgcn.train(
        registry.model_class(name)(depth=2, width=8, num_classes=2, **options), data, epochs=2
    )
    if name == "label_propagation":
        expected = trained.outputs([run], data)[0]
    else:
        graph = jgcn.data.graph_for(data, run.model)
        expected = jax.jit(run.model.apply)(run.variables, graph, data.dense_features())
    programs, nodes = inference.Programs(), np.array([1299, 5, 5, 0])
    np.testing.assert_allclose(trained.outputs([run], data, None, programs)[0], expected, atol=1e-5)
    found = trained.outputs([run], data, None, programs, nodes)[0]
    np.testing.assert_allclose(found, expected[nodes], atol=1e-5)


def test_it_survives_pickle_and_joblib(fitted, tmp_path):
    predictor, data, *_ = fitted
    joblib.dump(predictor, tmp_path / "model.joblib")
    for copy in (pickle.loads(pickle.dumps(predictor)), joblib.load(tmp_path / "model.joblib")):
        assert copy.expected_score == predictor.expected_score
        close(copy.predict(), predictor.predict())
    close(copy.predict(pickle.loads(pickle.dumps(data))), predictor.predict())


def test_a_sweeps_runs_are_saved_and_explained_too(tmp_path):
    data = jgcn.load_dataset("csbm:nodes=200:features=16")
    jgcn.run_sweep(data, "gcn", [2], num_seeds=2, epochs=20, out=tmp_path / "out")
    predictor = jgcn.load_predictor(tmp_path / "out", average_seeds=True)
    predictor.save(path := tmp_path / "model.jgcn")
    loaded = jgcn.load_predictor(path)
    close(loaded.predict(data), predictor.predict(data))
    assert len(loaded.explain(data, 3, top=2)) == 2 and loaded.importances.empty

    arrays = npz.arrays(path.read_bytes())
    text = arrays["description"].item().replace(b'"model": "gcn"', b'"model": "this.Net"')
    path.write_bytes(npz.content(arrays | {"description": text}))
    with pytest.raises(jgcn.InputError, match="imports no code"):
        jgcn.load_predictor(path)
    assert "this" not in sys.modules


def test_a_file_that_this_release_saved_still_predicts_the_same(sample):
    predictor, edges, nodes = sample
    for name, own in (("with", nodes), ("without", nodes.drop(columns="label"))):
        table = predictor.predict(predictor.load_data(edges, own))
        expected = pd.read_csv(SAMPLE / f"{name}_labels.csv")
        pd.testing.assert_frame_equal(table[[*expected]], expected, check_dtype=False, atol=1e-4)
    assert predictor.importances["importance"].notna().all()


def test_other_files_are_neither_replaced_nor_taken_for_a_predictor(fitted, tmp_path):
    predictor, path = fitted[0], tmp_path / "model.jgcn"
    for _ in range(2):
        predictor.save(path)
    content, arrays = path.read_bytes(), npz.arrays(path.read_bytes())
    damaged = {
        "is damaged": [content[:-100], b"id,class\n", npz.content({"x": np.ones(2)})],
        "later release": [npz.content(arrays | {"version": 99})],
    }
    for message, contents in damaged.items():
        for own in contents:
            path.write_bytes(own)
            with pytest.raises(jgcn.InputError, match=message):
                jgcn.load_predictor(path)
    path.write_text("id,age\n")
    for place, message in ((path, "exists, and is no predictor"), (tmp_path, "is a folder")):
        with pytest.raises(jgcn.InputError, match=message):
            predictor.save(place)
    assert path.read_text() == "id,age\n"


def test_natural_mistakes_work_or_say_what_to_do(fitted):
    predictor, data, (edges, nodes, *_), folder = fitted
    for other in (jgcn.load_dataset(edges=edges, nodes=nodes), jgcn.load_dataset(edges, nodes)):
        np.testing.assert_array_equal(other.features, data.features)
    mistakes = {
        "load_data": [
            lambda: predictor.predict(nodes),
            lambda: predictor.predict(edges, nodes),
            lambda: predictor.predict(edges=edges, nodes=nodes),
            lambda: predictor.predict(data, nodes=nodes),
            lambda: predictor.predict("nodes.csv"),
            lambda: predictor.explain(nodes, 1000),
            lambda: predictor.predict(
                jgcn.data.from_pandas(edges[:-9], nodes.assign(junk=nodes.junk + 1))
            ),
            lambda: jgcn.predict(folder, nodes),
        ],
        "from_pandas": [
            lambda: jgcn.fit(nodes),
            lambda: jgcn.train(jgcn.GCN(2, 8, 2), nodes),
            lambda: jgcn.run_sweep(nodes, "gcn", [2]),
            lambda: jgcn.data.describe(nodes),
            lambda: jgcn.diagnosis.diagnose(nodes, folder),
        ],
        "table of edges": [lambda: jgcn.load_dataset(nodes=nodes)],
        "A path is needed": [lambda: jgcn.load_predictor(nodes), lambda: predictor.save(None)],
        "no node '1000x'.* mean '1000'": [lambda: predictor.predict(data, nodes=["1000x", 1001])],
        "one node": [lambda: predictor.explain(data, [1000, 1001])],
        "Unknown class": [lambda: predictor.explain(data, 1000, of_class=2)],
        "threshold must be": [lambda: predictor.predict(data, threshold=30)],
    }
    for message, calls in mistakes.items():
        for call in calls:
            with pytest.raises(jgcn.InputError, match=message):
                call()


@pytest.mark.parametrize(
    "ids, labels",
    [
        (pd.array([5, 3, 2**60 + 1, 7, 8, 9], "Int64"), pd.array([True, False] * 2 + [True, None])),
        (pd.Categorical([*"abcdef"]), pd.Categorical([10, 20, 10, 20, 10, None])),
        (pd.date_range("2020-01-01", periods=6), ["x", "y"] * 3),
    ],
)
def test_ids_and_classes_keep_their_types(ids, labels):
    from jgcn.prediction.node_ids import node_ids, positions

    nodes = pd.DataFrame({"id": ids, "age": range(6), "label": labels})
    edges = pd.DataFrame({"source": ids[:-1], "target": ids[1:]})
    data = jgcn.data.from_pandas(edges, nodes, for_training=False, split="random:0.5/0.5/0")
    assert node_ids(data).tolist() == list(ids)
    assert positions(node_ids(data), [ids[2], ids[0]]).tolist() == [2, 0]
    values = data.encoding.get("class_values", data.class_names)
    assert [values[k] for k in data.labels[:5]] == list(labels[:5])


def test_the_command_takes_a_file_and_a_threshold(fitted, tmp_path, monkeypatch):
    predictor, _, tables, _ = fitted
    monkeypatch.chdir(tmp_path)
    predictor.save("model.jgcn")
    tables.edges.to_csv("edges.csv", index=False)
    tables.nodes.to_csv("nodes.csv", index=False)
    flags = ["--results=model.jgcn", "--edges=edges.csv", "--nodes=nodes.csv", "--output=out.csv"]
    threshold = float(predictor.predict()["p_1"].quantile(0.4))
    assert predict.COMMAND.run([*flags, f"--threshold={threshold}"]) == 0
    table = pd.read_csv("out.csv")
    is_clear = abs(table["p_1"] / threshold - 1) > 1e-5
    assert (table["class"] == (table["p_1"] > threshold))[is_clear].all()
    assert all(
        str(a) in str(b) for a, b in zip(table["class"], table["prediction_set"], strict=True)
    )
    assert 0.3 < table["class"].mean() < 0.9


def test_the_example_serves_it_on_loopback(fitted, tmp_path):
    predictor, _, tables, _ = fitted
    predictor.save(tmp_path / "model.jgcn")
    tables.edges.to_parquet(tmp_path / "edges.parquet")
    tables.nodes.to_parquet(tmp_path / "nodes.parquet")
    edges, nodes, ids = grown(tables, 2)
    new = {
        "edges": edges[len(tables.edges) :],
        "nodes": nodes[len(tables.nodes) :].drop(columns="label"),
    }
    request = json.dumps({name: rows.to_dict("records") for name, rows in new.items()}).encode()
    command = [sys.executable, ROOT / "examples/serving/serve.py", "model.jgcn"]
    command += ["edges.parquet", "nodes.parquet", "0"]
    with (
        subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as server,
        contextlib.ExitStack() as stack,
    ):
        stack.callback(server.kill)
        url = "http://127.0.0.1:" + re.search(r"\d+", server.stdout.readline().decode())[0]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        rows = json.load(opener.open(url, request))
        with pytest.raises(urllib.error.HTTPError, match="400"):
            opener.open(url, b"{}")
    assert [(row["id"], row["class"]) for row in rows] == [(ids[0], 0), (ids[1], 1)]


@pytest.mark.slow
def test_the_guide_runs_with_each_block_in_a_new_process(tmp_path):
    """`.ci/full installs` runs it where jgcn comes from a wheel."""
    blocks = re.findall(r"```(python|sh)\n(.*?)```", (ROOT / "docs/shipping.md").read_text(), re.S)
    assert [kind for kind, _ in blocks] == ["python", "python", "sh"]
    commands = [[sys.executable, "-c", text] for _, text in blocks[:2]]
    script = Path(sys.executable).with_name("jgcn")
    commands += [[script, *shlex.split(line)[1:]] for line in blocks[2][1].splitlines()]
    for command in commands:
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
    assert (tmp_path / "node.png").stat().st_size and len(
        pd.read_csv(tmp_path / "flagged.csv")
    ) == 1000
