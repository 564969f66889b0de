"""Folders that earlier releases wrote open in this one. Never change or regenerate a sample."""

import html
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jgcn
from experiments import depth_sweep, fit, predict, report
from jgcn.models.registry import BUILT_IN, model_class
from jgcn.results import comparison, model_checks
from tests.speed import IS_SLOW


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "out")


def test_its_runs_give_their_stored_scores(folder):
    assert report.COMMAND.run([f"--results={folder}"]) == 0
    data, runs = jgcn.load_dataset("csbm:nodes=100:features=8"), pd.read_csv(folder / "runs.csv")
    assert list(runs.model) == ["gcn", "dgcn"]
    for row in runs.itertuples():
        run, train = jgcn.load_run(folder, row.run_id), data.splits[0].train
        right = run.model.apply(run.variables, data.graph, data.features).argmax(1) == data.labels
        assert np.mean(right[train]) == pytest.approx(row.train_score)


def test_its_diagnosis_is_shown_whole(folder):
    stored = shutil.copy(Path(__file__).with_name("diagnosis_1.json"), folder / "diagnosis.json")
    assert report.COMMAND.run([f"--results={folder}"]) == 0
    findings, table = (
        json.loads(stored.read_text())["findings"],
        pd.read_csv(folder / "verdicts.csv"),
    )
    page = html.unescape((folder / "report.html").read_text())
    for finding, row in zip(findings, table.to_dict("records"), strict=True):
        assert (row["verdict"], row["advice"]) == (finding["verdict"], finding["advice"])
        assert row["valid_score"] == pytest.approx(finding["evidence"]["valid_score"])
        assert all(sentence in page for sentence in (*finding["reasons"], finding["advice"]))


def test_its_command_has_nothing_left_to_train(folder, capsys):
    assert depth_sweep.COMMAND.run([f"--flagfile={folder}/config.flags", f"--out={folder}"]) == 0
    assert "0 of 2 runs to train" in capsys.readouterr().err


def test_it_takes_runs_with_a_metric_that_it_did_not_know(folder):
    arguments = [f"--flagfile={folder}/config.flags", f"--out={folder}", "--models=gcn"]
    assert report.COMMAND.run([f"--results={folder}"]) == 0
    before = pd.read_csv(folder / "runs.csv")
    assert depth_sweep.COMMAND.run([*arguments, "--metric=micro_f1"]) == 0
    after, columns = pd.read_csv(folder / "runs.csv"), ["test_score", "majority_score"]
    assert after.metric[0] == "micro_f1"  # With one class per node, that is the accuracy.
    np.testing.assert_allclose(
        after.loc[0, columns].astype(float), before.loc[0, columns].astype(float), atol=1e-6
    )


def test_its_checkpoints_carry_on_as_an_unbroken_run_would(folder, tmp_path, capsys):
    for out in (folder, tmp_path / "unbroken"):
        arguments = [f"--flagfile={folder}/config.flags", "--epochs=12", f"--out={out}"]
        assert depth_sweep.COMMAND.run(arguments) == 0
    assert capsys.readouterr().err.count("resumes from epoch 8") == 2
    resumed, unbroken = (pd.read_csv(out / "runs.csv") for out in (folder, tmp_path / "unbroken"))
    np.testing.assert_allclose(resumed.final_train_loss, unbroken.final_train_loss, atol=1e-4)


def test_its_fractional_labels_stay_classes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ids = np.arange(60)
    pd.DataFrame({"id": ids, "x": ids % 7, "label": ids % 3 + 0.5}).to_csv("nodes.csv", index=False)
    pd.DataFrame({"source": ids[:-1], "target": ids[1:]}).to_csv("edges.csv", index=False)
    sweep = ["--models=mlp", "--depths=1", "--num_seeds=1", "--epochs=2", "--out=out"]
    files = ["--edges=edges.csv", "--nodes=nodes.csv"]
    assert depth_sweep.COMMAND.run([*files, *sweep, "--task=classification"]) == 0
    # As the release wrote them, which had no such flag.
    config, (record,) = Path("out/config.flags"), Path("out/data").glob("*.json")
    config.write_text(config.read_text().replace("--task=classification\n", ""))
    facts = json.loads(record.read_text())
    del facts["source"]["task"]
    record.write_text(json.dumps(facts))
    capsys.readouterr()
    for _ in range(2):
        assert depth_sweep.COMMAND.run(["--flagfile=out/config.flags"]) == 0
        assert "0 of 1 runs to train" in capsys.readouterr().err


