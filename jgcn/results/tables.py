"""Records as pandas tables: a row per run, and a row per configuration."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jgcn.models.registry import TITLES
from jgcn.results.folder import NAME, OWN_SETTINGS
from jgcn.training.config import METHODS
from jgcn.training.objectives import METRICS

if TYPE_CHECKING:
    import pandas as pd

_COUNTS = ("epochs", "best_epoch", "parameters", "predicted_classes")
_MEANS = ("train_score", "valid_score", "test_score", "final_train_loss", "final_valid_loss")
_RESULTS = ("status", *_COUNTS[:3], "metric", *_MEANS, "train_loss", "valid_loss", "seconds")
# Settings whose column is named otherwise, since a result has their name.
_RENAMED = {"epochs": "max_epochs"}
_MOST_NAMED = 5
_HIDDEN = ("positive_index", "predicts")  # Other settings, or the data, say the same.
_UNNAMED = {"seed", "depth", *_HIDDEN}  # In the name of a row.


def runs_table(records: Iterable[Mapping[str, Any]], datasets: Mapping[str, Any]) -> pd.DataFrame:
    import pandas as pd

    records = list(records)
    rows, names = [], _dataset_names(datasets)
    methods = {k: off for k, off in METHODS.items() if any(k in r["settings"] for r in records)}
    for record, variant in zip(records, variant_names(records), strict=True):
        settings, result, data = record["settings"], record["result"], datasets[record["data"]]
        settings = settings | {k: off for k, off in methods.items() if k not in settings}
        row = {
            "run_id": record["run_id"],
            "dataset": names[record["data"]],
            "model": record["model"],
            "variant": variant,
            "depth": settings["depth"],
            "seed": settings["seed"],
            **{name: result.get(name) for name in (*_RESULTS, "predicted_classes", "error")},
            "metric": settings["metric"],
            "majority_score": _majority_score(settings, data),
            "synthetic_features": data["synthetic_features"],
        }
        if settings["threshold"] == "valid" and result.get("cut") is not None:
            row["chosen_threshold"] = (1 + np.tanh(result["cut"] / 2)) / 2
        renamed = {_RENAMED.get(k, k): value for k, value in settings.items() if k not in _HIDDEN}
        rows.append(row | {name: value for name, value in renamed.items() if name not in row})
    table = pd.DataFrame(rows)
    floats = (*_MEANS, "train_loss", "valid_loss", "seconds")
    types = dict.fromkeys(_COUNTS, "Int64") | dict.fromkeys(floats, "float64")
    return table.astype(types) if rows else table


def _majority_score(settings: Mapping[str, Any], data: Mapping[str, Any]) -> float:
    """The stored average precision is the second class's, which is that class's share."""
    score = data["majority_scores"].get(settings["metric"], np.nan)
    return 1 - score if settings.get("positive_index") == 0 else score


def summary_table(runs: pd.DataFrame) -> pd.DataFrame:
    """Means and population standard deviations over the finished seeds.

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


def with_one_answer(summary: pd.DataFrame) -> str:
    """Names the rows in which some seed gives every validation node the same class or value."""
    stuck = summary[summary["one_class"] > 0]
    named = [
        f"{row.variant} at depth {row.depth} ({row.one_class} of {row.planned} seeds)"
        for row in stuck.head(_MOST_NAMED).itertuples()
    ]
    more = f", and {len(stuck) - len(named)} more" if len(stuck) > len(named) else ""
    return ", ".join(named) + more


def winners(summary: pd.DataFrame, by: Sequence[str]) -> pd.Series:
    """Marks each group's row of best mean validation score.

    A row whose seeds all finished beats one that lost some, whose mean is that of the lucky ones.
    """
    rows = summary.assign(whole=summary["done"] == summary["planned"])[summary["done"] > 0]
    ranked = best_first(rows, "valid_score_mean", "whole")
    return summary.index.to_series().isin(ranked.drop_duplicates(list(by)).index)


