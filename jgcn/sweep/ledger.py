"""A sweep's runs by id: which are done, which batches they were planned in, and what is stored."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from jgcn.data import Dataset
from jgcn.errors import InputError
from jgcn.models import registry
from jgcn.sweep import checkpoints, records
from jgcn.sweep.execution import Execution
from jgcn.sweep.folder import ResultFolder
from jgcn.sweep.grid import Run
from jgcn.sweep.plan import Batch, job_share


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


class Ledger:
    """The books of one job.

    Attributes:
        grid: all runs, by id.
        runs: this job's share of them.
        records: of those that have ended, by id.
    """

    def __init__(
        self,
        dataset: Dataset,
        runs: Sequence[Run],
        execution: Execution,
        folder: ResultFolder | None,
    ) -> None:
        self._fingerprint, self._execution, self._folder = dataset.fingerprint, execution, folder
        self._versions = {name: registry.model_version(name) for name in {r.model for r in runs}}
        checked = [Run(run.model, check_settings(dict(run.settings), dataset)) for run in runs]
        self.grid = {self.id(run): run for run in checked}
        self.runs = {self.id(run): run for run in job_share([*self.grid.values()], execution)}
        self.records = {i: record for i in self.runs if (record := self._stored(i))}

    def id(self, run: Run) -> str:
        return run.identity(self._fingerprint, self._versions[run.model])

    def line(self, run: Run) -> str:
        """The same for runs that differ in their most epochs alone."""
        return self.id(Run(run.model, {**run.settings, "epochs": 0}))

    def checkpoint(self, run: Run) -> str:
        return checkpoints.name(self.line(run), run.settings["epochs"])

    def is_left(self, run: Run) -> bool:
        return self.id(run) not in self.records

    def description(self, run: Run) -> records.Record:
        return {
            "run_id": self.id(run),
            "model": run.model,
            "model_version": self._versions[run.model],
            "settings": dict(run.settings),
            "data": self._fingerprint,
        }

    def plan_name(self, devices: str) -> str:
        """Where the batches of this very job are stored."""
        how = self._execution
        choices = how.batching, how.remat, how.workers, how.memory_limit, how.graph_shards
        text = json.dumps([list(self.runs), choices, bool(how.track), devices])
        return f"plans/{hashlib.sha256(text.encode()).hexdigest()[:12]}.json"

    def written(self, batches: Sequence[Batch]) -> list[dict[str, Any]]:
        return [vars(batch) | {"runs": [*map(self.id, batch.runs)]} for batch in batches]

    def read(self, written: Any) -> list[Batch]:
        """The inverse of `written`. What is damaged gives no batches."""
        try:
            return [
                Batch(
                    tuple(self.runs[i] for i in b["runs"]),
                    tuple(b["traced"]),
                    b["remat"],
                    b["bytes"],
                )
                for b in written
            ]
        except (KeyError, TypeError):
            return []

    def batches_left(self, fresh: Sequence[Batch], stored: Sequence[Batch]) -> list[Batch]:
        """A restart keeps its batches whole, since a batch's size can change its rounding."""
        batches = [batch for batch in stored if any(map(self.is_left, batch.runs))]
        taken = {self.id(run) for batch in batches for run in batch.runs}
        for batch in fresh:
            if left := tuple(r for r in batch.runs if self.is_left(r) and self.id(r) not in taken):
                size = batch.bytes and batch.bytes * len(left) // len(batch.runs)
                batches.append(dataclasses.replace(batch, runs=left, bytes=size))
        return batches

    def _stored(self, run_id: str) -> records.Record | None:
        record = self._folder.run(run_id) if self._folder else None
        if not record or record["result"]["status"] == "failed":
            return None
        result, how = record["result"], self._execution
        every = result.get("track_every", how.track_every)
        tracked = set(how.track) <= set(result["tracked"]) and every == how.track_every
        return record if tracked or not how.track else None
