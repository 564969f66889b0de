"""Folders that earlier releases wrote open in this one. Never change or regenerate a sample."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jgcn
from experiments import depth_sweep, report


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


def test_its_command_has_nothing_left_to_train(folder, capsys):
    assert depth_sweep.COMMAND.run([f"--flagfile={folder}/config.flags", f"--out={folder}"]) == 0
    assert "0 of 2 runs to train" in capsys.readouterr().err


def test_its_checkpoints_carry_on_as_an_unbroken_run_would(folder, tmp_path, capsys):
    for out in (folder, tmp_path / "unbroken"):
        arguments = [f"--flagfile={folder}/config.flags", "--epochs=12", f"--out={out}"]
        assert depth_sweep.COMMAND.run(arguments) == 0
    assert capsys.readouterr().err.count("resumes from epoch 8") == 2
    resumed, unbroken = (pd.read_csv(out / "runs.csv") for out in (folder, tmp_path / "unbroken"))
    np.testing.assert_allclose(resumed.final_train_loss, unbroken.final_train_loss, atol=1e-4)
