"""Trains a batch on a row of devices, from its checkpoints, and saves it as it goes."""

from __future__ import annotations

import logging
import re
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jgcn.data import Dataset
from jgcn.errors import Aborted, InputError, LostContact
from jgcn.models import registry
from jgcn.models.base import GraphModel
from jgcn.sweep import placement, records, tensorboard
from jgcn.sweep.checkpoints import Checkpoints
from jgcn.sweep.devices import Row
from jgcn.sweep.execution import Execution
from jgcn.sweep.folder import ResultFolder
from jgcn.sweep.grid import Run
from jgcn.sweep.hosts import Hosts
from jgcn.sweep.ledger import Ledger
from jgcn.sweep.plan import Batch
from jgcn.sweep.program import CHUNK_SECONDS, Training
from jgcn.sweep.programs import Programs, inputs
from jgcn.sweep.snapshots import Arrays, Snapshot
from jgcn.sweep.workers import Workers
from jgcn.training.task import Task

# Called with the cost just trained, the cost that needs no training, and the runs just ended.
Report = Callable[[float, float, int], None]
_DISCONNECTED = re.compile(r"UNAVAILABLE|Connection (closed|reset|refused)|remote process exited")
_logger = logging.getLogger(__name__)


class _StorageError(Exception):
    """Carries an error of the result folder past the handler for those of a user's model."""


