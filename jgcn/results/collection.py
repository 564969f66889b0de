"""The runs of one or several result folders, as records and as tables."""

from __future__ import annotations

import dataclasses
import functools
import logging
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from jgcn.common.errors import InputError
from jgcn.results import tables
from jgcn.results.folder import ResultFolder
from jgcn.results.noise import Validation

if TYPE_CHECKING:
    import pandas as pd

_logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Results:
    """The runs that the latest sweep in each folder asked for.

    Attributes:
        records: by run id: `run_id`, `model`, `settings`, `data` (a key of `datasets`) and
            `result`, whose `status` is "missing" for a run that has not been trained yet.
        datasets: the facts of each data set, by its fingerprint.
        folders: by run id, the folder that holds the run.
        damage: a sentence for each file whose loss makes these runs an incomplete picture.
    """

    records: dict[str, dict[str, Any]]
    datasets: dict[str, dict[str, Any]]
    folders: dict[str, ResultFolder] = dataclasses.field(default_factory=dict)
    damage: list[str] = dataclasses.field(default_factory=list)

    @classmethod
    def load(cls, paths: Iterable[str | os.PathLike[str]], all_runs: bool = False) -> Results:
        """Merges folders. With `all_runs`, runs that earlier commands left there count too."""
        results = cls({}, {})
        for folder in map(ResultFolder.existing, paths):
            planned, stored = folder.planned_runs(), folder.run_ids()
            if planned is None and (stored or folder.has("plan.json") or folder.names("data")):
                results.damage.append(
                    f"{folder.place('plan.json')} is missing or damaged, so runs may be lacking "
                    "unnoticed, and those of earlier commands count too. Run the sweep again."
                )
            planned = planned or {}
            for run_id in dict.fromkeys([*planned, *(stored if all_runs or not planned else ())]):
                if record := folder.run(run_id) or planned.get(run_id):
                    results._add(folder, planned.get(run_id, {}) | record)
                else:
                    results.damage.append(
                        f"{folder.place(f'runs/{run_id}')}.json or .npz is damaged, so that run is "
                        "left out. Run its sweep again, or delete both files."
                    )
        return results

    @classmethod
    def joined(cls, parts: Iterable[Results]) -> Results:
        whole = cls({}, {})
        for part in parts:
            whole.records.update(part.records)
            whole.datasets.update(part.datasets)
            whole.folders.update(part.folders)
        return whole

    def on(self, fingerprint: str) -> Results:
        """The runs on one data set."""
        records = {i: record for i, record in self.records.items() if record["data"] == fingerprint}
        datasets = {fingerprint: self.datasets[fingerprint]}
        return dataclasses.replace(self, records=records, datasets=datasets)

    @property
    def failure(self) -> str | None:
        """What to say if some runs failed."""
        if not (failed := [r for r in self.records.values() if r["result"]["status"] == "failed"]):
            return None
        first, error = failed[0], failed[0]["result"]["error"].rstrip(".")
        return (
            f"{len(failed)} of {len(self.records)} runs failed. The first, {first['model']} of "
            f"depth {first['settings']['depth']}: {error}."
        )

    def warn_of_damage(self) -> None:
        for sentence in self.damage:
            _logger.warning("%s", sentence)

    def _add(self, folder: ResultFolder, record: dict[str, Any]) -> None:
        record, run_id = {"result": {"status": "missing"}, **record}, record["run_id"]
        known = self.records.get(run_id, {}).get("result", {}).get("status", "missing")
        if known == "missing" or (known == "failed" and record["result"]["status"] != "missing"):
            self.records[run_id], self.folders[run_id] = record, folder
        if record["data"] not in self.datasets:
            name = f"data/{record['data']}.json"
            if not isinstance(facts := folder.read_json(name), dict) or "multi_label" not in facts:
                raise InputError(
                    f"{folder.place(name)} is missing or damaged. Run the sweep again."
                )
            task = "multilabel" if facts["multi_label"] else "classification"  # Where it has none.
            self.datasets[record["data"]] = {"task": task} | facts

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

    def validation(self, run_ids: Iterable[str]) -> dict[int, Validation]:
        """By seed, of those of these runs that have a validation score."""
        found = {}
        for record in map(self.records.__getitem__, run_ids):
            if (score := record["result"].get("valid_score")) is not None:
                run_id, seed = record["run_id"], record["settings"]["seed"]
                sizes = self.datasets[record["data"]]["split_sizes"]
                folder = self.folders.get(run_id)
                arrays = folder and folder.read_arrays(f"runs/{run_id}.npz", "validation/")
                resampled = arrays.get("resampled") if arrays else None
                found[seed] = Validation(score, sizes[seed % len(sizes)][1], resampled)
        return found

    def variables(self, run_id: str) -> dict[str, Any]:
        return self.folders[run_id].variables(run_id)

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
        done = tables.best_first(done, "valid_score")
        return [
            [self.records[i] for i in done["run_id"][(done["variant"] == v) & (done["depth"] == d)]]
            for v, d in zip(winners["variant"], winners["depth"], strict=True)
        ]
