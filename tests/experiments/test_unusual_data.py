"""The commands on splits with empty parts, and on vast, uneven or edgeless data."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import jgcn
from experiments import depth_sweep, diagnose, predict, report
from jgcn.common.errors import InputError
from jgcn.data import describe, from_arrays, limits
from jgcn.diagnosis import diagnose as diagnose_runs
from jgcn.diagnosis import probes

ONE_RUN = ["--models=gcn", "--depths=2", "--num_seeds=1", "--out=out"]


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "")


def predicted(capsys, results="out"):
    assert predict.COMMAND.run([f"--results={results}", "--output=p.csv"]) == 0
    assert "has changed" not in capsys.readouterr().err
    return pd.read_csv("p.csv")["class"].tolist()


@pytest.mark.parametrize(
    ("nodes", "part"),
    [
        ("id,label,split\n1,a,train\n2,a,test\n3,,\n4,b,train\n5,,\n6,b,test\n", "Test"),
        ("id,label\n1,a\n2,\n3,\n4,b\n5,\n6,\n", "Training"),
    ],
)
def test_two_labels_are_enough_with_select_last(tmp_path, capsys, nodes, part):
    (tmp_path / "e.csv").write_text("source,target\n1,2\n2,3\n1,3\n4,5\n5,6\n4,6\n")
    (tmp_path / "n.csv").write_text(nodes)
    flags = ["--edges=e.csv", "--nodes=n.csv", "--synthetic_features=identity", *ONE_RUN]
    assert depth_sweep.COMMAND.run(flags) == 2
    assert "add --select=last" in capsys.readouterr().err
    assert depth_sweep.COMMAND.run([*flags, "--select=last", "--patience=5"]) == 2
    assert "set --patience=0" in capsys.readouterr().err
    assert depth_sweep.COMMAND.run([*flags, "--select=last"]) == 0
    printed = capsys.readouterr().out
    assert f"{part} accuracy" in printed and "100.00" in printed and "By training" in printed
    assert predicted(capsys) == list("aaabbb")
    assert diagnose.COMMAND.run(["--results=out"]) == 2
    assert "compares training with validation" in capsys.readouterr().err


def test_a_split_file_without_test_nodes_serves_from_another_folder(tmp_path, capsys, monkeypatch):
    np.savez("split.npz", train=np.arange(0, 100, 2), valid=np.arange(1, 100, 2))
    flags = ["--dataset=csbm:nodes=100:features=8", "--split=split.npz", "--epochs=20", *ONE_RUN]
    assert depth_sweep.COMMAND.run(flags) == 0
    assert "Validation accuracy" in capsys.readouterr().out
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    right = np.equal(predicted(capsys, "../out"), np.arange(100) >= 50)
    assert right[1::2].mean() == pytest.approx(pd.read_csv("../out/runs.csv")["valid_score"][0])
    assert diagnose.COMMAND.run(["--results=../out", "--longer_epochs=0"]) == 0
    assert report.COMMAND.run(["--results=../out"]) == 0


def test_uneven_features_are_scaled_or_else_named_as_the_cause(tmp_path, capsys):
    rng, labels = np.random.default_rng(0), np.arange(150) % 3
    x = np.c_[2 * np.eye(3)[labels] + rng.normal(0, 0.3, (150, 3)), rng.uniform(2e4, 9e4, 150)]
    np.savez("g.npz", edges=np.c_[:147, 3:150], node_features=x, node_labels=labels)
    flags = ["--dataset=g.npz", *ONE_RUN]
    assert depth_sweep.COMMAND.run([*flags, "--scale_features=none"]) == 0
    printed = capsys.readouterr()
    assert "--scale_features" in printed.err and "--class_weight" not in printed.out
    assert diagnose.COMMAND.run(["--results=out", "--longer_epochs=0"]) == 0
    (finding,) = json.loads((tmp_path / "out/diagnosis.json").read_text())["findings"]
    assert "--scale_features" in finding["advice"]
    assert depth_sweep.COMMAND.run(flags) == 0
    assert np.mean(predicted(capsys) == labels) > 0.97


def swept(data, models="gcn", **settings):
    """Sweeps, diagnoses and predicts."""
    jgcn.run_sweep(data, models, [2], num_seeds=1, out="out", **settings)
    findings = diagnose_runs(data, "out", longer_epochs=0)["findings"]
    return findings, jgcn.predict("out", data)["class"]


def test_a_graph_without_edges():
    labels = np.arange(60) % 3
    data = from_arrays([], [], np.eye(3)[labels], labels)
    facts = describe(data)
    assert (facts["edges"], facts["components"], facts["edge_homophily"]) == (0, 60, None)
    (finding,), classes = swept(data)
    assert finding["verdict"] == "fits and generalises"
    np.testing.assert_array_equal(classes.astype(int), labels)


def test_unlabelled_nodes_of_a_multi_label_task_get_their_labels():
    truth = np.random.default_rng(0).integers(2, size=(90, 3))
    labels = np.where(np.arange(90)[:, None] < 60, truth, -1)
    data = from_arrays([], [], 2.0 * truth - 1, labels)
    _, classes = swept(data, select="last")
    np.testing.assert_array_equal(classes.astype(object).str.get_dummies(";"), truth)


def test_features_that_cannot_be_dense(monkeypatch):
    for name in ("jgcn.data.limits.max_bytes", "jgcn.ops.layer.max_bytes"):
        monkeypatch.setattr(name, lambda: 10**7)
    monkeypatch.setattr(probes, "_MOST_CELLS", 10**6)
    labels = np.arange(300) % 3
    cells = np.arange(300).repeat(2), np.c_[labels * 7000, 100 + np.arange(300) * 3].ravel()
    x = scipy.sparse.csr_array((np.ones(600), cells), (300, 20_000))
    assert limits.max_bytes() < 4 * 300 * 20_000
    data = from_arrays(np.arange(297), np.arange(3, 300), x, labels)
    (finding,), classes = swept(data, width=16, epochs=30)
    assert finding["evidence"]["probe_score"] == 1
    np.testing.assert_array_equal(classes.astype(int), labels)
    with pytest.raises(InputError, match="first maps them to its width"):
        jgcn.train(jgcn.SGC(depth=2, num_classes=3, family="original"), data)