class BatchTrainer:
    """Threads may share it. Where a row spans processes, its first decides and writes for all."""

    def __init__(
        self,
        dataset: Dataset,
        execution: Execution,
        folder: ResultFolder | None,
        ledger: Ledger,
        hosts: Hosts,
        workers: Workers,
    ) -> None:
        self._dataset, self._execution, self._folder = dataset, execution, folder
        self._ledger, self._hosts, self._workers = ledger, hosts, workers
        observe = None
        if execution.track:
            from jgcn.sweep import tracking

            tracking.check(execution.track, dataset)
            observe = tracking.observer(execution.track)
        self._programs = Programs(dataset.num_classes, execution, observe)
        left = [ledger.checkpoint(run) for run in ledger.runs.values() if ledger.is_left(run)]
        self._checkpoints = folder and Checkpoints(folder, execution, left)
        self._tasks: dict[tuple[Row, bool], Task] = {}
        self._lock, self._environment = threading.Lock(), records.environment()

    def measured_bytes(self, batch: Batch, row: Row) -> int | None:
        return self._programs.measured_bytes(batch, self._task(batch, row))

    def train(self, batch: Batch, row: Row, report: Report) -> bool:
        """Returns whether the batch ended, and not the job."""
        if self._agreed(row, self._workers.stopping.is_set()):
            return False
        left = [i for i, run in enumerate(batch.runs) if self._ledger.is_left(run)]
        try:
            return self._train(batch, left, row, report)
        except _StorageError as error:
            raise error.args[0] from None
        except (Aborted, LostContact):
            raise
        except Exception as error:  # A user's model may fail in any way. The others go on.
            from_xla = isinstance(error, jax.errors.JaxRuntimeError) or "Gloo" in str(error)
            if len(row.processes) > 1 and from_xla:  # The others may not have met it.
                if _DISCONNECTED.search(str(error)):
                    raise LostContact from error
                raise Aborted(f"{batch.runs[0].model} failed: {_one_line(error)}") from error
            failure = {"status": "failed", "error": _one_line(error)}
        for index in left:
            self._finish(batch.runs[index], row, failure, {})
        report(0, batch.cost, len(left))
        return True

    def _train(self, batch: Batch, left: list[int], row: Row, report: Report) -> bool:
        task, runs = self._task(batch, row), inputs(batch)
        resumed: list[Snapshot | None] = [None] * len(runs)
        for index, own in enumerate(runs):
            if index in left:
                resumed[index] = self._resume(batch, index, task)
            else:  # It has ended, and only keeps the batch's size.
                runs[index] = own._replace(hyper=own.hyper._replace(epochs=np.int32(0)))
        training = Training(self._programs.of(batch), task, runs, resumed)
        saved, saved_at = training.epochs, time.monotonic()
        if self._agreed(row, saved.tolist()) != saved.tolist():
            raise _StorageError(OSError("The processes read different checkpoints. Run it again."))
        done, every = int(saved[left].min()), self._execution.checkpoint_every
        report(0, done * batch.epoch_cost, 0)

        with self._workers.unsaved():
            while not training.ended.all():
                count = training.chunk_length(min(every, CHUNK_SECONDS))
                if count := self._agreed(row, 0 if self._workers.stopping.is_set() else count):
                    done += (ran := training.advance(count))
                    report(ran * batch.epoch_cost, 0, 0)
                if not training.ended.all() and (not count or time.monotonic() > saved_at + every):
                    self._save(batch, left, row, training, saved)
                    saved, saved_at = training.epochs, time.monotonic()
                if not count:
                    return False
            for index, snapshot in self._save(batch, left, row, training, saved).items():
                run = batch.runs[index]
                arrays = records.result_arrays(snapshot, run.build(self._dataset.num_classes))
                result = records.result_record(snapshot, run.settings["metric"])
                result |= {"track_every": self._execution.track_every} if snapshot.tracked else {}
                _storing(self._finish, run, row, result, arrays)
        report(0, (batch.epochs - done) * batch.epoch_cost, len(left))
        return True

    def _resume(self, batch: Batch, index: int, task: Task) -> Snapshot | None:
        run, checkpoints = batch.runs[index], self._checkpoints
        name = self._ledger.checkpoint(run)
        if not checkpoints or not checkpoints.names_for(name):
            return None
        shapes = self._programs.own_shapes(batch, index, task)
        snapshot = _storing(checkpoints.furthest, name, run.settings["epochs"], shapes)
        if snapshot:
            facts = run.model, run.settings["depth"], run.settings["seed"], snapshot.epoch
            _logger.info("%s, depth %d, seed %d carries on from epoch %d.", *facts)
        return snapshot

    def _save(
        self, batch: Batch, left: list[int], row: Row, training: Training, saved: np.ndarray
    ) -> dict[int, Snapshot]:
        """Checkpoints the runs that have come further than `saved`, and returns all snapshots."""
        found = {i: snapshot for i, snapshot in enumerate(training.snapshots()) if i in left}
        for index, snapshot in found.items():
            run = batch.runs[index]
            if batch.padded:
                shapes = self._programs.own_shapes(batch, index, self._task(batch, row))
                found[index] = snapshot = snapshot.cropped(shapes)
            if self._checkpoints and self._leads(row) and snapshot.epoch > saved[index]:
                if self._execution.tensorboard:
                    name = "{0}-depth{depth}-seed{seed}-".format(run.model, **run.settings)
                    name += self._ledger.line(run)
                    _storing(tensorboard.log, self._folder, name, snapshot, int(saved[index]))
                _storing(self._checkpoints.save, self._ledger.checkpoint(run), snapshot)
        return found

    def _finish(self, run: Run, row: Row, result: records.Record, arrays: Arrays) -> None:
        record = self._ledger.description(run) | {"result": result, **self._environment}
        run_id, folder = self._ledger.id(run), self._folder
        if folder and self._leads(row):
            # A failure never replaces the results of an earlier command, or of another job.
            stored = None if arrays else folder.run(run_id)
            if not stored or stored["result"]["status"] == "failed":
                folder.save_run(record, arrays)
        self._ledger.records[run_id] = record

    def _leads(self, row: Row) -> bool:
        return self._hosts.index == row.processes[0]

    def _agreed(self, row: Row, value: Any) -> Any:
        spans = len(row.processes) > 1
        return self._hosts.told("row", value, row.processes[0]) if spans else value

    def _task(self, batch: Batch, row: Row) -> Task:
        """Sparse features pay on a CPU alone, and only our own models are known to take them."""
        run = batch.runs[0]
        sparse = row.is_one_cpu and issubclass(registry.model_class(run.model), GraphModel)
        with self._lock:
            if (row, sparse) not in self._tasks:
                how = run.settings["precision"], self._execution.implementation, sparse
                self._tasks[row, sparse] = placement.place(self._dataset, row, *how)
            return self._tasks[row, sparse]


def _storing(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except (OSError, InputError) as error:
        raise _StorageError(error) from error


def _one_line(error: Exception) -> str:
    """The error, and the last place outside the libraries that it passed through."""
    frames = [
        f for f in traceback.extract_tb(error.__traceback__) if "site-packages" not in f.filename
    ]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    text = next(iter(str(error).strip().splitlines()), "")
    return text if isinstance(error, InputError) else f"{type(error).__name__}: {text}{place}"
