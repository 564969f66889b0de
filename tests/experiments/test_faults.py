"""Damaged files, full disks, closed pipes and sweeps that could never end."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import jgcn
from experiments import cli, depth_sweep, diagnose, replicate, report, stability

SAMPLE = Path(__file__).parents[1] / "results/format_1"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("jgcn.report.drawing.draw", lambda chart: {"png": b"", "pdf": b""})
    return shutil.copytree(SAMPLE, tmp_path / "out")


@pytest.mark.parametrize("content", [None, '{"runs": [{"run_', "[]", '{"runs": [{}]}'])
def test_without_its_plan_a_report_does_not_say_that_all_is_done(folder, capsys, content):
    next(folder.glob("runs/*.json")).unlink()
    (folder / "plan.json").unlink()
    if content:
        (folder / "plan.json").write_text(content)
    assert report.COMMAND.run([f"--results={folder}"]) == cli.FAILURE
    assert "plan.json is missing or damaged" in capsys.readouterr().err
    assert "plan.json is missing or damaged" in (folder / "report.html").read_text(encoding="utf-8")
    assert report.COMMAND.run([f"--results={folder}", f"--out={folder}-2"]) == cli.USAGE_ERROR
    assert jgcn.load_run(folder).result["status"] == "done"


@pytest.mark.parametrize(
    "name", ["runs/0123456789ab.json", "diagnosis.json", "stability.json", "claims/01.json"]
)
def test_no_damaged_file_is_left_out_in_silence(folder, capsys, name):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text('{"version": 1, "fin')
    assert report.COMMAND.run([f"--results={folder}", "--all_runs"]) == cli.FAILURE
    assert name in capsys.readouterr().err


def process(*arguments, **options):
    command = [sys.executable, "-B", "-m", f"experiments.{arguments[0]}", *arguments[1:]]
    return subprocess.run(command, **{"stderr": subprocess.PIPE, "text": True} | options)


def test_a_full_disk_leaves_the_earlier_predictions_whole(folder, tmp_path):
    output = tmp_path / "new" / "predictions.csv"
    output.parent.mkdir()
    output.write_text("id,class,p_earlier\n")
    result = process(
        *("predict", f"--results={folder}", f"--output={output}"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        env=os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"},
    )
    assert result.returncode == cli.FAILURE and f"Cannot write {output}" in result.stderr
    assert (
        list(output.parent.iterdir()) == [output] and output.read_text() == "id,class,p_earlier\n"
    )


@pytest.mark.parametrize("arguments", [["depth_sweep", "--help"], ["describe"], ["report"]])
def test_a_reader_that_leaves_changes_nothing(folder, arguments):
    arguments = [*arguments, *[f"--results={folder}"] * (arguments == ["report"])]
    reader, writer = os.pipe()
    os.close(reader)
    result = process(*arguments, stdout=writer)
    assert result.returncode == cli.SUCCESS and "pipe" not in result.stderr
    assert process(*arguments, stdout=writer, stderr=writer).returncode == cli.SUCCESS
    os.close(writer)


def test_text_that_the_output_cannot_encode_is_escaped(tmp_path):
    (tmp_path / "edges.csv").write_text("source,target\na,b\nb,c\n")
    (tmp_path / "labels.csv").write_text("id,label\na,Zoë\nb,Zoë\nc,Max\n", "utf-8")
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    result = process("describe", f"--dataset={tmp_path}", env=environment, stdout=subprocess.PIPE)
    assert result.returncode == cli.SUCCESS and r"Zo\xeb" in result.stdout


def test_output_that_is_lost_is_a_failure():
    with Path("/dev/full").open("w") as full:
        result = process("depth_sweep", "--help", stdout=full)
    assert (result.returncode, result.stderr.count("\n")) == (cli.FAILURE, 1)


@pytest.mark.parametrize("command", [depth_sweep, diagnose, stability, replicate])
@pytest.mark.parametrize("seeds", [10**7, 10**30])
def test_too_many_runs_are_refused(command, seeds, capsys):
    assert command.COMMAND.run([f"--num_seeds={seeds}"]) == cli.USAGE_ERROR
    assert ("1000" if command is replicate else "may have 100,000") in capsys.readouterr().err
