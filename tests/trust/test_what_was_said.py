"""Splits, labels, weights and ids mean what their writer meant."""

import dataclasses
import json
import types

import networkx
import numpy as np
import pandas as pd
import pytest

import jgcn
from experiments import depth_sweep, describe, predict
from tests.trust.commands import FILES, fitted, load, read, write_graph

RNG = np.random.default_rng(0)
CLASSES, X = np.arange(120) % 2, RNG.normal(size=120)
PART = np.repeat([0, 1, 2], [60, 20, 40])


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def described(capsys, *flags):
    assert describe.COMMAND.run(["--json", *FILES, "--label_column=label", *flags]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_cases_split_columns(case, capsys):
    case("split-column-ignored")
    facts = described(capsys)
    assert facts["splits"] == [{"train": 150, "valid": 50, "test": 100}]
    assert facts["feature_columns"] == ["x1", "x2"]
    data, mask = load(nodes="nodes_mask.csv"), read("nodes_mask.csv")["train_mask"] == 1
    assert data.features.shape[1] == 2
    assert data.splits[0].test.tolist() == np.flatnonzero(~mask).tolist()


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Partition", ["Training", "Validation", "Holdout"]),
        ("ml_usage", ["train", "train", "test"]),
        ("subset", ["train", "train", ""]),
        ("is_train", ["TRUE", "TRUE", "FALSE"]),
        ("test_mask", [0, 0, 1]),
    ],
)
def test_a_split_under_another_name(name, cells):
    write_graph({"x": X, name: np.array(cells)[PART], "label": CLASSES})
    data = load()
    assert data.features.shape[1] == 1 and data.splits[0].test.tolist() == list(range(80, 120))


def test_a_way_to_travel_and_a_score_are_no_split():
    write_graph({"mode": np.array(["train", "bus", "test"])[PART], "test": X, "label": CLASSES})
    assert load().features.shape[1] == 4


def test_a_lone_train_mask_in_python():
    edges, x = RNG.integers(120, size=(2, 400)), X[:, None]
    pyg = types.SimpleNamespace(
        edge_index=edges, x=x, y=CLASSES, train_mask=PART < 2, num_nodes=120
    )
    graph = networkx.empty_graph(120)
    graph.add_edges_from(edges.T.tolist())
    for node in graph:
        graph.nodes[node].update(x=X[node], label=CLASSES[node], train_mask=bool(PART[node] < 2))
    for data in (jgcn.data.from_pyg(pyg), jgcn.data.from_networkx(graph, "x")):
        assert data.splits[0].test.tolist() == list(range(80, 120))


def test_fit_keeps_to_a_split_that_was_put_in_by_replace():
    data = jgcn.data.from_arrays(*RNG.integers(120, size=(2, 400)), X[:, None], CLASSES)
    split = jgcn.data.Split(*(np.flatnonzero(k == PART) for k in range(3)))
    flipped = np.where(PART == 2, 1 - CLASSES, CLASSES)
    one, other = (
        jgcn.fit(dataclasses.replace(data, splits=(split,), labels=labels), max_trials=0).predict()
        for labels in (CLASSES, flipped)
    )
    assert one["p_1"].tolist() == other["p_1"].tolist()


def test_a_class_that_only_test_nodes_have_is_named(case, caplog):
    case("class-only-in-test")
    load("kind", split="time:opened")
    assert "all 19 labelled nodes of 'new' are test nodes" in caplog.text


def test_the_case_of_na(case):
    case("na-is-a-class")
    data = load()
    assert data.class_names == ("a", "b") and np.sum(~data.is_labelled) == 210


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["EU", "AS", "NA"], ["AS", "EU", "NA"]),
        (["EMEA", "APAC", "NA"], ["APAC", "EMEA", "NA"]),
        (["YES", "NO", "NA"], ["NO", "YES"]),
        (["licit", "illicit", "unknown"], ["illicit", "licit"]),
        (["cat", "dog", "None"], ["cat", "dog"]),
        (["Mild", "Severe", "None"], ["Mild", "None", "Severe"]),
        (["0", "1", "2", "-1"], ["0", "1", "2"]),
        (["1", "-1"], ["-1", "1"]),
        (["-1", "0", "1", ""], ["-1", "0", "1"]),
        (["True", "True", "TRUE", "False"], ["False", "True"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
    ],
)
def test_which_labels_are_classes(labels, classes):
    write_graph({"x": X, "label": np.resize(labels, 120)})
    assert list(load().class_names) == classes


