import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from experiments import diagnose, report
from jgcn.training.program import Program

DATA = "--dataset=csbm:nodes=400:features=8:phi=0.8:epsilon=3"
SWEEP = [DATA, "--models=gcn", "--depths=2", "--width=8", "--num_seeds=2", "--epochs=2"]
LONGER = "--longer_epochs=100"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diagnose") / "out"
    assert diagnose.COMMAND.run([*SWEEP, LONGER, f"--out={folder}"]) == 0
    return folder


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "out")


def test_writes_the_verdicts_and_the_page(trained):
    (row,) = pd.read_csv(trained / "verdicts.csv").to_dict("records")
    assert list(row)[:3] == ["model", "depth", "verdict"]
    assert (row["model"], row["depth"], row["verdict"]) == ("gcn", 2, "under-trained")
    assert row["longer_valid_score"] > row["valid_score"]
    assert not [name for name in row if "test" in name]
    page = (trained / "report.html").read_text()
    assert "<strong>Under-trained (longer training validates better)</strong>" in page
    assert "figures/layers_depth_2.png" in page
    assert len(pd.read_csv(trained / "layers.csv")) == 4 * 2


def test_results_are_diagnosed_again_without_training_or_touching_the_sweep(
    folder, monkeypatch, capsys
):
    names = ("plan.json", "config.flags", "verdicts.csv")
    before = [(folder / name).read_text() for name in names]
    (folder / "diagnosis.json").unlink()
    shutil.rmtree(folder / "examined")
    monkeypatch.delattr(Program, "function")
    assert diagnose.COMMAND.run([f"--results={folder}", LONGER]) == 0
    assert [(folder / name).read_text() for name in names] == before
    printed = capsys.readouterr().out
    assert "Under-trained (longer training validates better)\n  gcn, depth 2: This" in printed
    assert "Next: Raise --epochs" in printed


def test_out_gets_a_copy_and_a_missing_run_is_counted(folder, tmp_path):
    next(folder.glob("runs/*.json")).unlink()
    before = (folder / "diagnosis.json").read_text()
    arguments = [f"--results={folder}", f"--out={tmp_path / 'copy'}", "--longer_epochs=0"]
    assert diagnose.COMMAND.run(arguments) == 0
    assert "1 of 2 runs failed or are missing" in (tmp_path / "copy/verdicts.csv").read_text()
    assert (folder / "diagnosis.json").read_text() == before


def test_report_is_rebuilt_from_the_json_and_keeps_text_as_text(folder, capsys):
    document = json.loads((folder / "diagnosis.json").read_text())
    document["findings"][0] |= {"variant": "=<b>x", "run_ids": ["other"], "layers": {}}
    (folder / "diagnosis.json").write_text(json.dumps(document))
    assert report.COMMAND.run([f"--results={folder}"]) == 0
    page = (folder / "report.html").read_text()
    assert "<b>x" not in page
    assert "&lt;b&gt;x" in page
    assert "of other runs" in page
    assert ",'=<b>x," in (folder / "verdicts.csv").read_text()
    (folder / "diagnosis.json").write_text(json.dumps(document | {"version": 2}))
    assert report.COMMAND.run([f"--results={folder}"]) == 2
    assert "Upgrade jgcn" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--normalize_features", "trained on other data"), ("--depths=4", "the runs as they are")],
)
def test_results_refuse_what_was_not_trained(trained, capsys, flag, message):
    assert diagnose.COMMAND.run([f"--results={trained}", flag]) == 2
    assert message in capsys.readouterr().err


def test_folder_that_names_no_source_asks_for_the_data(folder, capsys):
    (path,) = folder.glob("data/*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"source": None}))
    assert diagnose.COMMAND.run([f"--results={folder}"]) == 2
    assert "Give the data flags" in capsys.readouterr().err


def test_help_and_flag_errors_import_nothing_heavy():
    code = (
        "import sys; from experiments.diagnose import COMMAND as c\n"
        "given = '--help', '--longer_epochs=-1', '--models=gnc'\n"
        "assert [c.run([flag]) for flag in given] == [0, 2, 2]\n"
        "assert not {'jax', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_runs_that_see_their_labels_are_refused_before_training(tmp_path, capsys):
    assert diagnose.COMMAND.run([*SWEEP, "--label_input=0.5", f"--out={tmp_path / 'out'}"]) == 2
    assert "sees its training labels" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
