"""The runs of one or several result folders, as records and as tables."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from jgcn.errors import InputError
from jgcn.sweep import tables
from jgcn.sweep.folder import ResultFolder

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True)
class Results:
    """The runs that the latest sweep in each folder asked for.

    Attributes:
        records: by run id: `run_id`, `model`, `settings`, `data` (a key of `datasets`) and
            `result`, whose `status` is "missing" for a run that has not been trained yet.
        datasets: the facts of each data set, by its fingerprint.
        folders: by run id, the folder that holds the run.
    """

    records: dict[str, dict[str, Any]]
    datasets: dict[str, dict[str, Any]]
    folders: dict[str, ResultFolder] = dataclasses.field(default_factory=dict)

    @classmethod
    def load(cls, paths: Iterable[str | os.PathLike[str]], all_runs: bool = False) -> Results:
        """Merges folders. With `all_runs`, runs that earlier commands left there count too."""
        results = cls({}, {})
        for folder in map(ResultFolder.existing, paths):
            plan = folder.read_json("plan.json")
            planned = {run["run_id"]: run for run in plan["runs"]} if plan else {}
            stored = folder.run_ids() if all_runs or not plan else []
            for run_id in dict.fromkeys([*planned, *stored]):
                results._add(folder, folder.run(run_id) or planned.get(run_id))
        return results

    def _add(self, folder: ResultFolder, record: dict[str, Any] | None) -> None:
        if record is None:
            return
        record, run_id = {"result": {"status": "missing"}, **record}, record["run_id"]
        known = self.records.get(run_id, {}).get("result", {}).get("status", "missing")
        if known == "missing" or (known == "failed" and record["result"]["status"] != "missing"):
            self.records[run_id], self.folders[run_id] = record, folder
        if record["data"] not in self.datasets:
            name = f"data/{record['data']}.json"
            self.datasets[record["data"]] = folder.read_json(name)
            if self.datasets[record["data"]] is None:
                raise InputError(
                    f"{folder.place(name)} is missing or damaged. Run the sweep again."
                )

    @functools.cached_property
    def runs(self) -> pd.DataFrame:
        """A row per run."""
        return tables.runs_table(self.records.values(), self.datasets)

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        """A row per model, settings and depth, over the seeds."""
        return tables.summary_table(self.runs)

    def arrays(self, run_id: str, group: str) -> dict[str, np.ndarray]:
        """A trained run's "curves", "gates", "track" or "variables", by name."""
        return self.folders[run_id].arrays(run_id, group)

    def best_settings(self) -> dict[tuple[str, int], dict[str, Any]]:
        """The settings with the best mean validation score, by (model, depth)."""
        groups = self._best_groups(["model", "depth"])
        return {(g[0]["model"], g[0]["settings"]["depth"]): g[0]["settings"] for g in groups}

    def best_runs(self) -> list[dict[str, Any]]:
        """The finished runs of the configuration that validates best on average, best first."""
        return self._best_groups(["dataset"])[0]

    def _best_groups(self, by: list[str]) -> list[list[dict[str, Any]]]:
        if not self.records or not self.summary["done"].any():
            raise InputError(
                "The result folder has no finished run. Run the sweep to its end first."
            )
        if len(self.datasets) > 1 or self.summary["metric"].nunique() > 1:
            raise InputError("These runs differ in data or metric. Give a folder with one of each.")
        winners = self.summary[tables.winners(self.summary, by)]
        done = self.runs[self.runs["status"] == "done"]
        done = done.sort_values("valid_score", ascending=False, kind="stable")
        return [
            [self.records[i] for i in done["run_id"][(done["variant"] == v) & (done["depth"] == d)]]
            for v, d in zip(winners["variant"], winners["depth"], strict=True)
        ]
