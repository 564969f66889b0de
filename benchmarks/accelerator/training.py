"""jgcn's sweeps: their losses beside the CPU's, their time, and their memory."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks import export
from benchmarks.accelerator import graphs
from benchmarks.accelerator.products import verdict
from benchmarks.sides.job import Job, peak_bytes
from benchmarks.sides.ours import runs_of
from jgcn.results.collection import Results
from jgcn.sweep.execution import Execution
from jgcn.sweep.plan import make_plan
from jgcn.sweep.resources import shape_of
from jgcn.sweep.runner import Runner

TOLERANCE = 1e-3  # Adam amplifies rounding noise.


def reference(jobs: Sequence[Job], small: bool) -> dict[str, Any]:
    """Trains each run alone, and keeps the losses for `check`. Call it on the CPU."""
    losses = _losses(jobs, small, Execution("none"))
    Path(jobs[0].folder, "losses.json").write_text(json.dumps(losses))
    return {"runs": len(losses)}


def check(jobs: Sequence[Job], small: bool, back_end: str) -> dict[str, Any]:
    """Trains the seeds and depths in one `vmap`, as an accelerator does on a small graph."""
    found = _losses(jobs, small, Execution("depths", back_end, workers=1))
    expected = json.loads(Path(jobs[0].folder, "losses.json").read_text())
    errors = [np.abs(np.array(found[run], float) / expected[run] - 1) for run in found]
    return verdict(float(np.max(errors)), TOLERANCE) | {"runs": len(found)}


def export_for_peer(jobs: Sequence[Job], small: bool) -> dict[str, Any]:
    for name in {job.dataset for job in jobs}:
        data = graphs.dataset(name, small)
        for job in (job for job in jobs if job.dataset == name):
            export.export(job, data)
    return {}


def sweep(jobs: Sequence[Job], small: bool) -> dict[str, Any]:
    """Runs the sweep twice, and the second compiles nothing. Call it in a new process."""
    workers = None if jax.default_backend() == "cpu" else 1  # PyG has one accelerator too.
    runner = Runner(graphs.dataset(jobs[0].dataset, small), Execution(workers=workers))
    runs, seconds, peaks = [run for job in jobs for run in runs_of(job)], [], []
    for _ in range(2):
        start = time.perf_counter()
        planned = runner.plan(runs)
        results = planned.run(lambda *_: peaks.append(peak_bytes()))
        seconds.append(time.perf_counter() - start)
        ended = [record["result"] for record in _records(results)]
        if any(result["status"] != "done" for result in ended):
            raise RuntimeError("A run diverged, so the sweep did less work than its peer.")
    epochs = sum(result["epochs"] for result in ended)
    plan = make_plan(runs, shape_of(runner.dataset), runner.execution)  # As a dry run shows it.
    return {
        "runs": len(runs),
        "epochs": epochs,
        "batches": len(plan.batches),
        "implementation": planned.implementation,
        "seconds": seconds[1],
        "first_seconds": seconds[0],
        "epoch_seconds": sum(result["seconds"] for result in ended) / epochs,
        "planned_bytes": plan.workers * max(batch.bytes or 0 for batch in plan.batches),
        "peak_bytes": peak_bytes(),
        "peak_bytes_before_epochs": peaks[0],
    }


def _losses(jobs: Sequence[Job], small: bool, execution: Execution) -> dict[str, list[float]]:
    runner = Runner(graphs.dataset(jobs[0].dataset, small), execution)
    return {
        "{0} {depth} {seed}".format(record["model"], **record["settings"]): [
            record["result"][f"final_{part}_loss"] for part in ("train", "valid")
        ]
        for record in _records(runner.run([run for job in jobs for run in runs_of(job)]))
    }


def _records(results: Results) -> list[dict[str, Any]]:
    """A sweep records a run's error and goes on. Here it is raised."""
    for record in results.records.values():
        if record["result"]["status"] == "failed":
            raise RuntimeError(f"{record['model']}: {record['result']['error']}")
    return list(results.records.values())