def test_minus_one_beside_two_classes_must_be_said():
    write_graph({"x": X, "label": np.resize([-1, 0, 1], 120)})
    with pytest.raises(jgcn.InputError, match="--unlabelled_values=-1.*--keep_labels=-1"):
        load()
    assert [load(**{flag: "-1"}).num_classes for flag in ("unlabelled_values", "keep_labels")] == [
        2,
        3,
    ]


def test_a_sentinel_among_values_is_no_label():
    write_graph({"x": X, "label": np.where(PART == 2, -999, X.round(2))})
    data = load()
    for found in (data, load(encoding=data.encoding)):
        assert found.is_labelled.tolist() == (PART < 2).tolist()


def test_the_case_of_ages(case):
    case("ages-as-classes")
    assert (load("age").task, load("age", task="classification").num_classes) == ("regression", 48)


def test_whole_numbers_are_a_quantity_where_their_order_matters():
    numbers, noise = RNG.integers(40, size=2000), RNG.normal(size=2000)
    unordered = RNG.normal(size=(40, 6))[numbers] + noise[:, None]
    tables = {
        "regression": [
            {"x": numbers + 8 * noise, "label": numbers},
            {"x": noise, "label": numbers + 18},
            {"x": noise, "label": RNG.integers(10**6, size=2000)},
        ],
        "classification": [
            {"x": noise, "label": numbers},
            {"x": noise, "label": 1000 + 370 * numbers},
            {**dict(zip("abcdef", unordered.T, strict=True)), "label": numbers + 100},
        ],
    }
    for task, own in tables.items():
        for columns in own:
            write_graph(columns)
            assert load().task == task


def test_a_spreadsheets_true_is_the_same_label(case):
    case("true-in-capitals")
    fitted("--label_column=churned")
    assert (
        predict.COMMAND.run(["--results=out", FILES[0], "--nodes=next.csv", "--output=new.csv"])
        == 0
    )
    pd.testing.assert_frame_equal(read("new.csv"), read("out/predictions.csv"))


def test_labels_that_are_mostly_new_to_the_model_are_refused():
    write_graph({"x": X, "label": np.array(["yes", "no"])[CLASSES]})
    encoding = load().encoding
    write_graph({"x": X, "label": np.array(["ja", "nein"])[CLASSES]})
    with pytest.raises(jgcn.InputError, match="most labels are 'ja', 'nein'"):
        load(encoding=encoding)


def test_a_weight_of_zero_or_less_is_no_edge(case, capsys):
    case("zero-weights-are-edges")
    assert described(capsys)["edges"] == 237
    assert described(capsys, "--weight_column=none")["edges"] == 1770
    signed, positive = described(capsys, "--edges=signed.csv"), read("signed.csv")["weight"] > 0
    assert signed["edges"] == positive.sum()
    assert f"dropped {(~positive).sum()} edges of negative weight" in signed["warnings"][0]


def test_a_third_column_of_types_drops_no_edge():
    write_graph({"x": X, "label": CLASSES})
    before = load().fingerprint
    read("edges.csv").assign(kind=lambda t: t.index % 3).to_csv(
        "edges.csv", header=False, index=False
    )
    assert load().fingerprint == before


def test_a_missing_id_joins_no_nodes():
    write_graph({"label": CLASSES})
    files = {"edges": "edges.csv", "labels": "nodes.csv", "needs_features": False}
    before = jgcn.data.describe(jgcn.load_dataset(**files))["edges"]
    with open("edges.csv", "a") as file:  # noqa: PTH123
        file.writelines(f"n{k},NULL\n" for k in range(30))
    assert jgcn.data.describe(jgcn.load_dataset(**files))["edges"] == before


def test_ids_that_lost_their_zeros_are_refused(case, capsys):
    case("most-edges-dropped")
    assert describe.COMMAND.run([*FILES, "--label_column=label"]) == 2
    assert "leading zeros" in capsys.readouterr().err
    assert described(capsys, "--allow_unmatched")["dangling_edges"] == 764


