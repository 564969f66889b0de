import json
import re
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import jgcn
from experiments import cli
from experiments.depth_sweep import COMMAND
from jgcn.training import compiling
from tests.speed import slow_but

DATA = "csbm:nodes=200:features=16"
SMALL = [f"--dataset={DATA}", "--width=16", "--epochs=20", "--num_seeds=2", "--depths=2"]
GRID = [*SMALL, "--models=dgcn", "--learning_rate=0.000001,0.05"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep") / "out"
    assert COMMAND.run([*GRID, f"--out={folder}"]) == cli.SUCCESS
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "out")


def written(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("runs/*")}


def test_the_tables_and_the_stored_run(finished):
    runs, summary = pd.read_csv(finished / "runs.csv"), pd.read_csv(finished / "summary.csv")
    assert len(runs) == 4 and (runs.status == "done").all() and (runs.epochs == 20).all()
    by_rate = runs.groupby("learning_rate").test_score
    np.testing.assert_allclose(summary.test_score_mean, by_rate.mean())
    np.testing.assert_allclose(summary.test_score_std, by_rate.std(ddof=0), atol=1e-12)
    assert list(summary.best) == [False, True] and list(summary.planned) == [2, 2]

    run, data = jgcn.load_run(finished), jgcn.load_dataset(DATA)
    assert run.result["valid_score"] == runs.valid_score[runs.learning_rate == 0.05].max()
    test = data.splits[0].test
    predicted = run.model.apply(run.variables, data.graph, data.features).argmax(1)
    assert run.result["test_score"] == pytest.approx(np.mean(predicted[test] == data.labels[test]))


def test_repeating_trains_only_what_is_missing_or_damaged(folder, capsys):
    before = written(folder)
    assert COMMAND.run([f"--flagfile={folder / 'config.flags'}", f"--out={folder}"]) == cli.SUCCESS
    assert written(folder) == before and "0 of 4 runs to train" in capsys.readouterr().err

    table = pd.read_csv(folder / "runs.csv").drop(columns="seconds")
    (folder / f"runs/{table.run_id[0]}.json").write_text("{")
    (folder / f"runs/{table.run_id[1]}.npz").write_bytes(b"PK")
    assert COMMAND.run([*GRID, f"--out={folder}", "--num_seeds=3"]) == cli.SUCCESS
    assert "4 of 6 runs to train" in capsys.readouterr().err
    after = pd.read_csv(folder / "runs.csv").drop(columns="seconds")
    pd.testing.assert_frame_equal(after[after.seed < 2].reset_index(drop=True), table)
    assert "--num_seeds=2" in sorted(folder.glob("history/*.flags"))[-1].read_text()


def test_best_from_takes_the_settings_that_validate_best(finished, tmp_path):
    arguments = [f"--dataset={DATA}", f"--best_from={finished}", "--first_seed=10", "--num_seeds=1"]
    assert COMMAND.run([*arguments, "--epochs=7", f"--out={tmp_path}"]) == cli.SUCCESS
    runs = pd.read_csv(tmp_path / "runs.csv")
    columns = ["model", "depth", "seed", "learning_rate", "width", "epochs"]
    assert runs[columns].values.tolist() == [["dgcn", 2, 10, 0.05, 16, 7]]


def test_tracked_measures_are_stored_per_epoch_and_layer(tmp_path):
    arguments = [*SMALL, "--models=gcn", "--num_seeds=1", "--select=last", f"--out={tmp_path}"]
    assert COMMAND.run([*arguments, "--track=norm,lambda_w", "--track_every=8"]) == cli.SUCCESS
    stored, run = np.load(next(tmp_path.glob("runs/*.npz"))), jgcn.load_run(tmp_path)
    assert stored["track/epoch"].tolist() == [0, 8, 16, 20]
    data, kernel = jgcn.load_dataset(DATA), run.variables["params"]["first"]["kernel"]
    first = np.maximum(data.graph.operator.to_scipy() @ data.features @ kernel, 0)
    assert stored["track/norm"][-1, 0] == pytest.approx(np.linalg.norm(first), rel=1e-4)
    assert stored["track/lambda_w"][-1, 0] == pytest.approx(np.linalg.norm(kernel, 2), rel=1e-4)


