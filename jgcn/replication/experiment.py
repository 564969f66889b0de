"""Trains what a claim asks for, at the chosen size, and notes each cut from its protocol."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jgcn.common.errors import InputError, NoFeatures
from jgcn.data import Dataset
from jgcn.data.load import is_at_hand, load_dataset
from jgcn.replication.checks import Check
from jgcn.results.collection import Results
from jgcn.results.figures import Panel
from jgcn.results.folder import ResultFolder
from jgcn.results.run import Run
from jgcn.sweep.execution import Execution
from jgcn.sweep.grid import Grid, ModelSpec
from jgcn.sweep.job import Job
from jgcn.sweep.runner import Runner

SIZES = ("full", "standard", "quick")
TITLES = {"cora": "Cora", "citeseer": "Citeseer", "pubmed": "PubMed"}
# The paper's settings on small graphs. They go with `--split=full` and raw features.
SMALL_GRAPHS = {"family": "plain", "width": 64, "learning_rate": 0.001, "dropout": 0.0}
Item = TypeVar("Item")


class NotRun(Exception):
    """A claim cannot be tried. The message says why, and `table` has the paper's figures."""

    def __init__(self, reason: str, table: Sequence[Sequence[str]] = ()) -> None:
        super().__init__(reason)
        self.table = table


class RunFailed(Exception):
    """A run ended in an error."""


class Finding(NamedTuple):
    """What a claim's function returns. The first row of `table` is its header."""

    checks: list[Check]
    panels: list[Panel]
    table: Sequence[Sequence[str]] = ()


class Claim(NamedTuple):
    """`other_graph` marks a second try of a claim, with a verdict of its own."""

    number: int
    text: str
    protocol: str
    measure: Callable[[Experiment], Finding]
    other_graph: str = ""


@dataclasses.dataclass(frozen=True)
class Seeds:
    """The seeds of one configuration, in order. What a diverged run lacks is NaN."""

    results: Results
    run_ids: Sequence[str]

    def value(self, name: str) -> np.ndarray:
        """A column of `runs.csv`, as [seeds]."""
        return np.array([self.results.records[i]["result"][name] for i in self.run_ids], float)

    def series(self, name: str, kind: str = "curves") -> np.ndarray:
        """A curve or a tracked measure, as [seeds, epochs, …]."""
        found = [self.results.arrays(run_id, kind)[name] for run_id in self.run_ids]
        longest = max(found, key=len)
        return np.stack(
            [
                own if np.isfinite(score) else np.full(longest.shape, np.nan)
                for own, score in zip(found, self.value("valid_score"), strict=True)
            ]
        )

    def gap(self) -> np.ndarray:
        """The validation loss less the training loss, as [seeds, epochs]."""
        return self.series("valid_loss") - self.series("train_loss")

    def seeds(self) -> list[int]:
        return [self.results.records[run_id]["settings"]["seed"] for run_id in self.run_ids]

    def model(self, dataset: Dataset) -> Any:
        record = self.results.records[self.run_ids[0]]
        return Run(record["model"], record["settings"]).build(dataset.num_classes)

    def variables(self) -> list[Any]:
        """Those of each seed's best validation epoch."""
        return [*map(self.results.variables, self.run_ids)]


@dataclasses.dataclass
class Experiment:
    """What a claim's function works with.

    Attributes:
        folder: holds a result folder for each data set, under `sweeps/`.
        size: one of `SIZES`.
        execute: runs a job.
        num_seeds: replaces every number of seeds.
        most_epochs: caps every number of epochs.
        cuts: the departures from the paper's protocol so far.
    """

    folder: ResultFolder
    size: str = "standard"
    data_dir: str | None = None
    execution: Execution = dataclasses.field(default_factory=Execution)
    execute: Callable[[Job], Results] = Job.run
    num_seeds: int | None = None
    most_epochs: int | None = None
    cuts: list[str] = dataclasses.field(default_factory=list)
    _runner: Runner | None = None  # The latest, which the next request may fit.

    def seeds(self, full: int, standard: int | None = None, of: str = "") -> range:
        count = self.num_seeds or self._sized(full, standard or full, 3)
        if count < full:
            self.cuts.append(f"{count} of {full} seeds{of}")
        return range(count)

    def epochs(self, full: int, quick: int | None = None) -> int:
        count = min(self._sized(full, full, quick or full), self.most_epochs or full)
        if count < full:
            self.cuts.append(f"{count:,} of {full:,} epochs")
        return count

    def some(self, noun: str, *by_size: Iterable[Item]) -> list[Item]:
        """Picks among lists for the three sizes. `noun` names them in the note of a cut."""
        full, chosen = list(by_size[0]), list(self._sized(*by_size))
        if chosen != full:
            self.cuts.append(f"{noun} {', '.join(map(str, chosen))} only")
        return chosen

    def graphs(self) -> list[str]:
        return self.some("data", *[("cora", "citeseer")] * 2, ("cora",))

    def data(self, name: str, **options: Any) -> Dataset:
        """Loads a data set. Those that take hours are used where present, and not downloaded."""
        try:
            if name.startswith(("ogbn", "amazon")) and not is_at_hand(name, self.data_dir):
                raise NotRun(
                    f"{name} is not in the data folder. `jgcn describe --dataset={name}` "
                    "downloads it."
                )
            return load_dataset(name, self.data_dir, **options)
        except InputError as error:
            if name.startswith("ogbn") and isinstance(error, NoFeatures):
                raise NotRun(f"The data folder has {name} without its node features.") from error
            raise NotRun(str(error)) from error

    def train(
        self,
        dataset: Dataset,
        models: Mapping[str, ModelSpec],
        depths: Iterable[int],
        seeds: Iterable[int],
        track: tuple[str, ...] = (),
        **settings: Any,
    ) -> dict[tuple[str, int], Seeds]:
        """Trains what is missing. `models` are by label."""
        grids = {
            (label, depth): Grid([model], [depth], SMALL_GRAPHS | settings, list(seeds)).runs(
                warn=False
            )
            for depth in depths
            for label, model in models.items()
        }
        execution = dataclasses.replace(self.execution, track_every=20)
        if track:
            execution = dataclasses.replace(execution, track=track, graph_shards=1)
        folder = self.folder.subfolder(f"sweeps/{dataset.name.split('-seed')[0]}")
        runner = self._runner
        if not runner or runner.dataset is not dataset or runner.execution != execution:
            runner = self._runner = Runner(dataset, execution, folder)
        try:
            groups = runner.train(list(grids.values()), self.execute)
        except InputError as error:
            raise NotRun(f"On {dataset.name}, {error}") from error
        for record in (record for group in groups for record in group.records):
            if record["result"]["status"] == "failed":
                raise RunFailed(f"{record['model']} failed: {record['result']['error']}")
        return {key: Seeds(*group) for key, group in zip(grids, groups, strict=True)}

    def _sized(self, *values: Item) -> Item:
        return values[SIZES.index(self.size)]
