"""Executes a sweep: trains the runs that are missing, and saves each batch as it ends."""

from __future__ import annotations

import concurrent.futures
import contextlib
import dataclasses
import functools
import logging
import queue
import threading
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jgcn.data import Dataset
from jgcn.data.catalogue import Shape
from jgcn.errors import InputError
from jgcn.kernels import library
from jgcn.models import registry
from jgcn.models.base import GraphModel
from jgcn.propagation import active_implementation
from jgcn.sweep import memory, records
from jgcn.sweep.execution import Execution
from jgcn.sweep.folder import ResultFolder
from jgcn.sweep.grid import Run
from jgcn.sweep.plan import Batch, Plan, make_plan
from jgcn.sweep.program import Inputs, Outcome, Program
from jgcn.sweep.results import Results
from jgcn.training.recipe import Hyper, Recipe
from jgcn.training.task import Task

# Called with the share of the work that is done, and the numbers of runs ended and to train.
OnProgress = Callable[[float, int, int], None]
_logger = logging.getLogger(__name__)


class _Stopped(Exception):
    """Ends a worker's batch, because another thread is leaving."""


def shape_of(dataset: Dataset) -> Shape:
    graph = dataset.graph
    return Shape(graph.num_nodes, graph.num_edges, dataset.features.shape[1], dataset.num_classes)


def check_settings(settings: dict[str, Any], dataset: Dataset) -> dict[str, Any]:
    """Returns the settings with the metric filled in, if they suit the data."""
    if settings["threshold"] == "valid" and (dataset.num_classes != 2 or dataset.labels.ndim != 1):
        raise InputError(
            f"A threshold needs two classes, and {dataset.name} has more. Leave it out."
        )
    metric = settings["metric"] or dataset.metric
    if metric in ("roc_auc", "average_precision") and not all(
        np.ptp(dataset.labels[split.valid], axis=0).any()
        for split in dataset.splits
        if len(split.valid)
    ):
        raise InputError(
            f"The validation nodes of {dataset.name} all have one class, so {metric} is undefined. "
            "Choose another split or metric."
        )
    return settings | {"metric": metric}


