"""The `Runner`: trains runs on one data set, again and again, and keeps what was costly to make."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jgcn.common.errors import InputError
from jgcn.data import Dataset
from jgcn.results.collection import Results
from jgcn.results.folder import ResultFolder
from jgcn.results.run import Run
from jgcn.sweep.execution import Execution
from jgcn.sweep.job import Job, OnProgress
from jgcn.sweep.resources import Resources


class Group(NamedTuple):
    """Some runs that have ended, in the order in which they were asked for."""

    results: Results
    run_ids: Sequence[str]

    @property
    def records(self) -> list[dict[str, Any]]:
        return [self.results.records[run_id] for run_id in self.run_ids]


class Runner:
    """Keeps the data on its devices, and the compiled programs, between calls.

    A run that the folder holds is not trained again, and asking for more epochs resumes. The data
    must not change meanwhile, and without a folder nor must a model's code. Under
    `jax.distributed`, every process makes the same calls.

    Args:
        dataset: the data.
        execution: how runs are trained.
        folder: where runs are looked for and saved: on a disk, in a bucket, or
            `ResultFolder.in_memory()`. Without one, only their scores are returned.
        stores_outputs: whether each run keeps its cross-fitted outputs of the validation nodes.

    >>> import jgcn
    >>> from jgcn.sweep.grid import Grid
    >>> runner = Runner(jgcn.load_dataset("csbm:nodes=100"), folder=ResultFolder.in_memory())
    >>> for epochs in (5, 10):  # The second call compiles nothing, and trains 5 epochs.
    ...     results = runner.run(Grid("gcn", [2], {"epochs": epochs}, [0]).runs())
    >>> results.runs["epochs"].tolist()
    [10]
    """

    def __init__(
        self,
        dataset: Dataset,
        execution: Execution | None = None,
        folder: ResultFolder | None = None,
        stores_outputs: bool = False,
    ) -> None:
        self.dataset, self.execution, self.folder = dataset, execution or Execution(), folder
        self._resources = Resources(dataset, self.execution, stores_outputs)

    def on(self, dataset: Dataset) -> "Runner":
        """A runner for the same graph with other features or splits."""
        other = Runner(dataset, self.execution, self.folder, self._resources.stores_outputs)
        other._resources.checks = self._resources.checks
        other._resources.timed = self._resources.timed
        return other

    def release(self) -> None:
        """Frees the data on the devices, and keeps the programs."""
        self._resources.release()

    def plan(self, runs: Sequence[Run], stopping: threading.Event | None = None) -> Job:
        """Finds what is left to train of runs of one precision, and refuses what cannot fit.

        Setting `stopping` makes the job save its checkpoints, and return the runs that have ended.
        """
        job = Job(self._resources, runs, self.folder, stopping)
        job.check_memory()
        return job

    def run(self, runs: Sequence[Run], on_progress: OnProgress | None = None) -> Results:
        return self.plan(runs).run(on_progress)

    def train(
        self,
        groups: Sequence[Sequence[Run]],
        execute: Callable[[Job], Results] = Job.run,
        stopping: threading.Event | None = None,
    ) -> list[Group]:
        """Trains the groups together, in a job for each precision, which `execute` runs."""
        found: dict[int, Group] = {}
        precisions = [runs[0].settings["precision"] for runs in groups]
        for precision in dict.fromkeys(precisions):
            own = [index for index, other in enumerate(precisions) if other == precision]
            job = self.plan([run for index in own for run in groups[index]], stopping)
            results = execute(job)
            for index in own:
                run_ids = map(job.run_id, groups[index])
                found[index] = Group(results, [i for i in run_ids if i in results.records])
        return [found[index] for index in range(len(groups))]


def plan_together(
    runners: Sequence[Runner], runs: Sequence[Sequence[Run]], sources: Sequence[Any]
) -> dict[Job, Any]:
    """A job on each runner's data, with its source. Nothing is trained before all are checked."""
    if len({runner._resources.fingerprint for runner in runners}) < len(runners):
        raise InputError("Two of the data sets are the same. Give each once.")
    jobs: dict[Job, Any] = {}
    for runner, own, source in zip(runners, runs, sources, strict=True):
        job = runner.plan(own)
        job.siblings, jobs[job] = jobs, source
        if len(runners) > 1:
            runner.release()
    return jobs
