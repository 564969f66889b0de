"""No fit destroys what an earlier one or the user left, and no predictor holds what it need not."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jgcn
from experiments import fit, predict
from jgcn.search import loop
from tests.trust.commands import FILES, fitted, load, read

TEAM, PLAN = (
    ["--label_column=team", "--exclude_columns=plan"],
    ["--label_column=plan", "--exclude_columns=team"],
)


def predicted(folder):
    assert predict.COMMAND.run([f"--results={folder}", "--output=new.csv"]) == 0
    return Path("new.csv").read_text()


def test_a_second_fit_keeps_the_first_and_the_users_edits(case, monkeypatch):
    case("fit-overwrites")
    fitted(*TEAM)
    first = Path("out/predictions.csv").read_text()
    fitted(*TEAM)
    assert sorted(path.name for path in Path("out").glob("[eu]*")) == []  # Nothing has changed.

    record = loop.Search._record

    def interrupt(search, trial):
        record(search, trial)
        raise KeyboardInterrupt

    page = Path("out/report.html").read_text()
    with monkeypatch.context() as patch:
        patch.setattr(loop.Search, "_record", interrupt)
        assert fit.COMMAND.run([*FILES, *PLAN, "--max_trials=0", "--out=out"]) == 75
    assert (predicted("out"), Path("out/report.html").read_text()) == (first, page)
    assert "p_free" in predicted("out/unfinished")

    fitted(*PLAN)
    assert predicted("out/earlier/1") == Path("out/earlier/1/predictions.csv").read_text() == first
    assert "p_free" in predicted("out") and not Path("out/unfinished").exists()
    Path("out/predictions.csv").write_text("checked by hand")
    fitted(*PLAN)
    assert Path("out/earlier/2/predictions.csv").read_text() == "checked by hand"


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_refit_that_is_killed_leaves_the_finished_predictor(case, ending):
    case("refit-loses-predictor")
    fitted("--label_column=y")
    before = {name: Path("out", name).read_bytes() for name in ("predictor.npz", "report.html")}
    flags = [FILES[0], "--nodes=changed.csv", "--label_column=y", "--max_trials=3", "--out=out"]
    with subprocess.Popen([sys.executable, "-m", "experiments.fit", *flags]) as process:
        while not Path("out/unfinished/fit.json").exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(ending)
    assert {name: Path("out", name).read_bytes() for name in before} == before


def test_the_predictor_holds_no_id_and_no_label_and_parquet_has_exact_ids(case, capsys):
    case("ids-with-an-at-sign")
    fitted("--label_column=label", "--split=random")
    assert "300 of the ids, such as '@n0', are escaped" in capsys.readouterr().err
    with np.load("out/predictor.npz") as stored:
        assert b"@n" not in stored["description"].item()
        assert not [name for name in stored if stored[name].shape[:1] == (300,)]
    for _ in range(2):  # Its own earlier file is replaced.
        assert predict.COMMAND.run(["--results=out", "--output=exact.parquet"]) == 0
    assert pd.read_parquet("exact.parquet")["id"].tolist() == read("nodes.csv")["id"].tolist()
    read("nodes.csv").to_parquet("mine.parquet")
    assert predict.COMMAND.run(["--results=out", "--output=mine.parquet"]) == 2


def test_a_fit_whose_networks_all_fail_says_so(case, monkeypatch, caplog):
    case("fit-overwrites")
    monkeypatch.setattr("jgcn.training.trainer.Trainer.init", lambda *_: 1 / 0)
    jgcn.fit(load("team"), out="out", max_trials=2)
    conclusion = jgcn.load_report("out").conclusion
    for said in (caplog.text, conclusion):
        assert "no graph network is in this predictor" in said and "ZeroDivisionError" in said
    assert json.loads(Path("out/fit.json").read_text())["expected_score"] > 0.6  # The forests'.


def test_a_sweep_in_python_warns_of_a_model_that_gives_one_answer(caplog):
    data = jgcn.load_dataset("csbm:nodes=100:features=4", synthetic_features="constant")
    jgcn.run_sweep(data, "mlp", [1], num_seeds=1, epochs=2)
    assert "the same answer from mlp at depth 1 (1 of 1 seeds)" in caplog.text
