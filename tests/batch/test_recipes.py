"""The launch recipes, with stand-ins for the programs of Slurm and of the cloud."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from experiments import cli
from experiments.depth_sweep import COMMAND

RECIPES = Path(__file__).parents[2] / "examples/launch"


def run(folder, recipe, *arguments, **programs):
    for name, body in programs.items():
        (folder / name).write_text(f"#!/bin/bash\n{body}\n")
        (folder / name).chmod(0o755)
    environment = {"PATH": f"{folder}:{os.environ['PATH']}", "SLURM_JOB_ID": "7", "ZONE": "zone"}
    command = ["bash", RECIPES / recipe, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, cwd=folder)


@pytest.mark.parametrize("status", [cli.SUCCESS, cli.FAILURE, cli.INTERRUPTED])
def test_slurm_queues_again_only_after_an_interruption(tmp_path, status):
    result = run(tmp_path, "slurm.sbatch", srun=f"exit {status}", scontrol='echo "$@"')
    assert result.returncode == status
    assert result.stdout == "requeue 7\n" * (status == cli.INTERRUPTED)


def test_a_tpu_starts_a_valid_command_with_its_flags_as_text(tmp_path):
    given = ["--flagfile=arxiv.flags", "--out=gs://lab/a b;$(c)"]
    show_script = 'last=${*: -1}; cat "${last#*startup-script=}"'
    result = run(tmp_path, "tpu.sh", "gs://lab/j.tar.gz", *given, gcloud=show_script)
    arguments = shlex.split(result.stdout.splitlines()[-1])[2:-2]
    assert arguments == ["--platform=tpu", "--distributed", *given]
    assert COMMAND.run([*arguments, "--platform=cpu", "--dry_run"]) == cli.SUCCESS
