"""One call of a `Runner`: deals the batches that are left to the devices, and gathers results."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import queue
import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax

from jgcn.common.errors import InputError
from jgcn.distributed import memory
from jgcn.distributed.devices import DeviceGroup, Hardware, has_idle_host
from jgcn.distributed.hosts import Hosts
from jgcn.distributed.workers import Workers
from jgcn.ops import active_implementation
from jgcn.ops.kernels import library
from jgcn.results import checkpoints
from jgcn.results.collection import Results
from jgcn.results.folder import ResultFolder
from jgcn.results.run import Run
from jgcn.sweep import back_end, too_large
from jgcn.sweep.batch import Batch
from jgcn.sweep.batches import BatchTrainer
from jgcn.sweep.plan import Plan, deal, make_plan
from jgcn.sweep.resources import Resources
from jgcn.sweep.run_index import RunIndex

# Called with the share of the work that is done, and the numbers of runs ended and to train.
OnProgress = Callable[[float, int, int], None]


class _Tally:
    """Adds up the workers' progress."""

    def __init__(self, on_progress: OnProgress, cost: float, runs: int) -> None:
        self._on_progress, self._total, self._runs = on_progress, cost, runs
        self._spent, self._ended, self._lock = 0.0, 0, threading.Lock()

    def add(self, trained: float, spared: float, ended: int) -> None:
        with self._lock:
            self._total, self._spent = self._total - spared, self._spent + trained
            self._ended += ended
            share = min(self._spent / self._total, 1) if self._total > 0 else 1
            self._on_progress(share, self._ended, self._runs)


