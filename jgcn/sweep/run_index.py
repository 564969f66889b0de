"""A sweep's runs by id: which are done, which batches they were planned in, and what is stored."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from jgcn.results import checkpoints, records
from jgcn.results.folder import NAME, OWN_SETTINGS, ResultFolder
from jgcn.results.run import Run, short_hash
from jgcn.results.versions import ModelVersions, with_code
from jgcn.sweep.batch import Batch
from jgcn.sweep.plan import job_share
from jgcn.sweep.programs import check_steps, operators_of
from jgcn.sweep.resources import Resources


class RunIndex:
    """The runs of one job.

    Attributes:
        grid: all runs, by id.
        runs: this job's share of them.
        records: of those that have ended, by id.
    """

    def __init__(
        self, resources: Resources, runs: Sequence[Run], folder: ResultFolder | None
    ) -> None:
        self._resources, self._folder = resources, folder
        self._fingerprint, self._execution = resources.fingerprint, resources.execution
        self._codes: dict[str, str] = {}
        checked, execution = [*map(self.checked, runs)], resources.execution
        self.versions = ModelVersions(checked, resources.dataset, folder, resources.checks)
        self.grid = {self.id(run): run for run in checked}
        self.runs = {self.id(run): run for run in job_share([*self.grid.values()], execution)}
        self.records = {i: record for i in self.runs if (record := self._stored(i))}

    def checked(self, run: Run) -> Run:
        """The run with its metric filled in, if its settings suit the data."""
        resources = self._resources
        settings = {**run.settings, "metric": run.settings["metric"] or resources.metric}
        operators_of(run).check(resources.dataset)
        checked = resources.objective.checked(settings, resources.dataset)
        run = dataclasses.replace(run, settings=checked)
        check_steps(run, resources.shape, resources.execution)
        return with_code(run, resources.dataset, self._codes)

    def id(self, run: Run) -> str:
        edges = self._resources.edge_fingerprint if operators_of(run).relations else ""
        return run.identity(self._fingerprint + edges, self.versions[run.model])

    def lineage(self, run: Run) -> str:
        """The same for runs that differ in their most epochs alone, unless those set the rate."""
        if "schedule" in run.settings:
            return self.id(run)
        return self.id(Run(run.model, {**run.settings, "epochs": 0}))

    def checkpoint(self, run: Run) -> str:
        return checkpoints.name(self.lineage(run), run.settings["epochs"])

    def is_left(self, run: Run) -> bool:
        return self.id(run) not in self.records

    def description(self, run: Run) -> records.Record:
        return {
            "run_id": self.id(run),
            "model": run.model,
            "model_version": self.versions[run.model],
            "settings": dict(run.settings),
            "data": self._fingerprint,
        }

    def as_planned(self, run: Run, record: records.Record) -> records.Record:
        """Adds what this command says of a run, and another command need not."""
        said = {OWN_SETTINGS: list(run.own_settings), NAME: run.name}
        return record | {key: value for key, value in said.items() if value}

    def plan_name(self, devices: str) -> str:
        """Where the batches of this very job are stored."""
        how = self._execution
        choices = [how.batching, how.remat, how.workers, how.memory_limit, how.graph_shards]
        choices += [how.precompute] * (how.precompute != "auto")
        return f"plans/{short_hash([list(self.runs), choices, bool(how.track), devices])}.json"

    def to_json(self, batches: Sequence[Batch]) -> list[dict[str, Any]]:
        names = [field.name for field in dataclasses.fields(Batch)]
        return [
            {name: getattr(batch, name) for name in names} | {"runs": [*map(self.id, batch.runs)]}
            for batch in batches
        ]

    def from_json(self, stored: Any) -> list[Batch]:
        """The inverse of `to_json`. What is damaged gives no batches."""
        try:
            return [
                Batch(
                    tuple(self.runs[i] for i in b["runs"]),
                    tuple(b["traced"]),
                    b["remat"],
                    b["bytes"],
                    b.get("shared_depth", 0),
                    b.get("hops", 0),
                )
                for b in stored
            ]
        except (AttributeError, KeyError, TypeError):
            return []

    def batches_left(self, fresh: Sequence[Batch], stored: Sequence[Batch]) -> list[Batch]:
        """A restart keeps its batches whole, since a batch's size can change its rounding."""
        batches = [batch for batch in stored if any(map(self.is_left, batch.runs))]
        taken = {self.id(run) for batch in batches for run in batch.runs}
        for batch in fresh:
            if left := tuple(r for r in batch.runs if self.is_left(r) and self.id(r) not in taken):
                batches.append(dataclasses.replace(batch, runs=left))
        return batches

    def _stored(self, run_id: str) -> records.Record | None:
        record = self._folder.run(run_id) if self._folder else None
        if not record or record["result"]["status"] == "failed":
            return None
        result, how = record["result"], self._execution
        every = result.get("track_every", how.track_every)
        tracked = set(how.track) <= set(result["tracked"]) and every == how.track_every
        return record if tracked or not how.track else None
