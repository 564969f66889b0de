"""Executes a sweep: deals the batches that are left to the devices, and gathers the results."""

from __future__ import annotations

import contextlib
import functools
import queue
import threading
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import jax

from jgcn.data import Dataset
from jgcn.data.catalogue import Shape
from jgcn.errors import InputError
from jgcn.kernels import library
from jgcn.propagation import active_implementation
from jgcn.sweep import memory, records, tensorboard
from jgcn.sweep.batches import BatchTrainer
from jgcn.sweep.devices import Hardware, Row
from jgcn.sweep.execution import Execution
from jgcn.sweep.folder import ResultFolder
from jgcn.sweep.grid import Run
from jgcn.sweep.hosts import Hosts
from jgcn.sweep.ledger import Ledger, check_settings
from jgcn.sweep.plan import Batch, Plan, deal, make_plan
from jgcn.sweep.results import Results
from jgcn.sweep.workers import Workers

# Called with the share of the work that is done, and the numbers of runs ended and to train.
OnProgress = Callable[[float, int, int], None]


def shape_of(dataset: Dataset) -> Shape:
    sizes = dataset.graph.num_nodes, dataset.graph.num_edges, dataset.features.shape[1]
    return Shape(*sizes, dataset.num_classes, dataset.labels.ndim == 2)