@pytest.fixture
def project(tmp_path, users_folder):
    """What commit 1582cc3 made of a user's tables, with built-in models and the user's own.

    `predictions/` and `runs_of_10_epochs.csv` are that commit's too. The tables have moved since.
    """
    return users_folder(Path(__file__).with_name("format_1_tables"))


TABLES = ["--edges=edges.csv", "--nodes=nodes.csv"]


def test_own_tables_and_models_predict_the_same(project):
    for expected in sorted(project.glob("predictions/*.csv")):
        arguments = ["--results=out", f"--run_id={expected.stem}", "--output=new.csv", *TABLES]
        assert predict.COMMAND.run(arguments) == 0
        pd.testing.assert_frame_equal(pd.read_csv("new.csv"), pd.read_csv(expected), atol=1e-5)


def test_own_models_keep_their_ids_and_resume(project, capsys):
    stored = {path.stem for path in project.glob("out/runs/*.json")}
    assert depth_sweep.COMMAND.run(["--flagfile=out/config.flags"]) == 0
    said = capsys.readouterr().err
    assert "0 of 9 runs to train" in said and "warning" not in said
    table = pd.read_csv("out/runs.csv")
    assert set(table.run_id) == stored
    assert list(table.columns) == list(pd.read_csv("runs_of_10_epochs.csv").columns)

    flags = ["--flagfile=out/config.flags", "--epochs=10"]
    released = pd.read_csv("runs_of_10_epochs.csv")
    if not IS_SLOW:
        flags.append("--models=dgcn:family=ogb,users_model.WideDGCN")
        released = released[released.model.isin(["dgcn", "users_model.WideDGCN"])]
        released = released.reset_index(drop=True)
    assert depth_sweep.COMMAND.run(flags) == 0
    assert capsys.readouterr().err.count("resumes from epoch 6") == len(released)
    resumed = pd.read_csv("out/runs.csv")
    columns = ["run_id", "parameters", "final_train_loss", "final_valid_loss"]
    pd.testing.assert_frame_equal(resumed[columns], released[columns], atol=1e-4)
    for now, then in zip(resumed.variant, released.variant, strict=True):
        assert set(then.split(":")) <= set(now.split(":"))  # A name has gained its own settings.


def test_an_edit_is_noticed_though_the_runs_have_no_check(project, edit, capsys):
    edit("constants.py", "1.0", "0.5")
    choice = ["--results=out", "--model=users_model.Net", *TABLES]
    assert predict.COMMAND.run(choice) == 2
    assert "has changed since" in capsys.readouterr().err
    sweep = ["--flagfile=out/config.flags", "--models=users_model.Net:dropout=0.2,resgcn"]
    assert depth_sweep.COMMAND.run(sweep) == 0
    assert "1 of 2 runs to train" in capsys.readouterr().err


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_model_computes_what_its_version_did(name):
    """If this fails, users' runs would be trained again, and refused by `predict`."""
    stored = json.loads(Path(__file__).with_name("checks.json").read_text())
    for check in stored[f"{name} {model_class(name).version}"]:
        assert comparison.agree(check, model_checks.take(name, check["case"]))


@pytest.fixture
def fitted(tmp_path, monkeypatch):
    """A fit in version 1 of its files, without checkpoints, beside the predictions that it gave."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("fit_1"), tmp_path / "fit"))


def test_a_stored_predictor_predicts_the_same(fitted):
    same = [*TABLES, "--split=random:0.5/0.4/0.1"]
    others = ["--edges=next_edges.csv", "--nodes=next_nodes.csv"]
    for expected, files in (("predictions.csv", same), ("next.csv", others)):
        assert predict.COMMAND.run(["--results=out", "--output=new.csv", *files]) == 0
        pd.testing.assert_frame_equal(pd.read_csv("new.csv"), pd.read_csv(expected), atol=1e-4)
    assert report.COMMAND.run(["--results=out"]) == 0
    assert len(pd.read_csv("out/leaderboard.csv")) == 7


def test_a_stored_search_trains_only_the_baselines_that_are_new(fitted, monkeypatch):
    monkeypatch.setattr("jgcn.sweep.runner.Runner.plan", None)
    assert fit.COMMAND.run(["--flagfile=out/config.flags"]) == 0
    found, expected = (pd.read_csv(name) for name in ("out/predictions.csv", "predictions.csv"))
    assert (found["class"] == expected["class"]).mean() > 0.95  # The weights are chosen anew.
    added = pd.read_csv("out/leaderboard.csv").query("trial >= 7")["model"]
    assert added.str.match("boosted|linear, along").tolist() == [True] * 3
    assert Path("out/earlier/1/fit.json").exists()
