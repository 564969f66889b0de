"""Trains a batch on a group of devices, from its checkpoints, and saves it as it goes."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import re
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jgcn.common.errors import Aborted, InputError, LostContact
from jgcn.distributed import memory
from jgcn.distributed.devices import DeviceGroup
from jgcn.distributed.hosts import Hosts
from jgcn.distributed.workers import Workers
from jgcn.results import records, tensorboard
from jgcn.results.checkpoints import Checkpoints
from jgcn.results.folder import ResultFolder
from jgcn.results.run import Run
from jgcn.sweep.batch import Batch
from jgcn.sweep.programs import Programs, inputs, with_shapes_for
from jgcn.sweep.resources import Resources
from jgcn.sweep.run_index import RunIndex
from jgcn.training import callbacks
from jgcn.training.device_data import DeviceData
from jgcn.training.program import CHUNK_SECONDS, Training
from jgcn.training.snapshots import Arrays, Snapshot

# Called with the cost just trained, the cost that needs no training, and the runs just ended.
Report = Callable[[float, float, int], None]
_DISCONNECTED = re.compile(r"UNAVAILABLE|Connection (closed|reset|refused)|remote process exited")
_logger = logging.getLogger(__name__)


class _StorageError(Exception):
    """Carries an error of the result folder past the handler for those of a user's model."""