class Sweep:
    """Runs of one precision on one data set. Under `jax.distributed`, every process makes it.

    Args:
        dataset: the data.
        runs: what to train.
        execution: how.
        folder: where runs are looked for and saved. Without one, nothing is stored.
    """

    def __init__(
        self,
        dataset: Dataset,
        runs: Sequence[Run],
        execution: Execution,
        folder: ResultFolder | None = None,
    ) -> None:
        self._dataset, self._execution, self._folder = dataset, execution, folder
        self._x64 = runs[0].settings["precision"] == "float64"
        if execution.tensorboard:
            tensorboard.check_installed()
        self.hardware, self._hosts = Hardware.here(execution), Hosts()
        self._ledger, self._workers = Ledger(dataset, runs, execution, folder), Workers(self._hosts)
        self.plan = self._plan()
        self._trainer = BatchTrainer(
            dataset, execution, folder, self._ledger, self._hosts, self._workers
        )
        self.runs, self.left = len(self._ledger.runs), self._left(self.plan.batches)

    @property
    def idle_devices(self) -> int:
        """How many devices get no batch."""
        shares = zip(self.hardware.teams, self._shares(), strict=True)
        rows = sum(min(len(rows), len(batches), self.plan.workers) for rows, batches in shares)
        return len(self.hardware.devices) - rows * self._execution.graph_shards

    def check_memory(self) -> None:
        """Refuses a batch that cannot fit. Where that is in doubt, the compiler decides."""
        doubtful = {b.program: b for b in self.plan.batches if (b.bytes or 0) > self.plan.budget}
        rows, _ = self._own_share()
        for batch in sorted(doubtful.values(), key=lambda b: -(b.bytes or 0)) if rows else ():
            with jax.enable_x64(self._x64):
                needed = self._trainer.measured_bytes(batch, rows[0])
            if needed is None or needed > self.plan.budget:
                run, other = batch.runs[0], "" if batch.remat else ", or turn on remat"
                other += ", or raise graph_shards" * (len(self.hardware.devices) > 1)
                size = memory.format_bytes(needed) if needed else "more than a device has"
                raise InputError(
                    f"{run.model} of depth {batch.depth} and width {run.settings['width']} needs "
                    f"{size}, and {memory.format_bytes(self.plan.budget)} "
                    f"may be used. Lower the width or the depth{other}."
                )

    def run(self, on_progress: OnProgress | None = None, source: Any = None) -> Results:
        """Trains what is missing. `source`, which is stored, says how to load the data again."""
        ledger, data = self._ledger, records.dataset_record(self._dataset) | {"source": source}
        if self._folder:
            if self._hosts.index == 0:
                self._store_plan(self._folder, data)
            self._check_shared(self._folder)
        self._train(on_progress or (lambda *_: None))
        for found in self._hosts.gathered("records", ledger.records):
            ledger.records = found | ledger.records
        done = {run_id: ledger.records[run_id] for run_id in ledger.runs}
        folders = dict.fromkeys(done, self._folder) if self._folder else {}
        return Results(done, {data["fingerprint"]: data}, folders)

    def run_id(self, run: Run) -> str:
        """The id that one of the runs given has in the results."""
        return self._ledger.id(Run(run.model, check_settings(dict(run.settings), self._dataset)))

    def _plan(self) -> Plan:
        """Plans the whole grid and drops what is done. The first process plans for all."""
        ledger, hosts = self._ledger, self._hosts
        self._plan_name = ledger.plan_name(self.hardware.describe())
        if len(set(hosts.gathered("flags", f"{self._plan_name} {self._execution}"))) > 1:
            raise InputError("The processes differ in flags or data. Give them all the same.")
        runs, shape = list(ledger.runs.values()), shape_of(self._dataset)
        whole = make_plan(runs, shape, self._execution, self.hardware)
        stored = ledger.read(self._folder and self._folder.read_json(self._plan_name))
        fitting = [b for b in stored if (b.bytes or 0) <= whole.budget or len(b.runs) == 1]
        batches = ledger.written(ledger.batches_left(whole.batches, fitting))
        batches, ledger.records = hosts.told("plan", [batches, ledger.records])
        workers = max(min(whole.workers, len(batches)), 1)
        return Plan(tuple(ledger.read(batches)), workers, whole.budget)

    def _store_plan(self, folder: ResultFolder, data: records.Record) -> None:
        ledger = self._ledger
        folder.create()
        folder.write_json(f"data/{data['fingerprint']}.json", data)
        planned, batches = [*map(ledger.description, ledger.grid.values())], self.plan.batches
        written = ledger.written(batches)
        folder.write_json("plan.json", {"runs": planned, "batches": [b["runs"] for b in written]})
        if batches:
            folder.write_json(self._plan_name, written)

    def _check_shared(self, folder: ResultFolder) -> None:
        hosts = self._hosts
        if hosts.count == 1:
            return
        # Each writes before it looks, since NFS may remember that the folder was missing.
        token = hosts.told("token", uuid.uuid4().hex)
        folder.write(own := f"plans/.{token}-{hosts.index}", "")
        names = hosts.gathered("written", own)
        seen = hosts.gathered("seen", all(map(folder.has, names)))
        folder.delete(own)
        if not all(seen):
            raise InputError(
                f"The processes do not see the same {folder.path}. Give a result folder on a "
                "shared file system, or gs://BUCKET/FOLDER."
            )

    def _shares(self) -> list[list[Batch]]:
        return deal(self.plan.batches, len(self.hardware.teams), lambda batch: batch.cost)

    def _own_share(self) -> tuple[Sequence[Row], list[Batch]]:
        shares = zip(self.hardware.teams, self._shares(), strict=True)
        return next((s for s in shares if self._hosts.index in s[0][0].processes), ([], []))

    def _left(self, batches: Sequence[Batch]) -> int:
        return sum(self._ledger.is_left(run) for batch in batches for run in batch.runs)

    def _train(self, on_progress: OnProgress) -> None:
        rows, batches = self._own_share()
        count, lock = min(self.plan.workers, len(batches)), threading.Lock()
        total, runs, spent, ended = sum(b.cost for b in batches), self._left(batches), 0.0, 0
        waiting = queue.SimpleQueue[Batch | None]()
        for item in (*batches, *[None] * count):
            waiting.put(item)

        def report(trained: float, spared: float, more_ended: int) -> None:
            nonlocal total, spent, ended
            with lock:
                total, spent, ended = total - spared, spent + trained, ended + more_ended
                on_progress(min(spent / total, 1) if total > 0 else 1, ended, runs)

        def work(row: Row) -> None:
            device = next(d for d in row.devices if d.process_index == self._hosts.index)
            with jax.enable_x64(self._x64), jax.default_device(device):
                while batch := waiting.get():
                    with library.sharing_threads() if on_kernels else contextlib.nullcontext():
                        if not self._trainer.train(batch, row, report):
                            return

        on_kernels = active_implementation(self._execution.implementation) == "csr"
        self._workers.run([functools.partial(work, rows[i % len(rows)]) for i in range(count)])
