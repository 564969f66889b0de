import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from experiments.report import COMMAND
from jgcn.report import drawing
from jgcn.results.collection import Results
from tests.report.made_up import folder, run

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _in_own_folder_without_drawing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(drawing, "draw", lambda chart: {"png": b"", "pdf": b""})


def test_merged_jobs_make_a_folder_that_stands_alone(capsys):
    first, second = run(width=8, valid=0.6, epochs=4), run(width=16, valid=0.7, epochs=7)
    folder("a", [first, run(width=16, status="missing")])
    folder("b", [run(width=8, status="failed"), second])
    assert COMMAND.run(["--results=a,b", "--out=all"]) == 0
    assert "2 planned, 2 done" in capsys.readouterr().out
    shutil.rmtree("a")
    shutil.rmtree("b")
    merged = Results.load(["all"])
    assert merged.best_settings()["gcn", 2]["width"] == 16
    curve = merged.arrays(second[1]["run_id"], "curves")["train_loss"]
    np.testing.assert_array_equal(curve, second[3]["curves/train_loss"])
    assert pd.read_csv("all/runs.csv")["epochs"].tolist() == [4, 7]


def test_missing_runs_are_listed_until_their_folder_is_added(capsys):
    lacking = run(depth=8, seed=3, status="missing")
    folder("a", [run(), lacking])
    assert COMMAND.run(["--results=a", "--out=all"]) == 1
    assert f"missing: {lacking[1]['run_id']} (gcn, depth 8, seed 3" in capsys.readouterr().err
    assert Path("all/report.html").exists()
    assert COMMAND.run(["--results=all"]) == 1
    folder("b,c", [run(depth=8, seed=3)])
    assert COMMAND.run(["--results=all", "--results=b,c", "--out=all"]) == 0
    assert pd.read_csv("all/runs.csv")["status"].tolist() == ["done", "done"]


def test_all_runs_takes_in_earlier_commands():
    folder("a", [run("sgc")])
    folder("a", [run("gcn")])
    for more, models in ([], ["gcn"]), (["--all_runs"], ["gcn", "sgc"]):
        assert COMMAND.run(["--results=a", *more]) == 0
        assert pd.read_csv("a/runs.csv")["model"].tolist() == models


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--results is missing"),
        (["--results=a,a"], "need --out"),
        (["--results=nowhere"], "not a result folder"),
        (["--results=a", "--out=."], "holds other files"),
    ],
)
def test_mistakes_get_one_line(arguments, message, capsys):
    folder("a", [run()])
    assert COMMAND.run(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_help_imports_nothing_heavy_and_a_report_no_jax(tmp_path):
    folder("a", [run("dgcn")])
    script = """if True:
        import sys
        from experiments import predict, report
        for command in (predict.COMMAND, report.COMMAND):
            assert (command.run(["--help"]), command.run([]), command.run(["--no"])) == (0, 2, 2)
        assert not {"jax", "pandas", "matplotlib"} & set(sys.modules)
        assert report.COMMAND.run([f"--results={sys.argv[1]}"]) == 0
        assert not {"jax", "matplotlib.pyplot"} & set(sys.modules)
    """
    command = [sys.executable, "-c", script, tmp_path / "a"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
