import json
import shutil

import numpy as np
import pandas as pd
import pytest

from experiments import cli, report
from experiments.replicate import COMMAND
from jgcn.replication import ogb


def finding(folder, number):
    return json.loads((folder / f"claims/{number:02}.json").read_text())


def test_a_claim_its_page_and_resuming(data_dir, tmp_path, capsys):
    arguments = ["--claims=2,14", "--quick", f"--data_dir={data_dir}", f"--out={tmp_path}"]
    assert COMMAND.run(arguments) == cli.SUCCESS
    found = finding(tmp_path, 2)
    assert found["cuts"] == ["3 of 10 seeds"] and found["checks"][0]["outcome"] == "supported"
    records = [json.loads(path.read_text()) for path in tmp_path.glob("sweeps/cora/runs/*.json")]
    deep = [r["result"]["test_score"] for r in records if r["settings"]["depth"] == 8]
    assert found["table"][-1][1:] == ["0.714", f"{np.mean(deep):.3f}"]
    assert finding(tmp_path, 14)["verdict"] == "not run"
    page = (tmp_path / "report.html").read_text()
    assert "72.63 ± 0.12" in page and page.count("<img") == 1 and "3 of 10 seeds" in page

    capsys.readouterr()
    assert COMMAND.run(arguments) == cli.SUCCESS and "elapsed" not in capsys.readouterr().err
    (tmp_path / "report.html").unlink()
    assert report.COMMAND.run([f"--results={tmp_path}"]) == cli.SUCCESS
    assert (tmp_path / "report.html").read_text() == page


def write_arxiv(folder, features=True):
    """A small graph in OGB's layout, whose features give the class away."""
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 3, 90)
    tables = {"raw/edge": [[i, i] for i in range(90)], "raw/num-node-list": [90]}
    tables |= {"raw/node-label": labels, "raw/node-feat": np.eye(16)[labels]}
    tables |= {f"split/time/{n}": range(i, 90, 3) for i, n in enumerate(("train", "valid", "test"))}
    for name, rows in tables.items():
        if features or name != "raw/node-feat":
            path = folder / f"ogbn_arxiv/{name}.csv.gz"
            path.parent.mkdir(parents=True, exist_ok=True)
            pd.DataFrame(rows).to_csv(path, header=False, index=False)


@pytest.mark.slow
def test_table_3_is_not_run_without_features_and_is_filled_in_with_them(tmp_path, monkeypatch):
    monkeypatch.setitem(ogb.PROTOCOLS, "ogbn-arxiv", ogb.Protocol((2, 3), 0.5, 60))
    rows = {label: [part[:2] for part in ogb._TABLE_3[label]] for label in ("GCN", "DGCN")}
    monkeypatch.setattr(ogb, "_TABLE_3", rows)
    data, out = tmp_path / "data", tmp_path / "out"
    arguments = ["--claims=14", f"--data_dir={data}", f"--out={out}", "--num_seeds=2"]
    assert COMMAND.run(arguments) == cli.SUCCESS
    assert "not in the data folder" in finding(out, 14)["reason"] and not data.exists()
    write_arxiv(data, features=False)
    assert COMMAND.run(arguments) == cli.SUCCESS
    assert "without its node features" in finding(out, 14)["reason"]
    write_arxiv(data)
    assert COMMAND.run(arguments) == cli.SUCCESS
    assert finding(out, 14)["table"][3:] == [
        ["DGCN, paper", "71.21 ± 0.25", "72.29 ± 0.18"],
        ["DGCN, ours", "100.00 ± 0.00", "100.00 ± 0.00"],
    ]
    measured = finding(out, 14)
    assert COMMAND.run([*arguments, "--quick"]) == cli.SUCCESS and finding(out, 14) == measured


@pytest.mark.slow
def test_table_3_on_another_graph_has_a_verdict_of_its_own(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(ogb, "STAND_IN", "csbm:nodes=100:features=16")
    monkeypatch.setattr(ogb, "STAND_IN_PROTOCOL", ogb.Protocol((1, 2), 0.5, 3))
    arguments = ["--claims=14", f"--data_dir={tmp_path}", f"--out={tmp_path}", "--num_seeds=2"]
    assert COMMAND.run(arguments) == cli.SUCCESS
    found = json.loads((tmp_path / "claims/14-amazon-photo.json").read_text())
    assert finding(tmp_path, 14)["verdict"] == "not run" != found["verdict"]
    records = [json.loads(path.read_text()) for path in tmp_path.glob("sweeps/*/runs/*.json")]
    dgcn = np.zeros((2, 2))
    for r in (r for r in records if r["model"] == "dgcn"):
        dgcn[r["settings"]["depth"] - 1, r["settings"]["seed"]] = 100 * r["result"]["test_score"]
    assert found["table"][-1] == ["DGCN, ours", *(f"{d.mean():.2f} ± {d.std():.2f}" for d in dgcn)]
    assert f"vs {np.mean(dgcn[0] - dgcn[1]):.3g} ±" in found["checks"][0]["ours"]
    assert len(records) == 20 and "14. On another graph" in capsys.readouterr().out
    assert "Claim 14 on another graph" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_every_claim_runs(data_dir, tmp_path, monkeypatch):
    shutil.copytree(data_dir / "planetoid", tmp_path / "data/planetoid")
    write_arxiv(tmp_path / "data")
    common = ["--epochs=2", "--num_seeds=2", f"--data_dir={tmp_path / 'data'}"]
    assert COMMAND.run([*common, "--quick", f"--out={tmp_path / 'out'}"]) == cli.SUCCESS
    monkeypatch.setitem(ogb.PROTOCOLS, "ogbn-arxiv", ogb.Protocol((2,), 0.5, 2))
    assert COMMAND.run([*common, "--claims=13", f"--out={tmp_path / 'out'}"]) == cli.SUCCESS
    found = [finding(tmp_path / "out", number) for number in range(1, 15)]
    assert all(claim["checks"] and claim["panels"] for claim in found[:13])
    assert "without ogbn-products" in found[12]["cuts"]


@pytest.mark.parametrize("flags", ["--claims=15", "--claims=", "--quick --full", "--num_seeds=1"])
def test_bad_flags_get_one_line(tmp_path, monkeypatch, capsys, flags):
    monkeypatch.chdir(tmp_path)
    assert COMMAND.run(flags.split()) == cli.USAGE_ERROR
    assert capsys.readouterr().err.count("\n") == 1 and not list(tmp_path.iterdir())
