"""What is diagnosed: each variant of a sweep at each of its depths."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from jgcn.data import Dataset
from jgcn.diagnosis.evidence import Seeds
from jgcn.results.collection import Results
from jgcn.results.noise import BySeed

Record = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Case:
    """One variant at one depth, with the records of its runs and their validation scores."""

    variant: str
    records: Sequence[Record]
    validation: BySeed = dataclasses.field(default_factory=dict)

    @property
    def done(self) -> list[Record]:
        return [record for record in self.records if record["result"]["status"] == "done"]

    @property
    def settings(self) -> Record:
        return self.records[0]["settings"]

    @property
    def seeds(self) -> Seeds:
        diverged = sum(record["result"]["status"] == "diverged" for record in self.records)
        return Seeds(len(self.records), len(self.done), diverged)

    @property
    def can_learn(self) -> bool:
        return bool(self.done[0]["result"]["parameters"])

    @property
    def metric(self) -> str:
        return self.settings["metric"]

    @property
    def depth(self) -> int:
        return self.settings["depth"]

    @functools.cached_property
    def valid_score(self) -> float:
        return mean([record["result"]["valid_score"] for record in self.done])

    def splits(self, dataset: Dataset) -> list[int]:
        return [record["settings"]["seed"] % len(dataset.splits) for record in self.done]


def cases_of(results: Results, run_ids: Collection[str]) -> list[Case]:
    """Of these runs, which are on one data set."""
    groups = results.runs[results.runs["run_id"].isin([*run_ids])].groupby(
        ["variant", "depth"], sort=False
    )["run_id"]
    return [
        Case(key[0], [results.records[i] for i in ids], results.validation(ids))
        for key, ids in groups
    ]


def mean(values: Sequence[Any]) -> float:
    """A score that is not defined, such as the ROC-AUC of one class, is stored as None."""
    return float(np.mean([math.nan if value is None else value for value in values]))
