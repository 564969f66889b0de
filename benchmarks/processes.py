"""Starts the sides in processes of their own, and collects what they report."""

import contextlib
import dataclasses
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.sides.job import Job

CORES = sorted(os.sched_getaffinity(0))
ON_GPU = shutil.which("nvidia-smi") is not None and os.environ.get("CUDA_VISIBLE_DEVICES") != ""


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((x.partition(": ")[2] for x in lines if x.startswith("model name")), "CPU")


def command(module: str, jobs: Sequence[Job]) -> list[str]:
    return [sys.executable, "-m", module, json.dumps([dataclasses.asdict(job) for job in jobs])]


def export(jobs: Sequence[Job]) -> None:
    subprocess.run(command("benchmarks.export", jobs), check=True)


def run_side(
    side: str,
    jobs: Sequence[Job],
    cores: Sequence[int] = (),
    variables: Mapping[str, str] | None = None,
) -> list[dict[str, Any]]:
    """Runs the jobs in one process, or in one pinned to each of `cores`, all timed together.

    Returns a report per job. Its `seconds` are per epoch and run, over all the processes.
    """
    line = command(f"benchmarks.sides.{side}", jobs)
    environment = os.environ | dict(variables or {}) | ({"OMP_NUM_THREADS": "1"} if cores else {})
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as stack:
        processes = [
            stack.enter_context(subprocess.Popen([*pin, *line], env=environment, **pipes))
            for pin in [["taskset", "-c", str(core)] for core in cores] or [[]]
        ]
        reports = []
        for _ in jobs:
            for process in processes:
                _message(side, process)
            for process in processes:
                print(file=process.stdin, flush=True)
            found = [json.loads(_message(side, process)) for process in processes]
            reports.append(found[0] | {"seconds": 1 / sum(1 / each["seconds"] for each in found)})
    return reports


def timed(arguments: Sequence[str], variables: Mapping[str, str] | None = None) -> float:
    """The wall time of `python <arguments>`, whose usage errors count as answers."""
    start = time.perf_counter()
    environment = os.environ | dict(variables or {})
    result = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )
    if result.returncode and "Did you mean" not in result.stderr:
        raise SystemExit(result.stderr)
    return time.perf_counter() - start


def spread(values: Sequence[float], unit: float = 1) -> str:
    """The median, and the least and the most."""
    low, middle, high = (
        f"{float(f'{value / unit:.3g}'):,g}"
        for value in (min(values), statistics.median(values), max(values))
    )
    return f"{middle} ({low}–{high})" if len(values) > 1 else middle


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)


def print_epochs_beside_pyg(seconds: Mapping[str, Any]) -> None:
    """`seconds` has each case's times under `jgcn` and `pyg`."""
    rows = [
        [case, *(spread(own[side], 1e-3) for side in ("jgcn", "pyg"))]
        + [f"{statistics.median(own['pyg']) / statistics.median(own['jgcn']):.1f}×"]
        for case, own in seconds.items()
    ]
    print_table("Epoch, ms per run", ["Data", "jgcn", "PyG", "Against PyG"], rows)


def _message(side: str, process: subprocess.Popen) -> str:
    for line in process.stdout or ():
        if line.startswith("@"):
            return line[1:]
    raise SystemExit(f"The side {side} ended early, with status {process.wait()}.")