class Sweep:
    """Runs of one precision on one data set.

    Args:
        dataset: the data.
        runs: what to train.
        execution: how.
        folder: where finished runs are looked for and saved. Without one, nothing is stored.
    """

    def __init__(
        self,
        dataset: Dataset,
        runs: Sequence[Run],
        execution: Execution,
        folder: ResultFolder | None = None,
    ) -> None:
        self._dataset, self._execution, self._folder = dataset, execution, folder
        self._versions = {name: registry.model_version(name) for name in {r.model for r in runs}}
        checked = [Run(run.model, check_settings(dict(run.settings), dataset)) for run in runs]
        self._runs = {self._id(run): run for run in checked}
        self._precision = runs[0].settings["precision"]
        self._float = np.float64 if self._precision == "float64" else np.float32
        self._observe = None
        if execution.track:
            from jgcn.sweep import tracking

            tracking.check(execution.track, dataset)
            self._observe = tracking.observer(execution.track)
        self._records = {run_id: self._stored(run_id) for run_id in self._runs}
        self._programs: dict[str, Program] = {}
        self._tasks: dict[tuple[Any, bool], Task] = {}
        self._lock, self._stop = threading.Lock(), threading.Event()
        self.plan = self._plan()

    def check_memory(self) -> None:
        """Refuses a batch that cannot fit. Where that is in doubt, the compiler decides."""
        doubtful = {b.program: b for b in self.plan.batches if (b.bytes or 0) > self.plan.budget}
        for batch in sorted(doubtful.values(), key=lambda batch: -(batch.bytes or 0)):
            with jax.enable_x64(self._precision == "float64"):
                task = self._task(batch, jax.local_devices()[0])
                needed = self._program(batch).measured_bytes(task, self._inputs(batch))
            if needed > self.plan.budget:
                run, other = batch.runs[0], "" if batch.remat else ", or turn on remat"
                raise InputError(
                    f"{run.model} of depth {batch.depth} and width {run.settings['width']} needs "
                    f"{memory.format_bytes(needed)}, and {memory.format_bytes(self.plan.budget)} "
                    f"may be used. Lower the width or the depth{other}."
                )

    def run(self, on_progress: OnProgress | None = None, source: Any = None) -> Results:
        """Trains what is missing. `source`, which is stored, says how to load the data again."""
        data = records.dataset_record(self._dataset) | {"source": source}
        if self._folder:
            self._folder.create()
            self._folder.write_json(f"data/{data['fingerprint']}.json", data)
            planned = [self._description(run) for run in self._runs.values()]
            batches = [[self._id(run) for run in batch.runs] for batch in self.plan.batches]
            self._folder.write_json("plan.json", {"runs": planned, "batches": batches})
        self._environment = records.environment()
        self._train(on_progress or (lambda *_: None))
        done = {run_id: record for run_id, record in self._records.items() if record}
        folders = dict.fromkeys(done, self._folder) if self._folder else {}
        return Results(done, {data["fingerprint"]: data}, folders)

    def run_id(self, run: Run) -> str:
        """The id that one of the runs given has in the results."""
        return self._id(Run(run.model, check_settings(dict(run.settings), self._dataset)))

    def _plan(self) -> Plan:
        """Plans the whole grid and drops what is done, so that a restart keeps its batches."""
        whole = make_plan(list(self._runs.values()), shape_of(self._dataset), self._execution)
        batches = []
        for batch in whole.batches:
            if left := tuple(run for run in batch.runs if not self._records[self._id(run)]):
                size = batch.bytes and batch.bytes * len(left) // len(batch.runs)
                batches.append(dataclasses.replace(batch, runs=left, bytes=size))
        return Plan(tuple(batches), max(min(whole.workers, len(batches)), 1), whole.budget)

    def _stored(self, run_id: str) -> records.Record | None:
        record = self._folder.run(run_id) if self._folder else None
        if not record or record["result"]["status"] == "failed":
            return None
        return record if set(self._execution.track) <= set(record["result"]["tracked"]) else None

    def _train(self, on_progress: OnProgress) -> None:
        batches, devices = self.plan.batches, jax.local_devices()
        total_cost = sum(batch.epoch_cost * batch.epochs for batch in batches)
        total_runs, spent, ended = sum(len(batch.runs) for batch in batches), 0.0, 0
        waiting = queue.SimpleQueue[Batch | None]()
        for item in (*batches, *[None] * self.plan.workers):
            waiting.put(item)

        def report(cost: float, runs: int) -> None:
            nonlocal spent, ended
            with self._lock:
                spent, ended = spent + cost, ended + runs
                on_progress(min(spent / total_cost, 1), ended, total_runs)

        def work(device: Any) -> None:
            with jax.enable_x64(self._precision == "float64"), jax.default_device(device):
                while not self._stop.is_set() and (batch := waiting.get()):
                    with library.sharing_threads() if on_kernels else contextlib.nullcontext():
                        self._train_batch(batch, device, report)

        on_kernels = active_implementation(self._execution.implementation) == "csr"
        with concurrent.futures.ThreadPoolExecutor(self.plan.workers) as pool:
            try:
                jobs = [
                    pool.submit(work, devices[i % len(devices)]) for i in range(self.plan.workers)
                ]
                for job in concurrent.futures.as_completed(jobs):
                    job.result()
            finally:
                self._stop.set()

    def _train_batch(self, batch: Batch, device: Any, report: Callable[[float, int], None]) -> None:
        left = batch.epochs

        def on_chunk(epochs: int) -> None:
            nonlocal left
            left -= epochs
            report(epochs * batch.epoch_cost, 0)
            if self._stop.is_set() and left:
                raise _Stopped

        try:
            task = self._task(batch, device)
            outcomes = self._program(batch).train(task, self._inputs(batch), on_chunk)
            results = [
                self._result(run, outcome, task if batch.padded else None)
                for run, outcome in zip(batch.runs, outcomes, strict=True)
            ]
        except _Stopped:
            return
        except Exception as error:  # A user's model may fail in any way. The others go on.
            results = [({"status": "failed", "error": _one_line(error)}, {})] * len(batch.runs)
        for run, (result, arrays) in zip(batch.runs, results, strict=True):
            record = self._description(run) | {"result": result, **self._environment}
            if self._folder:
                self._folder.save_run(record, arrays)
            self._records[self._id(run)] = record
        report(left * batch.epoch_cost, len(batch.runs))

    def _result(
        self, run: Run, outcome: Outcome, padded_task: Task | None
    ) -> tuple[records.Record, records.Arrays]:
        model = run.build(self._dataset.num_classes)
        if padded_task:
            graph, features, _ = padded_task
            own = jax.eval_shape(
                lambda: dict(model.init(jax.random.key(0), graph, features, False))
            )
            variables = jax.tree.map(
                lambda padded, shape: padded[tuple(map(slice, shape.shape))],
                outcome.kept.variables,
                own,
            )
            outcome = outcome._replace(kept=outcome.kept._replace(variables=variables))
        record = records.result_record(outcome, run.settings["metric"])
        return record, records.result_arrays(outcome, model)

    def _id(self, run: Run) -> str:
        return run.identity(self._dataset.fingerprint, self._versions[run.model])

    def _description(self, run: Run) -> records.Record:
        return {
            "run_id": self._id(run),
            "model": run.model,
            "model_version": self._versions[run.model],
            "settings": dict(run.settings),
            "data": self._dataset.fingerprint,
        }

    def _inputs(self, batch: Batch) -> list[Inputs]:
        inputs = []
        for run in batch.runs:
            fields: dict[str, Any] = {
                n: np.asarray(run.settings[n], self._float) for n in batch.traced
            }
            if batch.padded:
                fields["active_depth"] = np.int32(run.settings["depth"])
            inputs.append(Inputs(Hyper.of(run.settings, self._float), fields))
        return inputs

    def _program(self, batch: Batch) -> Program:
        run = batch.runs[0]
        build = functools.partial(
            run.build, self._dataset.num_classes, depth=batch.depth, remat=batch.remat
        )
        new = Program(
            build,
            Recipe.of(run.settings),
            len(batch.runs),
            self._observe,
            self._execution.track_every,
        )
        return self._programs.setdefault(batch.program, new)

    def _task(self, batch: Batch, device: Any) -> Task:
        """Only our own models are known to take sparse features."""
        sparse = issubclass(registry.model_class(batch.runs[0].model), GraphModel)
        with self._lock:
            if (device, sparse) not in self._tasks:
                task = Task.from_dataset(self._dataset, self._precision, sparse)
                graph = task.graph.with_implementation(self._execution.implementation)
                self._tasks[device, sparse] = jax.device_put(task._replace(graph=graph), device)
            return self._tasks[device, sparse]


def _one_line(error: Exception) -> str:
    """The error, and the last place outside the libraries that it passed through."""
    frames = [
        f for f in traceback.extract_tb(error.__traceback__) if "site-packages" not in f.filename
    ]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    text = next(iter(str(error).strip().splitlines()), "")
    return text if isinstance(error, InputError) else f"{type(error).__name__}: {text}{place}"
