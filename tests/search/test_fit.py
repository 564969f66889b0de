"""`fit` from a user's files to predictions. Compiling takes long, so the tests share a fit."""

import contextlib
import dataclasses
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jgcn
from experiments import fit, predict, report
from jgcn.search import loop

DOCS = Path(__file__).parents[2] / "docs"
FILES = ["--edges=edges.csv", "--nodes=nodes.csv", "--label_column=team"]
COMMAND = [*FILES, "--split=split.npz", "--max_trials=1"]
NAMES = np.array(["=design", "sales"])


def write_graph(seed, count=300):
    """Two teams that mostly know their own, with a telling word. The last 20 have no label."""
    rng = np.random.default_rng(seed)
    teams = rng.integers(2, size=count)
    ends = rng.integers(count, size=(4 * count, 2))
    ends = ends[(teams[ends[:, 0]] == teams[ends[:, 1]]) | (rng.random(len(ends)) < 0.25)]
    pd.DataFrame(np.char.add("n", ends.astype(str)), columns=["source", "target"]).to_csv(
        "edges.csv", index=False
    )
    hints = np.where(rng.random(count) < 0.7, teams, 1 - teams)
    notes = [f"likes {['art', 'deals'][h]} and item{i} a lot" for i, h in enumerate(hints)]
    table = {"id": [f"n{i}" for i in range(count)], "age": 30 + 4 * teams + rng.normal(0, 6, count)}
    table |= {"notes": notes, "team": [*NAMES[teams][:-20], *[""] * 20]}
    pd.DataFrame(table).to_csv("nodes.csv", index=False)
    np.savez("split.npz", train=range(120), valid=range(120, 200), test=range(200, count - 20))
    return teams


def read(path):
    return pd.read_csv(path, keep_default_na=False)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    with contextlib.chdir(path := tmp_path_factory.mktemp("fit")):
        teams = write_graph(0)
        assert fit.COMMAND.run([*COMMAND, "--out=out"]) == 0
    return path, teams


@pytest.fixture
def teams(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(fitted[0], tmp_path / "copy"))
    return fitted[1]


def test_the_folder_has_predictions_a_leaderboard_and_a_page(teams):
    table, summary = read("out/predictions.csv"), json.loads(Path("out/fit.json").read_text())
    assert list(table) == ["id", "class", "p_=design", "p_sales", "prediction_set", "known_label"]
    shown = np.array(["'=design", "sales"])[teams]
    assert table["known_label"].tolist() == [*shown[:-20], *[""] * 20]
    np.testing.assert_allclose(table["p_=design"] + table["p_sales"], 1, atol=1e-5)
    right = table["class"] == shown
    assert summary["test_score"] == pytest.approx(right[200:280].mean())
    assert right[200:].mean() > 0.8
    assert summary["expected_score"] == pytest.approx(right[200:].mean(), abs=0.1)
    assert summary["refits"] and np.sum(summary["confusion"]) == 80
    assert "'notes'" in next(note for note in summary["notes"] if "used as features" in note)

    board = read("out/leaderboard.csv")
    assert len(board) == 10 and board["valid_score"].is_monotonic_decreasing
    page = Path("out/report.html").read_text()
    titles = ["Expected score", "What matters", "Leaderboard", "Depth", "Classes", "Calibration"]
    assert re.findall("<h2>(.*)</h2>", page)[:7] == [*titles, "Disputed labels"]
    Path("out/report.html").unlink()
    assert report.COMMAND.run(["--results=out"]) == 0
    assert Path("out/report.html").read_text() == page


def test_predict_applies_the_whole_predictor_and_needs_no_trials(teams, capsys):
    shutil.rmtree("out/trials")
    assert predict.COMMAND.run(["--results=out", "--output=again.csv"]) == 0
    assert Path("again.csv").read_text() == Path("out/predictions.csv").read_text()
    np.testing.assert_allclose(jgcn.predict("out")["p_sales"], read("again.csv")["p_sales"], 1e-6)
    assert predict.COMMAND.run(["--results=out", "--output=wide.csv", "--coverage=0.98"]) == 0
    sizes = [read(name)["prediction_set"].str.len().sum() for name in ("again.csv", "wide.csv")]
    assert sizes[0] < sizes[1]
    assert predict.COMMAND.run(["--results=out", "--depth=2"]) == 2
    assert "holds an ensemble" in capsys.readouterr().err


