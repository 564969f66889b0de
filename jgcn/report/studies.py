"""Parts the runs into studies: those on one data set, by one metric, which can be compared."""

import re
from typing import Any, NamedTuple

import pandas as pd

from jgcn.data.options import UNEVEN_SCALE
from jgcn.results import tables
from jgcn.results.collection import Results
from jgcn.training.objectives import METRICS, Metric


class Study(NamedTuple):
    """Rows of `Results.runs` and `Results.summary`. `suffix` keeps the studies' files apart."""

    dataset: str
    metric: Metric
    suffix: str
    runs: pd.DataFrame
    summary: pd.DataFrame
    uneven_features: bool
    valid_nodes: int

    def has(self, part: str) -> bool:
        """Whether there are "valid" or "test" scores. A split may have no such nodes."""
        summary = self.summary
        return not summary["done"].any() or summary[f"{part}_score_mean"].notna().any()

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
        name = re.sub(r"[^a-z0-9]+", "-", dataset.lower())[:40].strip("-")
        suffix = f"-{number}-{name}".rstrip("-") if len(groups) > 1 else ""
        own = runs.get_group((dataset, metric))
        facts = results.datasets[results.records[own["run_id"].iloc[0]]["data"]]
        uneven = any(note.startswith(UNEVEN_SCALE) for note in facts["notes"])
        nodes = min(sizes[1] for sizes in facts["split_sizes"])
        found.append(Study(dataset, METRICS[metric], suffix, own, summary, uneven, nodes))
    return found