def best_first(table: pd.DataFrame, score: str, *flags: str) -> pd.DataFrame:
    """Sorts by the boolean columns, True first, and then by a score in its metric's direction.

    Without validation nodes, the training score stands in.
    """
    signs = [METRICS[metric].sign for metric in table["metric"]]
    ranked = table.assign(
        _merit=table[score].fillna(table[score.replace("valid", "train")]) * signs
    )
    return table.loc[ranked.sort_values([*flags, "_merit"], ascending=False, kind="stable").index]


def variant_names(records: Sequence[Mapping[str, Any]]) -> list[str]:
    """Each run's model, with the settings that were given for it alone or tell its rows apart.

    A model that has one row keeps it, even if `--best_from` gave each depth other settings. Runs of
    different code are told apart by `version`, so that they are never averaged. A name that the
    user gave stands for the model and its own settings.
    """
    records = [
        {**record, "model": record[NAME], OWN_SETTINGS: ()} if record.get(NAME) else record
        for record in records
    ]
    shown = _differing(records, by_depth=True)
    for record in records:
        shown[record["model"]] |= set(record.get(OWN_SETTINGS, ()))
    rows: dict[str, set[str]] = defaultdict(set)
    for record, name in zip(records, _names(records, shown), strict=True):
        rows[record["model"]].add(name)
    for model, settings in _differing(records, by_depth=False).items():
        shown[model] |= settings if len(rows[model]) > 1 else set()
    return _names(records, shown)


def display_name(variant: str) -> str:
    """For a figure or a paper.

    >>> display_name("dgcn:input_dropout=0.5"), display_name("Ours")
    ('DGCN (input dropout 0.5)', 'Ours')
    """
    model, *options = variant.split(":")
    is_path = all(part.isidentifier() for part in model.split("."))
    title = TITLES.get(model) or (model.rpartition(".")[2] if is_path else model)
    words = [
        name.replace("_", " ") + f" {value}"
        for name, _, value in (o.partition("=") for o in options)
    ]
    return f"{title} ({', '.join(words)})" if words else title


def _differing(records: Sequence[Mapping[str, Any]], by_depth: bool) -> dict[str, set[str]]:
    """By model, the settings that vary among its runs on one data set."""
    alike: dict[tuple[Any, ...], list[Mapping[str, Any]]] = defaultdict(list)
    for record in records:
        settings = record["settings"]
        alike[record["model"], record.get("data"), by_depth and settings["depth"]].append(settings)
    found: dict[str, set[str]] = defaultdict(set)
    for (model, *_), group in alike.items():
        names = {name for settings in group for name in settings} - _UNNAMED
        differing = {n for n in names if len({settings.get(n) for settings in group}) > 1}
        # The code's hash follows from the other settings, unless a function was edited.
        others = differing - {"training_code"}
        rows = {tuple(settings.get(n) for n in others) for settings in group}
        codes = {
            (*(settings.get(n) for n in others), settings.get("training_code"))
            for settings in group
        }
        found[model] |= differing if by_depth and len(codes) > len(rows) else others
    return found


def _names(records: Sequence[Mapping[str, Any]], shown: Mapping[str, set[str]]) -> list[str]:
    versions: dict[str, set[Any]] = defaultdict(set)
    order: dict[str, dict[str, None]] = defaultdict(dict)
    for record in records:
        model = record["model"]
        versions[model].add(record.get("model_version"))
        names = (*record["settings"], *record.get(OWN_SETTINGS, ()))
        order[model] |= dict.fromkeys(name for name in names if name in shown[model])

    def variant(record: Mapping[str, Any]) -> str:
        model, settings = record["model"], METHODS | record["settings"]
        options = [f"{name}={settings[name]}" for name in order[model] if name in settings]
        code = [f"version={record['model_version']}"] if len(versions[model]) > 1 else []
        return ":".join([model, *options, *code])

    return [*map(variant, records)]


def _dataset_names(datasets: Mapping[str, Any]) -> dict[str, str]:
    """Tells different data of one name apart, so that their runs are never averaged."""
    names = [data["name"] for data in datasets.values()]
    return {
        fingerprint: name if names.count(name) == 1 else f"{name}-{fingerprint[:6]}"
        for fingerprint, name in zip(datasets, names, strict=True)
    }