class Job:
    """One call of a `Runner`, planned and ready to train.

    Attributes:
        runs: how many runs are this job's.
        left: how many of them are still to be trained.
        implementation: the back end of the sparse product.
        siblings: the jobs of the same sweep on other data, each with its `source`. The folder's
            plan has their runs too.
    """

    def __init__(
        self,
        resources: Resources,
        runs: Sequence[Run],
        folder: ResultFolder | None,
        stopping: threading.Event | None = None,
    ) -> None:
        self._resources, self._folder = resources, folder
        self._execution = execution = resources.execution
        self.siblings: Mapping[Job, Any] = {}
        self._x64 = runs[0].settings["precision"] == "float64"
        self.hardware = Hardware.here(execution.graph_shards, execution.memory_limit)
        self._hosts, self._index = Hosts(), RunIndex(resources, runs, folder)
        self._workers, self.plan = Workers(self._hosts, stopping), self._plan()
        self._trainer = BatchTrainer(resources, folder, self._index, self._hosts, self._workers)
        self.runs, self.left = len(self._index.runs), self._left(self.plan.batches)
        is_free = execution.implementation == "auto" and execution.graph_shards == 1
        if is_free and self.left and back_end.is_timed(self.hardware.platform):
            timed = self._hosts.index == 0 and back_end.chosen(resources, folder, self.plan)
            resources.timed = self._hosts.broadcast("back end", timed)
        self.implementation = active_implementation(resources.implementation)

    @property
    def idle_devices(self) -> int:
        """How many devices get no batch."""
        shares = zip(self.hardware.groups_by_host, self._shares(), strict=True)
        busy = sum(min(len(groups), len(batches), self.plan.workers) for groups, batches in shares)
        return len(self.hardware.devices) - busy * self._execution.graph_shards

    def check_memory(self) -> None:
        """Refuses a batch that cannot fit. Where that is in doubt, the compiler decides."""
        doubtful = {b.program: b for b in self.plan.batches if (b.bytes or 0) > self.plan.budget}
        groups, _ = self._own_share()
        for batch in sorted(doubtful.values(), key=lambda b: -(b.bytes or 0)) if groups else ():
            with jax.enable_x64(self._x64):
                needed = self._trainer.measured_bytes(batch, groups[0])
            if needed is None or needed > self.plan.budget:
                run, nodes = batch.runs[0], self._resources.shape.nodes
                size = memory.format_bytes(needed) if needed else "more than a device has"
                raise InputError(
                    f"{run.model} of depth {batch.depth} and width {run.settings['width']} needs "
                    f"{size}, and {memory.format_bytes(self.plan.budget)} "
                    f"may be used. {too_large.advice(batch, nodes, self._fits)}"
                )

    def run(
        self,
        on_progress: OnProgress | None = None,
        source: Any = None,
        first_worker: int = 0,
        turn: contextlib.AbstractContextManager | None = None,
    ) -> Results:
        """Trains what is missing.

        Args:
            on_progress: is called as the work goes on.
            source: is stored, and says how to load the data again.
            first_worker: jobs that run at the same time give different ones, to share the devices.
            turn: is held while it trains, and not while it compiles, by jobs on one device.
        """
        index, data = self._index, self._resources.record | {"source": source}
        if self._folder:
            if self._hosts.index == 0:
                self._store_plan(self._folder, {**self.siblings, self: source})
            self._check_shared(self._folder)
        self._train(on_progress or (lambda *_: None), first_worker, turn)
        for found in self._hosts.all_gather("records", index.records):
            index.records = found | index.records
        ended = {run_id: run for run_id, run in index.runs.items() if run_id in index.records}
        done = {i: index.as_planned(run, index.records[i]) for i, run in ended.items()}
        folders = dict.fromkeys(done, self._folder) if self._folder else {}
        return Results(done, {data["fingerprint"]: data}, folders)

    def drop_earlier_checkpoints(self) -> None:
        """Deletes those of its runs with fewer epochs, once it has trained them further."""
        assert self._folder
        for run in self._index.runs.values():
            checkpoints.drop_earlier(self._folder, self._index.lineage(run), run.settings["epochs"])

    def run_id(self, run: Run) -> str:
        """The id that one of the runs given has in the results."""
        return self._index.id(self._index.checked(run))

    def _fits(self, batch: Batch) -> bool:
        return 0 < self._resources.estimates(self.hardware).of(batch) <= self.plan.budget

    def _plan(self) -> Plan:
        """Plans the whole grid and drops what is done. The first process plans for all."""
        index, hosts = self._index, self._hosts
        self._plan_name = index.plan_name(self.hardware.describe())
        how = dataclasses.replace(self._execution, callback=None)
        if len(set(hosts.all_gather("flags", f"{self._plan_name} {how}"))) > 1:
            raise InputError("The processes differ in flags or data. Give them all the same.")
        runs, shape = list(index.runs.values()), self._resources.shape
        estimates = self._resources.estimates(self.hardware)
        whole = make_plan(runs, shape, self._execution, self.hardware, estimates)
        stored = index.from_json(self._folder and self._folder.read_json(self._plan_name))
        fitting = [b for b in stored if (b.bytes or 0) <= whole.budget or len(b.runs) == 1]
        batches = index.to_json(index.batches_left(whole.batches, fitting))
        batches, index.records = hosts.broadcast("plan", [batches, index.records])
        workers = max(min(whole.workers, len(batches)), 1)
        return Plan(tuple(index.from_json(batches)), workers, whole.budget)

    def _store_plan(self, folder: ResultFolder, sources: Mapping[Job, Any]) -> None:
        folder.create()
        index, planned = self._index, []
        for job, source in sources.items():
            own, data = job._index, job._resources.record | {"source": source}
            own.versions.store(folder)
            folder.update_json(f"data/{data['fingerprint']}.json", data)
            planned += [own.as_planned(run, own.description(run)) for run in own.grid.values()]
        batches = self.plan.batches
        written = index.to_json(batches)
        folder.write_json("plan.json", {"runs": planned, "batches": [b["runs"] for b in written]})
        if batches:
            folder.write_json(self._plan_name, written)
        if self._resources.timed:
            folder.update_json(back_end.file_name(self._resources), self._resources.timed)

    def _check_shared(self, folder: ResultFolder) -> None:
        hosts = self._hosts
        if hosts.count == 1:
            return
        # Each writes before it looks, since NFS may remember that the folder was missing.
        token = hosts.broadcast("token", uuid.uuid4().hex)
        folder.write(own := f"plans/.{token}-{hosts.index}", "")
        names = hosts.all_gather("written", own)
        seen = hosts.all_gather("seen", all(map(folder.has, names)))
        folder.delete(own)
        if not all(seen):
            raise InputError(
                f"The processes do not see the same {folder.path}. Give a result folder on a "
                "shared file system, or gs://BUCKET/FOLDER."
            )

    def _shares(self) -> list[list[Batch]]:
        return deal(self.plan.batches, len(self.hardware.groups_by_host), lambda batch: batch.cost)

    def _own_share(self) -> tuple[Sequence[DeviceGroup], list[Batch]]:
        shares = zip(self.hardware.groups_by_host, self._shares(), strict=True)
        return next((s for s in shares if jax.process_index() in s[0][0].processes), ([], []))

    def _left(self, batches: Sequence[Batch]) -> int:
        return sum(self._index.is_left(run) for batch in batches for run in batch.runs)

    def _train(self, on_progress: OnProgress, first_worker: int, turn: Any) -> None:
        groups, batches = self._own_share()
        count = min(self.plan.workers, len(batches))
        tally = _Tally(on_progress, sum(batch.cost for batch in batches), self._left(batches))
        waiting = queue.SimpleQueue[Batch | None]()
        for item in (*batches, *[None] * count):
            waiting.put(item)

        def work(group: DeviceGroup) -> None:
            while batch := waiting.get():
                if turn:
                    self._trainer.prepare(batch, group)
                with turn or contextlib.nullcontext(), sharing():
                    if not self._trainer.train(batch, group, tally.add):
                        return

        def compile_ahead(group: DeviceGroup) -> None:
            for batch in {batch.program: batch for batch in batches}.values():
                if not self._workers.stopping.is_set() and waiting.qsize() > count:
                    self._trainer.prepare(batch, group)

        def on(group: DeviceGroup, function: Callable[[DeviceGroup], None]) -> None:
            device = next(d for d in group.devices if d.process_index == jax.process_index())
            with jax.enable_x64(self._x64), jax.default_device(device):
                function(group)

        sharing: Any = contextlib.nullcontext
        sharing = library.sharing_threads if self.implementation == "csr" else sharing
        own = [groups[(first_worker + i) % len(groups)] for i in range(count)]
        functions = [functools.partial(on, group, work) for group in own]
        if has_idle_host(self.hardware.platform):
            functions += [functools.partial(on, g, compile_ahead) for g in dict.fromkeys(own)]
        self._workers.run(functions)