def test_a_batch_is_tracked_like_single_runs_and_with_no_batched_svd(tmp_path, monkeypatch):
    programs, compiled = [], compiling.compiled

    def recorded(lowered, *rest):
        programs.append(lowered.as_text())
        return compiled(lowered, *rest)

    monkeypatch.setattr(compiling, "compiled", recorded)
    arguments = [*SMALL, "--models=gcn", "--num_seeds=2", "--track=lambda_w", "--track_every=8"]
    for batching in ("seeds", "none"):
        out = f"--out={tmp_path / batching}"
        assert COMMAND.run([*arguments, f"--batching={batching}", out]) == cli.SUCCESS
    operands = re.findall(r"gesdd.* : \(tensor<([^>]*)>\)", "".join(programs))
    assert operands and all(shape.count("x") == 2 for shape in operands)
    first, second = (sorted(tmp_path.glob(f"{name}/runs/*.npz")) for name in ("seeds", "none"))
    for pair in zip(first, second, strict=True):
        np.testing.assert_allclose(*(np.load(path)["track/lambda_w"] for path in pair), rtol=1e-4)


USERS_MODEL = """
import flax.linen as nn
import jgcn

class Net(nn.Module):
    depth: int
    width: int
    num_classes: int
    gain: float = 1.0
    threshold: float = 0.0  # Named like a training setting, which must not reach it.

    @nn.compact
    def __call__(self, graph, x, train):
        if self.gain < self.threshold:
            raise RuntimeError("no such gain")
        h = nn.Dropout(0.1)(nn.Dense(self.width)(x), deterministic=not train)
        return nn.Dense(self.num_classes)(self.gain * jgcn.propagate(graph, h, self.depth))
"""


def test_a_users_model_is_swept_may_fail_and_is_retrained_once_edited(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "their_model.py").write_text(USERS_MODEL)
    arguments = [*SMALL, "--num_seeds=1", f"--out={tmp_path / 'out'}"]
    assert COMMAND.run([*arguments, "--models=their_model.Net:gain=2/-1"]) == cli.FAILURE
    error = capsys.readouterr().err
    assert "1 of 2 runs failed" in error and "no such gain" in error and "Traceback" not in error
    runs = pd.read_csv(tmp_path / "out/runs.csv")
    assert list(runs.status) == ["done", "failed"] and runs.train_score[0] > 0.7

    (tmp_path / "their_model.py").write_text(USERS_MODEL.replace("0.1", "0.25"))
    del sys.modules["their_model"]
    assert COMMAND.run([*arguments, "--models=their_model.Net:gain=2"]) == cli.SUCCESS
    assert "1 of 1 runs to train" in capsys.readouterr().err


