"""Hides most labels of real graphs, and compares what `fit` expects with what it scores on those.

Results are stored as they come, and those that are stored are not made again. The stored ones
had one core to themselves: all of them take under two hours.
"""

import argparse
import dataclasses
import itertools
import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics

import jgcn
from benchmarks.fit.graphs import add_data_dir, load
from benchmarks.honesty.hiding import WAYS
from benchmarks.honesty.tables import print_tables
from experiments import runtime
from jgcn.common.storage import replace_file
from jgcn.data import Dataset, structure
from jgcn.data.dataset import UNLABELLED, class_names

# The method was developed on the first five, with other draws than these.
GRAPHS = (
    *("cora", "citeseer", "amazon-photo", "minesweeper", "chameleon-traffic"),
    *("facebook", "tolokers", "coauthor-cs"),
)


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks honesty", description=__doc__)
    parser.add_argument("graphs", nargs="*", help=f"of {', '.join(GRAPHS)}; by default all")
    parser.add_argument("--draws", type=int, default=3, help="of the labels, for each way")
    parser.add_argument("--seconds", type=int, default=60, help="each fit's budget")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("scores.json"))
    add_data_dir(parser)
    given = parser.parse_args(arguments)
    if set(given.graphs) - set(GRAPHS) or not given.data_dir or given.draws < 1:
        parser.error(f"give --data_dir, a draw or more, and graphs out of: {', '.join(GRAPHS)}")
    stored = json.loads(given.out.read_text()) if given.out.exists() else {}
    fits = []
    draws = range(1, given.draws + 1)
    for draw, graph, way in itertools.product(draws, given.graphs or GRAPHS, WAYS):
        if (key := f"{graph}, {way}, draw {draw}, {given.seconds} s") not in stored:
            print(key, file=sys.stderr, flush=True)
            with tempfile.TemporaryDirectory() as work, runtime.configured_jax():
                data = load(graph, given.data_dir, Path(work))
                stored[key] = measure(data, way, draw, given.seconds, Path(work, "out"))
            lines = (f" {json.dumps(name)}: {json.dumps(one)}" for name, one in stored.items())
            replace_file(given.out, ("{\n" + ",\n".join(lines) + "\n}\n").encode())
        fits.append(stored[key] | {"graph": graph, "way": way})
    print_tables(pd.DataFrame(fits))
    return 0


def measure(data: Dataset, way: str, draw: int, seconds: int, out: Path) -> dict[str, Any]:
    # A plain seed, which [1, 0] is too, may be the one that made the graph.
    rng = np.random.default_rng([1, draw])
    kept = WAYS[way](structure.simple_adjacency(data.graph), rng)
    labels = np.full_like(data.labels, np.nan if data.task == "regression" else UNLABELLED)
    labels[kept] = data.labels[kept]
    shown = dataclasses.replace(data, labels=labels, splits=())
    predictor = jgcn.fit(shown, time_budget=seconds, first_seed=draw, out=out)
    summary = json.loads((out / "fit.json").read_text())
    if summary["ending"] == "interrupted":  # It had less than its budget.
        raise SystemExit("Interrupted. Run the same command to go on.")
    is_hidden = data.is_labelled & ~shown.is_labelled
    table, truth = predictor.predict()[is_hidden], data.labels[is_hidden]
    if data.task == "regression":
        covered, classes = table["lower"].le(truth) & table["upper"].ge(truth), []
    else:
        names, sizes = class_names(data), np.bincount(labels[shown.is_labelled])
        truth = np.array(names)[truth]
        pairs = zip(truth, table["prediction_set"], strict=True)
        covered = pd.Series([name in own.split(";") for name, own in pairs])
        known, by_class = dict(zip(names, sizes.tolist(), strict=False)), covered.groupby(truth)
        classes = [[known.get(str(k), 0), len(own), round(own.mean(), 4)] for k, own in by_class]
    kept_values = ("metric", "expected_score", "standard_error", "coverage", "kept_together")
    return {name: summary[name] for name in kept_values} | {
        "trials": len(summary["leaderboard"]),
        "real_score": _score(summary, table, truth),
        # The labels that were shown, those that were hidden, and the share of these covered.
        "overall": [int(shown.is_labelled.sum()), len(truth), round(covered.mean(), 4)],
        "classes": classes,
    }


def _score(summary: dict[str, Any], table: pd.DataFrame, truth: np.ndarray) -> float:
    """By scikit-learn, from the table that a user gets."""
    match summary["metric"], summary["positive_class"]:
        case "r2", _:
            return metrics.r2_score(truth, table["value"])
        case "roc_auc", positive:
            return metrics.roc_auc_score(truth == positive, table[f"p_{positive}"])
        case "macro_f1", _:
            return metrics.f1_score(truth, table["class"], average="macro")
        case "accuracy", _:
            return metrics.accuracy_score(truth, table["class"])
    raise ValueError(f"The benchmark cannot score by {summary['metric']}.")
