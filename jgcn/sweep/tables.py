"""Records as pandas tables: a row per run, and a row per configuration."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

_COUNTS = ("epochs", "best_epoch", "parameters", "predicted_classes")
_MEANS = ("train_score", "valid_score", "test_score", "final_train_loss", "final_valid_loss")
_RESULTS = ("status", *_COUNTS[:3], "metric", *_MEANS, "train_loss", "valid_loss", "seconds")
# Settings whose column is named otherwise, since a result has their name.
_RENAMED = {"epochs": "max_epochs"}


def runs_table(records: Iterable[Mapping[str, Any]], datasets: Mapping[str, Any]) -> pd.DataFrame:
    """`variant` is the model's name with the settings that tell its runs of one depth apart."""
    import pandas as pd

    records = list(records)
    swept, names = _swept_settings(records), _dataset_names(datasets)
    rows = []
    for record in records:
        settings, result, data = record["settings"], record["result"], datasets[record["data"]]
        options = [f"{name}={settings.get(name)}" for name in swept[record["model"]]]
        row = {
            "run_id": record["run_id"],
            "dataset": names[record["data"]],
            "model": record["model"],
            "variant": ":".join([record["model"], *options]),
            "depth": settings["depth"],
            "seed": settings["seed"],
            **{name: result.get(name) for name in (*_RESULTS, "predicted_classes", "error")},
            "metric": settings["metric"],
            "majority_score": data["majority_scores"][settings["metric"]],
            "synthetic_features": data["synthetic_features"],
        }
        if settings["threshold"] == "valid" and result.get("cut") is not None:
            row["chosen_threshold"] = (1 + np.tanh(result["cut"] / 2)) / 2
        renamed = {_RENAMED.get(name, name): value for name, value in settings.items()}
        rows.append(row | {name: value for name, value in renamed.items() if name not in row})
    table = pd.DataFrame(rows)
    floats = (*_MEANS, "train_loss", "valid_loss", "seconds")
    types = dict.fromkeys(_COUNTS, "Int64") | dict.fromkeys(floats, "float64")
    return table.astype(types) if rows else table


def summary_table(runs: pd.DataFrame) -> pd.DataFrame:
    """Means and population deviations over the finished seeds.

    `gap` is the validation loss less the training loss, at the last epoch. `best_depth` marks each
    variant's best row by mean validation score, and `best` each data set's.
    """
    statuses = ("done", "diverged", "failed", "missing")
    runs = runs.assign(
        gap=runs["final_valid_loss"] - runs["final_train_loss"],
        one_class=runs["predicted_classes"].eq(1).fillna(False).astype(bool),
        **{status: runs["status"] == status for status in statuses},
    )
    groups = runs.groupby(["dataset", "model", "variant", "depth", "metric"], sort=False)
    summary = groups.size().to_frame("planned").join(groups[[*statuses, "one_class"]].sum())
    for name in (*_MEANS, "gap"):
        summary[f"{name}_mean"] = groups[name].mean()
        summary[f"{name}_std"] = groups[name].std(ddof=0)
    summary["seconds_mean"] = groups["seconds"].mean()
    summary = summary.join(groups[["parameters", "majority_score", "synthetic_features"]].first())
    summary = summary.reset_index()
    summary["best_depth"] = winners(summary, ["dataset", "metric", "variant"])
    summary["best"] = winners(summary, ["dataset", "metric"])
    return summary


def winners(summary: pd.DataFrame, by: Sequence[str]) -> pd.Series:
    """Marks each group's row of best mean validation score.

    A row whose seeds all finished beats one that lost some, whose mean is that of the lucky ones.
    """
    rows = summary[summary["done"] > 0].assign(whole=summary["done"] == summary["planned"])
    ranked = rows.sort_values(["whole", "valid_score_mean"], ascending=False, kind="stable")
    return summary.index.to_series().isin(ranked.drop_duplicates(list(by)).index)


def _swept_settings(records: Sequence[Mapping[str, Any]]) -> dict[str, list[str]]:
    """By model, the settings that take several values at one depth."""
    seen: dict[tuple[Any, ...], set[Any]] = defaultdict(set)
    for record in records:
        for name, value in record["settings"].items():
            seen[record["model"], name, record["data"], record["settings"]["depth"]].add(value)
    swept: dict[str, list[str]] = defaultdict(list)
    for (model, name, *_), values in seen.items():
        if len(values) > 1 and name != "seed" and name not in swept[model]:
            swept[model].append(name)
    return swept


def _dataset_names(datasets: Mapping[str, Any]) -> dict[str, str]:
    """Tells different data of one name apart, so that their runs are never averaged."""
    names = [data["name"] for data in datasets.values()]
    return {
        fingerprint: name if names.count(name) == 1 else f"{name}-{fingerprint[:6]}"
        for fingerprint, name in zip(datasets, names, strict=True)
    }