def test_termination_keeps_the_finished_runs(tmp_path):
    arguments = [*SMALL, "--models=mlp", "--workers=1", "--epochs=20,2000000000", "--num_seeds=1"]
    command = [sys.executable, "-m", "experiments.depth_sweep", *arguments, f"--out={tmp_path}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not list(tmp_path.glob("runs/[!.]*.json")):
            time.sleep(0.1)
        process.send_signal(signal.SIGTERM)
        error = process.communicate(timeout=120)[1]
    assert process.returncode == cli.INTERRUPTED and "Traceback" not in error
    assert jgcn.load_run(tmp_path).result["epochs"] == 20


TERMINATED_WHILE_COMPILING = """
import os, signal, sys
from experiments.depth_sweep import COMMAND
from jgcn.training import compiling

def compiled(lowered, *rest, real=compiling.compiled):
    if "advance" in lowered.as_text()[:100]:
        os.kill(os.getpid(), signal.SIGTERM)
    return real(lowered, *rest)

compiling.compiled = compiled
sys.exit(COMMAND.run(sys.argv[1:]))
"""


def test_a_process_that_embeds_the_command_ends_in_order_after_sigterm(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_ENABLE_COMPILATION_CACHE", "false")
    arguments = [*SMALL, "--models=dgcn", "--workers=1", f"--out={tmp_path}"]
    command = [sys.executable, "-c", TERMINATED_WHILE_COMPILING, *arguments]
    assert subprocess.run(command, capture_output=True).returncode == cli.INTERRUPTED


@pytest.mark.parametrize(
    ("preset", "runs"), slow_but([("cora", 100)], [("arxiv", 400), ("cora", 100), ("csbm", 150)])
)
def test_dry_run_counts_runs_and_touches_nothing(tmp_path, monkeypatch, capsys, preset, runs):
    monkeypatch.chdir(tmp_path)
    assert (
        COMMAND.run([f"--flagfile={preset}.flags", "--dry_run", "--data_dir=data"]) == cli.SUCCESS
    )
    assert capsys.readouterr().out.startswith(f"{runs} runs in")
    assert not list(tmp_path.iterdir())


def test_dry_run_knows_memory_and_time_of_the_users_files_once_they_exist(tmp_path, capsys):
    arguments = [f"--dataset={tmp_path / 'graph.npz'}", "--models=gcn", "--depths=2", "--dry_run"]
    assert COMMAND.run(arguments) == cli.SUCCESS
    assert capsys.readouterr().out.count("unknown") == 2
    nodes = np.arange(50)
    edges, features = np.c_[nodes[:-1], nodes[1:]], np.eye(50)
    np.savez(tmp_path / "graph.npz", edges=edges, node_features=features, node_labels=nodes % 2)
    for epochs, unit in ((10**6, "(minutes|hours)"), (10**9, "days")):
        assert COMMAND.run([*arguments, f"--epochs={epochs}"]) == cli.SUCCESS
        assert re.search(
            rf"per batch about .*\nIt takes roughly \S+ {unit}", capsys.readouterr().out
        )


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--models=gcn,gcnni", "Did you mean 'gcnii'?"),
        ("--models=", "list of models is empty"),
        ("--depths=", "list of depths is empty"),
        ("--depths=2,0", "depth must be 1 or more, got 0"),
        ("--depths=2.5", "whole number"),
        ("--dropout=1", "below 1"),
        ("--learning_rate=nan", "above 0"),
        ("--num_seeds=0", "num_seeds must be 1 or more"),
        ("--first_seed=-1", "seed must be 0 or more"),
        ("--flagfile=missing.flags", "no flagfile 'missing.flags'"),
        ("--batching=seed", "Did you mean 'seeds'?"),
        ("--models=gcnii:dropout", "has no value"),
        ("--models=gcnii:alpha=0.1", "Unknown option of gcnii 'alpha'"),
        ("--models=dgcn:family=original", "no family 'original'"),
        ("--models=nowhere.Model", "Cannot import"),
        ("--models=json.JSONDecoder", "is not a model"),
        ("--track=dm", "Unknown measure"),
        ("--best_from=nothing", "not a result folder"),
        ("--platform=tpu", "finds no TPU"),
        ("--dataset=corra", "cora"),
    ],
)
def test_bad_flags_get_one_line_before_any_work(tmp_path, monkeypatch, capsys, flag, message):
    monkeypatch.chdir(tmp_path)
    assert COMMAND.run([flag]) == cli.USAGE_ERROR
    output = capsys.readouterr()
    assert message in output.err and output.err.count("\n") == 1 and not output.out
    assert not list(tmp_path.iterdir())


def test_folders_that_are_not_ours_or_too_new_are_left_alone(folder, tmp_path, capsys):
    assert COMMAND.run([*GRID, f"--out={tmp_path}"]) == cli.USAGE_ERROR
    assert "holds other files" in capsys.readouterr().err
    (folder / "format.json").write_text(json.dumps({"format": 99}))
    assert COMMAND.run([*GRID, f"--out={folder}"]) == cli.USAGE_ERROR
    assert "Upgrade jgcn" in capsys.readouterr().err


def test_arxiv_without_features_is_an_error(data_dir, tmp_path, capsys):
    if (data_dir / "ogbn_arxiv/raw/node-feat.csv.gz").exists():
        pytest.skip("this copy of ogbn-arxiv has its features")
    arguments = ["--flagfile=arxiv.flags", f"--data_dir={data_dir}", f"--out={tmp_path}"]
    assert COMMAND.run(arguments) == cli.USAGE_ERROR
    assert "--synthetic_features" in capsys.readouterr().err
