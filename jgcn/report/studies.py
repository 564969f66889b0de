"""Parts the runs into studies: those on one data set, by one metric, which can be compared."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from jgcn.data.notes import UnevenScale
from jgcn.results import tables
from jgcn.results.collection import Results
from jgcn.results.migrations import typed_notes
from jgcn.results.noise import Lead, compare
from jgcn.training.objectives import METRICS, Metric

_OF_ONE_CLASS = "average_precision", "classification", 2


class Study(NamedTuple):
    """Rows of `Results.runs` and `Results.summary`. `suffix` keeps the studies' files apart."""

    dataset: str
    metric: Metric
    suffix: str
    runs: pd.DataFrame
    summary: pd.DataFrame
    uneven_features: bool
    results: Results

    def has(self, part: str) -> bool:
        """Whether there are "valid" or "test" scores. A split may have no such nodes."""
        summary = self.summary
        return not summary["done"].any() or summary[f"{part}_score_mean"].notna().any()

    @property
    def heuristics(self) -> dict[str, float]:
        """For links, the scores of rules that need no training."""
        run = self.runs.iloc[0]
        facts = self.results.datasets[self.results.records[run["run_id"]]["data"]]
        return {name: own[run["metric"]] for name, own in facts.get("heuristic_scores", {}).items()}

    @property
    def is_regression(self) -> bool:
        return self.summary["metric"].iloc[0] in ("r2", "rmse", "mae")

    @property
    def judge(self) -> str:
        """What the best runs are chosen by."""
        return "validation" if self.has("valid") else "training score"

    def best_rows(self) -> list[Any]:
        """For each model and depth, the best variant by validation, or else one that diverged."""
        summary = self.summary.assign(won=tables.winners(self.summary, ["model", "depth"]))
        trained = summary[summary["done"] + summary["diverged"] > 0]
        best = trained.sort_values("won", ascending=False, kind="stable")
        return list(best.drop_duplicates(["model", "depth"]).sort_index().itertuples())

    def lead(self, one: Any, other: Any, comparisons: int) -> Lead:
        """Of one row of the summary over another, on validation."""
        runs = (
            self.results.validation(self.runs_of(row, "done")["run_id"]) for row in (one, other)
        )
        return compare(one.metric, next(runs), next(runs), comparisons)

    def runs_of(self, row: Any, status: str) -> pd.DataFrame:
        """The runs behind a row of the summary."""
        runs = self.runs
        same = (runs["variant"] == row.variant) & (runs["depth"] == row.depth)
        return runs[same & (runs["status"] == status)]


def studies(results: Results) -> list[Study]:
    if not results.records:
        return []
    keys = ["dataset", "metric"]
    groups, runs = results.summary.groupby(keys, sort=False), results.runs.groupby(keys)
    found = []
    for number, ((dataset, metric), summary) in enumerate(groups, 1):
        suffix = suffix_of(number, dataset) if len(groups) > 1 else ""
        own = runs.get_group((dataset, metric))
        facts = results.datasets[results.records[own["run_id"].iloc[0]]["data"]]
        uneven = any(isinstance(note, UnevenScale) for note in typed_notes(facts["notes"]))
        named = METRICS[metric].of_class(_positive_classes(own, facts))
        found.append(Study(dataset, named, suffix, own, summary, uneven, results))
    return found


def suffix_of(number: int, dataset: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "-", dataset.lower())[:40].strip("-")
    return f"-{number}-{name}".rstrip("-")


def _positive_classes(runs: pd.DataFrame, facts: Mapping[str, Any]) -> list[str]:
    """Those that a two-class metric has scored. A run that names none scored the second."""
    if (runs["metric"].iloc[0], facts["task"], facts["classes"]) != _OF_ONE_CLASS:
        return []
    second = (facts.get("class_names") or ["0", "1"])[1]
    return list(runs.get("positive_class", pd.Series([None])).fillna(second).unique())
