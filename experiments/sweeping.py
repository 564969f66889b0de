"""Running a sweep for a command: the stored flags, what is said, and how it ends."""

from __future__ import annotations

import concurrent.futures
import importlib
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from absl import flags

from experiments import batch_flags, cli, data_flags, progress
from jgcn.data import notes

if TYPE_CHECKING:
    from jgcn.data import Dataset
    from jgcn.results.collection import Results
    from jgcn.results.folder import ResultFolder
    from jgcn.results.run import Run
    from jgcn.sweep.execution import Execution
    from jgcn.sweep.job import Job

_FOR_THE_REPORT = ("jgcn.report.build", "jgcn.report.drawing", "matplotlib.backends.backend_pdf")
_logger = logging.getLogger("jgcn.commands")


def load_all(flag_values: flags.FlagValues, models: Sequence[str]) -> list[Dataset]:
    return [data_flags.load_for(flag_values, models) for _ in data_flags.each_dataset(flag_values)]


def train_sweep(
    flag_values: flags.FlagValues,
    datasets: Sequence[Dataset],
    runs: Sequence[Sequence[Run]],
    execution: Execution,
    folder: ResultFolder,
    title: str = "",
) -> Results:
    """Trains the runs that the folder lacks, on one data set after another, showing progress."""
    import jax

    from jgcn.results.collection import Results
    from jgcn.sweep.runner import Runner, plan_together

    for dataset in datasets:
        notes.log_others(dataset.notes)
    runners, found = [Runner(dataset, execution, folder) for dataset in datasets], []
    sources = [data_flags.source(flag_values) for _ in data_flags.each_dataset(flag_values)]
    jobs = plan_together(runners, runs, sources)
    if jax.process_index() == 0:
        folder.create()
        flag_values["out"].parse(folder.path)
        omitted = ["dry_run", "max_time", *batch_flags.OF_ONE_LAUNCH]
        folder.save_config(cli.as_flagfile(flag_values, omitted))
    for runner, (job, source) in zip(runners, jobs.items(), strict=True):
        _announce(runner.dataset, job, execution)
        found.append(run_with_progress(job, source, title))
        runner.release()
    return Results.joined(found)


def _announce(dataset: Dataset, job: Job, execution: Execution) -> None:
    _logger.info(
        "%s: %d of %d runs to train, on %s (%d at a time; sparse products by %s%s).",
        dataset.name,
        job.left,
        job.runs,
        job.hardware.describe(),
        job.plan.workers,
        job.implementation,
        f", in {execution.graph_shards} shards" * (execution.graph_shards > 1),
    )
    if job.left and job.idle_devices:
        _logger.warning(
            "%d of %d devices will be idle. To use all, give the sweep more runs or workers, or a "
            "--graph_shards that divides their number.",
            job.idle_devices,
            len(job.hardware.devices),
        )


def run_with_progress(job: Job, source: Any = None, title: str = "") -> Results:
    if not job.plan.batches:
        return job.run(source=source)
    # Afterwards these imports would take over a second, on one core while the others idle.
    with concurrent.futures.ThreadPoolExecutor(1) as pool, progress.show(title) as on_progress:
        for name in _FOR_THE_REPORT:
            pool.submit(importlib.import_module, name)
        return job.run(on_progress, source)


def fail_on_failed_runs(results: Results) -> None:
    if results.failure:
        raise cli.Failure(
            f"{results.failure} Mend that and run the same command again; the finished runs are "
            "kept."
        )