class BatchTrainer:
    """Threads may share it. Where a group spans processes, its first decides and writes for all."""

    def __init__(
        self,
        resources: Resources,
        folder: ResultFolder | None,
        index: RunIndex,
        hosts: Hosts,
        workers: Workers,
    ) -> None:
        self._resources, self._execution, self._folder = resources, resources.execution, folder
        self._index, self._hosts, self._workers = index, hosts, workers
        self._checkpoints: Checkpoints | None = None
        if folder:
            left = [index.checkpoint(run) for run in index.runs.values() if index.is_left(run)]
            tracking = self._execution.track, self._execution.track_every
            self._checkpoints = Checkpoints(folder, left, *tracking)
        self._callback = callbacks.checked(self._execution.callback)
        self._callback_lock = threading.Lock()
        self._environment = records.environment()
        self._process_indices = hosts.all_gather("process index", jax.process_index())

    def measured_bytes(self, batch: Batch, group: DeviceGroup) -> int | None:
        resources = self._resources
        data = with_shapes_for(batch, resources.data(batch.runs[0], group), resources.shape, group)
        return self._programs(batch).measured_bytes(batch, data)

    def prepare(self, batch: Batch, group: DeviceGroup) -> None:
        """Compiles its program, without taking a share of the devices' memory."""
        with contextlib.suppress(Exception):  # Training meets the same error, and reports it.
            data = self._resources.training_data(batch, group)
            self._programs(batch).of(batch).prepare(data, inputs(batch))

    def train(self, batch: Batch, group: DeviceGroup, report: Report) -> bool:
        """Returns whether the batch ended, and not the job."""
        if self._from_leader(group, self._workers.stopping.is_set()):
            return False
        left = [i for i, run in enumerate(batch.runs) if self._index.is_left(run)]
        try:
            return self._train(batch, left, group, report)
        except _StorageError as error:
            raise error.args[0] from None
        except (Aborted, LostContact):
            raise
        except Exception as error:  # A user's model may fail in any way. The others go on.
            is_alone = len(group.processes) == 1  # Other processes may not have met the error.
            can_split = is_alone and len(batch.runs) > 1 and memory.is_exhausted(error)
            from_xla = isinstance(error, jax.errors.JaxRuntimeError) or "Gloo" in str(error)
            if from_xla and not is_alone:
                if _DISCONNECTED.search(str(error)):
                    raise LostContact from error
                raise Aborted(f"{batch.runs[0].model} failed: {_one_line(error)}") from error
            failure = {"status": "failed", "error": _one_line(error)}
        if can_split:  # Outside the handler, whose traceback holds the batch's arrays.
            _logger.warning("A batch of %d runs ran out of memory, and is split.", len(batch.runs))
            rest = dataclasses.replace(batch, runs=tuple(batch.runs[index] for index in left))
            report(0, batch.cost - rest.cost, 0)
            return all(self.train(half, group, report) for half in rest.cut(min(len(left), 2)))
        for index in left:
            self._finish(batch.runs[index], group, failure, {})
        report(0, batch.cost, len(left))
        return True

    def _train(self, batch: Batch, left: list[int], group: DeviceGroup, report: Report) -> bool:
        data, runs = self._resources.training_data(batch, group), inputs(batch)
        resumed: list[Snapshot | None] = [None] * len(runs)
        for index, own in enumerate(runs):
            if index in left:
                resumed[index] = self._resume(batch, index, data)
            else:  # It has ended, and only keeps the batch's size.
                idle = dataclasses.replace(own.config, epochs=np.int32(0))
                runs[index] = own._replace(config=idle)
        training = Training(self._programs(batch).of(batch), data, runs, resumed)
        saved, saved_at = training.epochs, time.monotonic()
        if self._from_leader(group, saved.tolist()) != saved.tolist():
            raise _StorageError(OSError("The processes read different checkpoints. Run it again."))
        done, every = int(saved[left].min()), self._execution.checkpoint_every
        report(0, done * batch.epoch_cost, 0)

        with self._workers.unsaved():
            while not training.ended.all():
                count = training.chunk_length(min(every, CHUNK_SECONDS))
                count = self._from_leader(group, 0 if self._workers.stopping.is_set() else count)
                if count:
                    before = training.epochs
                    done += (ran := training.advance(count))
                    self._call_back(batch, left, group, training, before, saved)
                    report(ran * batch.epoch_cost, 0, 0)
                if not training.ended.all() and (not count or time.monotonic() > saved_at + every):
                    self._save(batch, left, group, training, saved)
                    saved, saved_at = training.epochs, time.monotonic()
                if not count:
                    return False
            for index, snapshot in self._save(batch, left, group, training, saved).items():
                run = batch.runs[index]
                arrays = records.result_arrays(snapshot, run.build(self._resources.shape.classes))
                arrays |= records.validation_arrays(
                    snapshot, run, self._resources.dataset, self._resources.stores_outputs
                )
                result = snapshot.result(run.settings["metric"])
                result |= {"track_every": self._execution.track_every} if snapshot.tracked else {}
                _storing(self._finish, run, group, result, arrays)
        report(0, (batch.epochs - done) * batch.epoch_cost, len(left))
        return True

    def _call_back(
        self,
        batch: Batch,
        left: list[int],
        group: DeviceGroup,
        training: Training,
        before: np.ndarray,
        saved: np.ndarray,
    ) -> None:
        """If the user's callback fails, the runs are saved, and the sweep ends."""
        if not (self._callback and self._is_leader(group)):
            return
        for index, snapshot in self._snapshots(batch, left, group, training).items():
            run = batch.runs[index]
            names = self._index.id(run), self._resources.dataset.name, run.name or run.model
            seen, is_last = int(before[index]), training.ended[index]
            try:
                with self._callback_lock:
                    if snapshot.epoch > seen:
                        self._callback(
                            callbacks.chunk(names, run.settings, snapshot, seen, is_last)
                        )
            except Exception as error:  # It may fail in any way.
                self._save(batch, left, group, training, saved)
                raise Aborted(f"The callback failed: {_one_line(error)}") from error

    def _snapshots(
        self, batch: Batch, left: list[int], group: DeviceGroup, training: Training
    ) -> dict[int, Snapshot]:
        """Each as if the run were trained alone."""
        found = {i: snapshot for i, snapshot in enumerate(training.snapshots()) if i in left}
        for index, snapshot in found.items() if batch.padded else ():
            data = self._resources.data(batch.runs[index], group)
            found[index] = snapshot.cropped(self._programs(batch).own_shapes(batch, index, data))
        return found

    def _resume(self, batch: Batch, index: int, data: DeviceData) -> Snapshot | None:
        run, checkpoints = batch.runs[index], self._checkpoints
        name = self._index.checkpoint(run)
        if not checkpoints or not checkpoints.names_for(name):
            return None
        shapes = self._programs(batch).own_shapes(batch, index, data)
        snapshot = _storing(checkpoints.furthest, name, run.settings["epochs"], shapes)
        if snapshot:
            facts = run.model, run.settings["depth"], run.settings["seed"], snapshot.epoch
            _logger.info("%s, depth %d, seed %d resumes from epoch %d.", *facts)
        return snapshot

    def _save(
        self,
        batch: Batch,
        left: list[int],
        group: DeviceGroup,
        training: Training,
        saved: np.ndarray,
    ) -> dict[int, Snapshot]:
        """Checkpoints the runs that have come further than `saved`, and returns all snapshots."""
        found = self._snapshots(batch, left, group, training)
        for index, snapshot in found.items():
            run = batch.runs[index]
            if self._checkpoints and self._is_leader(group) and snapshot.epoch > saved[index]:
                if self._execution.tensorboard:
                    name = "{0}-depth{depth}-seed{seed}-".format(run.model, **run.settings)
                    name += self._index.lineage(run)
                    _storing(tensorboard.log, self._folder, name, snapshot, int(saved[index]))
                _storing(self._checkpoints.save, self._index.checkpoint(run), snapshot)
        return found

    def _finish(self, run: Run, group: DeviceGroup, result: records.Record, arrays: Arrays) -> None:
        record = self._index.description(run) | {"result": result, **self._environment}
        record["check"] = self._index.versions.check_of(run)
        run_id, folder = self._index.id(run), self._folder
        if folder and self._is_leader(group):
            # A failure never replaces the results of an earlier command, or of another job.
            stored = None if arrays else folder.run(run_id)
            if not stored or stored["result"]["status"] == "failed":
                folder.save_run(record, arrays)
        self._index.records[run_id] = record

    def _is_leader(self, group: DeviceGroup) -> bool:
        return jax.process_index() == group.processes[0]

    def _from_leader(self, group: DeviceGroup, value: Any) -> Any:
        if len(group.processes) == 1:
            return value
        leader = self._process_indices.index(group.processes[0])
        return self._hosts.broadcast("group", value, leader)

    def _programs(self, batch: Batch) -> Programs:
        model = batch.runs[0].model
        return self._resources.programs(model, self._index.versions[model])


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
