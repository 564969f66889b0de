"""The launch recipes, with stand-ins for the programs of Slurm and of the cloud."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from experiments import cli
from experiments.depth_sweep import COMMAND

RECIPES = Path(__file__).parents[2] / "examples/launch"
SHOW_SCRIPT = 'last=${*: -1}; cat "${last#*startup-script=}"'


def run(folder, recipe, *arguments, **programs):
    for name, body in programs.items():
        (folder / name).write_text(f"#!/bin/bash\n{body}\n")
        (folder / name).chmod(0o755)
    environment = {"PATH": f"{folder}:{os.environ['PATH']}", "SLURM_JOB_ID": "7", "ZONE": "zone"}
    environment["SLURM_CPUS_PER_TASK"] = "4"
    command = ["bash", RECIPES / recipe, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, cwd=folder)


@pytest.mark.parametrize("status", [cli.SUCCESS, cli.FAILURE, cli.INTERRUPTED])
def test_slurm_queues_again_only_after_an_interruption(tmp_path, status):
    srun = f'echo "$@" >&2; exit {status}'
    result = run(tmp_path, "slurm.sbatch", srun=srun, scontrol='echo "$@"')
    assert result.stderr.startswith("--kill-on-bad-exit=0 --cpus-per-task=4 jgcn depth_sweep")
    assert result.returncode == status
    assert result.stdout == "requeue 7\n" * (status == cli.INTERRUPTED)


def test_a_tpu_starts_a_valid_command_with_its_flags_as_text(tmp_path):
    given = ["--flagfile=arxiv.flags", "--out=gs://lab/a b;$(c)"]
    result = run(tmp_path, "tpu.sh", "gs://lab/j.tar.gz", *given, gcloud=SHOW_SCRIPT)
    arguments = shlex.split(result.stdout.splitlines()[-1])[2:]
    assert arguments == ["--platform=tpu", "--distributed", *given]
    assert COMMAND.run([*arguments, "--platform=cpu", "--dry_run"]) == cli.SUCCESS


def test_a_tpu_host_pins_jax_and_leaves_its_log_even_if_the_install_fails(tmp_path):
    script = run(tmp_path, "tpu.sh", "gs://lab/a b/j.tar.gz", gcloud=SHOW_SCRIPT).stdout
    (tmp_path / "startup").write_text(script.replace("/opt/jgcn", str(tmp_path)))
    programs = {
        "gcloud": '[ "$3" != sweep.log ] || { echo "$4"; cat "$3"; } >copied',
        "python3": '[ "$3 $4" != "pip install" ] || { echo "No ${*: -1}" >&2; exit 3; }',
        "hostname": "echo w-0",
        "sleep": "exec /bin/sleep 1",
    }
    assert run(tmp_path, tmp_path / "startup", **programs).returncode == 3
    assert (tmp_path / "copied").read_text() == "gs://lab/a b/logs/jgcn-w-0.log\nNo jax==0.10.2\n"