@pytest.mark.parametrize(("rows", "cause"), [(slice(10), "only in case"), (slice(0), "name nodes")])
def test_other_ids_that_fail_to_match_are_refused(rows, cause):
    write_graph({"x": X, "label": CLASSES})
    nodes = read("nodes.csv")
    nodes.iloc[rows, 0] = nodes.iloc[rows, 0].str.upper()
    nodes[: None if rows.stop else 60].to_csv("nodes.csv", index=False)
    with pytest.raises(jgcn.InputError, match=f"{cause}.*--allow_unmatched"):
        load()


def test_an_array_in_the_order_of_the_ids_is_not_taken_in_that_of_the_table():
    order, x = RNG.permutation(120), np.eye(2)[CLASSES] + RNG.normal(0, 0.3, (120, 2))
    pd.DataFrame({"id": order, "label": CLASSES[order]}).to_csv("nodes.csv", index=False)
    pd.DataFrame(RNG.integers(120, size=(400, 2)), columns=["source", "target"]).to_csv(
        "edges.csv", index=False
    )
    np.save("x.npy", x[order])
    np.testing.assert_allclose(load(features="x.npy").features, x[order], 1e-6)
    np.save("x.npy", x)
    with pytest.raises(jgcn.InputError, match="Sort the node table by id"):
        load(features="x.npy")


def test_one_node_with_two_labels_does_not_change_the_task():
    write_graph({"x": X, "label": ["a;b", *np.array(["a", "b"])[CLASSES[1:]]]})
    with pytest.raises(jgcn.InputError, match="'n0', have several labels.*--task=multilabel"):
        load()
    assert load(task="multilabel").task == "multilabel"


def test_a_column_of_user_names_is_left_out(case):
    case("username-column")
    data = load("y", text_columns="auto")
    assert "'username' (no word that is on two nodes)" in " ".join(data.notes)


def test_predict_refuses_a_column_in_other_units(case, capsys):
    case("units-changed")
    fitted("--label_column=y")
    command = ["--results=out", FILES[0], "--nodes=months.csv", "--output=new.csv"]
    assert predict.COMMAND.run(command) == 2
    now, then = (read(name)["age"].mean() for name in ("months.csv", "nodes.csv"))
    said = capsys.readouterr().err.splitlines()[-1]
    assert f"'age' has a mean of {now:.4g}, and had {then:.4g}" in said and "--allow_shift" in said
    assert predict.COMMAND.run([*command, "--allow_shift"]) == 0


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    rng, folder = np.random.default_rng(1), tmp_path_factory.mktemp("swept")

    def drawn(count):
        return {
            "age": rng.normal(45, 12, count),
            "change": rng.normal(0, 1, count),
            "amount": rng.lognormal(3, 1.5, count) * (rng.random(count) < 0.3),
            "city": rng.choice(["Hull", "York"], count),
            "label": np.arange(count) % 2,
        }

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_graph(drawn(600))
        sweep = ["--models=sgc", "--depths=1", "--num_seeds=1", "--epochs=2", "--out=out"]
        assert depth_sweep.COMMAND.run([*FILES, *sweep]) == 0
        return folder / "out", load().encoding, drawn


@pytest.mark.parametrize(
    ("count", "change", "named"),
    [
        (600, lambda t: {}, None),
        (3, lambda t: {}, None),
        (600, lambda t: {"age": t["age"] + 3, "city": np.char.upper(t["city"])}, None),
        (2, lambda t: {"age": 12 * t["age"]}, "age"),
        (600, lambda t: {"age": t["change"], "change": t["age"]}, "change"),
        (600, lambda t: {"change": 100 * t["change"]}, "change"),
        (600, lambda t: {"amount": t["amount"] / 1000}, "amount"),
        (600, lambda t: {"age": ""}, "age"),
        (600, lambda t: {"city": np.char.add(t["city"], ", UK")}, "city"),
    ],
)
def test_a_sweeps_predictions_refuse_far_columns_and_no_others(swept, count, change, named):
    folder, encoding, drawn = swept
    table = drawn(count)
    write_graph(table | change(table))
    data = load(encoding=encoding)
    if named:
        with pytest.raises(jgcn.InputError, match=f"'{named}'"):
            jgcn.predict(folder, data)
    assert len(jgcn.predict(folder, data, allow_shift=bool(named))) == count