def test_next_weeks_graph_with_and_without_labels(teams, capsys):
    teams, command = write_graph(1, 500), ["--results=out", *FILES[:2], "--output=new.csv"]
    nodes = read("nodes.csv")
    nodes.assign(team=nodes["team"].where(nodes.index < 300)).to_csv("nodes.csv", index=False)
    assert predict.COMMAND.run([*command, FILES[2]]) == 0
    with_labels = np.mean(((read("new.csv")["class"] == "sales") == teams)[300:])
    assert "only the models that read no labels" not in capsys.readouterr().err
    nodes.drop(columns="team").to_csv("nodes.csv", index=False)
    assert predict.COMMAND.run(command) == 0
    assert "only the models that read no labels" in capsys.readouterr().err
    assert 0.65 < np.mean((read("new.csv")["class"] == "sales") == teams) < with_labels


def test_a_graph_that_was_encoded_otherwise_is_refused(teams):
    write_graph(1)
    files = {"edges": "edges.csv", "nodes": "nodes.csv", "label_column": "team"}
    with pytest.raises(jgcn.InputError, match="encoding"):
        jgcn.predict("out", jgcn.load_dataset(**files, text_columns="notes"))


def test_test_labels_have_no_effect_and_nor_has_an_interruption(teams, monkeypatch):
    nodes = read("nodes.csv")
    nodes.loc[200:279, "team"] = np.random.default_rng(0).permutation(nodes["team"][200:280])
    nodes.to_csv("nodes.csv", index=False)
    record = loop.Search._record

    def interrupt(search, trial):
        record(search, trial)
        if sum(other.epochs > 0 for other in search.state.trials) == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(loop.Search, "_record", interrupt)
        assert fit.COMMAND.run([*COMMAND, "--out=other", "--workers=1"]) == 75
    assert len(read("other/leaderboard.csv")) == 2 and len(jgcn.predict("other")) == 300
    assert fit.COMMAND.run([*COMMAND, "--out=other"]) == 0
    ours, other = (read(f"{name}/predictions.csv") for name in ("out", "other"))
    assert (ours.pop("known_label") != other.pop("known_label")).any()
    pd.testing.assert_frame_equal(ours, other, check_exact=True)


def test_the_same_command_trains_nothing_and_keeps_one_state_of_each_trial(teams, monkeypatch):
    before = Path("out/predictions.csv").read_text()
    monkeypatch.setattr("jgcn.sweep.runner.Runner.plan", None)
    assert fit.COMMAND.run(["--flagfile=out/config.flags"]) == 0
    assert Path("out/predictions.csv").read_text() == before
    runs, checkpoints = (len([*Path("out/trials").glob(f"{n}/*.npz")]) for n in ("runs", "check*"))
    assert runs == checkpoints <= 9


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--time_budget=soon", "like 90, 45m or 12h"),
        ("--coverage=90", "above 0 and below 1"),
        ("--max_trials=-1", "0 or more"),
        ("--metric=rmse", "metric for classification"),
        ("--out=.", "holds other files"),
    ],
)
def test_bad_flags(teams, flag, message, capsys):
    assert fit.COMMAND.run([*FILES, flag]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_any_budget_gives_an_answer_and_a_larger_one_resumes(teams):
    command = [*FILES, "--split=split.npz", "--out=short"]
    assert fit.COMMAND.run([*command, "--time_budget=0.001"]) == 0
    assert read("short/leaderboard.csv")["model"].tolist() == ["label propagation"]
    assert np.mean((read("short/predictions.csv")["class"] == "sales") == teams) > 0.7
    before = {path: path.stat().st_mtime_ns for path in Path("short/trials/runs").iterdir()}
    assert fit.COMMAND.run([*command, "--time_budget=1h", "--max_trials=0"]) == 0
    assert len(read("short/leaderboard.csv")) == 9
    assert {path: path.stat().st_mtime_ns for path in before} == before


def test_where_baselines_are_slow_the_first_gives_an_answer(teams, monkeypatch):
    monkeypatch.setattr(loop, "_FIRST_ANSWER_SECONDS", 0)
    record, seen = loop.Search._record, []

    def look(search, trial):
        if trial.number == 1:
            seen.append(list(json.loads(Path("early/fit.json").read_text())["baselines"]))
            raise KeyboardInterrupt
        record(search, trial)

    monkeypatch.setattr(loop.Search, "_record", look)
    assert fit.COMMAND.run([*COMMAND, "--out=early", "--workers=1"]) == 75
    assert seen == [["label propagation"]]


def test_a_search_that_ends_with_its_baselines_saves_one_predictor(teams, monkeypatch):
    monkeypatch.setattr(loop, "_FIRST_ANSWER_SECONDS", 1000)
    monkeypatch.setattr("jgcn.search.schedule._LEAST_GAIN", np.inf)  # None is trained further.
    saved = []
    monkeypatch.setattr("jgcn.prediction.predictor_file.save", lambda *given: saved.append(given))
    assert fit.COMMAND.run([*FILES, "--split=split.npz", "--out=once", "--max_trials=0"]) == 0
    assert len(saved) == 1


def test_a_resumed_fit_does_not_give_its_first_answer_again(teams, monkeypatch):
    monkeypatch.setattr(loop, "_FIRST_ANSWER_SECONDS", 1000)
    command = [*FILES, "--split=split.npz", "--out=again", "--workers=1"]
    assert fit.COMMAND.run([*command, "--time_budget=0.001"]) == 0
    (state,) = Path("again/trials/searches").iterdir()
    state.write_text(json.dumps(json.loads(state.read_text()) | {"seconds": [2000, 2000]}))
    first, seen = Path("again/fit.json").read_text(), []

    def look(search, trial):
        seen.append(Path("again/fit.json").read_text())
        raise KeyboardInterrupt

    monkeypatch.setattr(loop.Search, "_record", look)
    assert fit.COMMAND.run([*command, "--time_budget=10h"]) == 75
    assert seen == [first]


def test_a_damaged_predictor(teams, capsys):
    Path("out/predictor.npz").write_bytes(Path("out/predictor.npz").read_bytes()[:-100])
    assert predict.COMMAND.run(["--results=out"]) == 2
    assert "is damaged. Run the same fit again." in capsys.readouterr().err


@pytest.mark.slow
def test_the_newcomers_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (DOCS / "fit.md").read_text(encoding="utf-8")
    for name, content in zip(
        ("edges", "nodes"), re.findall(r"(?s)```csv\n(.*?)```", text), strict=False
    ):
        Path(f"{name}.csv").write_text(content)
    blocks = re.findall(r"(?s)```sh\n(.*?)```", text)
    for command, block in zip((fit.COMMAND, predict.COMMAND), blocks, strict=False):
        _, name, *arguments = shlex.split(block)
        assert name == command.name and command.run(arguments) == 0
    for name in ("results/team/predictions.csv", "next.csv"):
        assert read(name).set_index("id")["class"][["fay", "lena"]].tolist() == ["design", "sales"]


@pytest.mark.slow
def test_regression_has_intervals_in_the_targets_units():
    data = jgcn.load_dataset("csbm:nodes=3000:features=8", split="random:0.3/0.35/0.35")
    signal = np.asarray(jgcn.propagate(data.graph, data.features))[:, 0]
    values = 1000 + 50 * signal / signal.std() + np.random.default_rng(0).normal(0, 20, 3000)
    data = dataclasses.replace(data, labels=values, num_classes=1, metric="r2", class_names=())
    predictor = jgcn.fit(data, max_trials=2, coverage=0.8)
    table = predictor.predict().iloc[data.splits[0].test]
    assert list(table) == ["id", "value", "lower", "upper", "known_label"]
    covered = table["known_label"].between(table["lower"], table["upper"])
    assert covered.mean() == pytest.approx(0.8, abs=0.04)
    r2 = 1 - np.mean((table["value"] - table["known_label"]) ** 2) / table["known_label"].var()
    assert r2 > 0.7 and predictor.expected_score == pytest.approx(r2, abs=0.06)


@pytest.mark.slow
def test_several_labels_per_node(tmp_path):
    data = jgcn.load_dataset("csbm:nodes=1500:features=8", split="random:0.3/0.4/0.3")
    labels = np.stack([data.labels, data.features[:, 1] > 0, data.features[:, 2] > 0.2], 1)
    data = dataclasses.replace(
        data, labels=labels.astype("i"), num_classes=3, class_names=tuple("abc")
    )
    predictor = jgcn.fit(data, out=tmp_path, max_trials=1, metric="micro_f1")
    table = predictor.predict().iloc[data.splits[0].test]
    pairs = zip(table["known_label"], table["prediction_set"], strict=True)
    covered = [set(known.split(";")) - {""} <= set(allowed.split(";")) for known, allowed in pairs]
    assert np.mean(covered) == pytest.approx(0.9, abs=0.05)
    assert predictor.summary["test_score"] > 0.85
    pd.testing.assert_frame_equal(jgcn.predict(tmp_path), predictor.predict())


@pytest.mark.slow
def test_a_graph_without_features_gets_structural_ones():
    """The class is whether a node has many edges, which label propagation cannot tell."""
    ends = np.random.default_rng(0).integers(400, size=(2, 1200))
    graph = jgcn.Graph.from_edges(*ends, 400)
    labels = (np.asarray(graph.degrees) > 6.5).astype("i")
    predictor = jgcn.fit(
        jgcn.Dataset("g", graph, np.zeros((400, 0), "f"), labels, (), 2), max_trials=1
    )
    assert (
        predictor.expected_score > 0.95 > 0.7 > predictor.summary["baselines"]["label propagation"]
    )
    assert predictor.summary["folds"] == 5
