"""`jgcn fit` at its defaults with nothing compiled, scored on labels that it never had."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.metrics import average_precision_score, f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks.processes import print_table
from benchmarks.relations import aggregates, graphs
from benchmarks.relations.graphs import Flags

CASES = ("arxiv-year", "chameleon 0", "chameleon 1", "chameleon 2", "dblp", "imdb", "bitcoin")


def measure(case: str, data: Path, work: Path) -> dict[str, Any]:
    name, _, split = case.partition(" ")
    if name == "arxiv-year":
        return _fit(graphs.arxiv_year(data, work) | {"use_valid_labels": False}, work)
    if name == "chameleon":
        options = {"use_valid_labels": False, "first_seed": split, "time_budget": 180}
        return _fit(graphs.chameleon(data) | options, work)
    if name == "bitcoin":
        return _bitcoin(data, work)
    found = _fit(graphs.hgb(name, data) | {"metric": "micro_f1"}, work)
    truth = pd.read_csv(data / f"hgb/{name}-test-labels.csv", dtype=str)
    table = truth.merge(pd.read_csv(work / "out/predictions.csv", dtype=str, na_filter=False))
    sets = [[set(cell.split(";")) - {""} for cell in table[own]] for own in ("label", "class")]
    classes = MultiLabelBinarizer().fit([*sets[0], *sets[1]])
    return found | {"test_score": f1_score(*map(classes.transform, sets), average="micro")}


def _bitcoin(data: Path, work: Path) -> dict[str, Any]:
    """By average precision, on the users who joined between the two dates."""
    then, later = graphs.bitcoin(data, work)
    found = _fit(then, work)
    _command("predict", later | {"results": work / "out", "output": work / "later.csv"})
    (past, labels), (present, truth) = (graphs.bitcoin_at(d, data) for d in graphs.BITCOIN_DATES)
    truth = truth.drop(labels.index)
    ours = pd.read_csv(work / "later.csv", index_col="id")["p_1"]
    peer = aggregates.lightgbm_predictions(past, labels, present)
    scores = (average_precision_score(truth, own[truth.index]) for own in (ours, peer))
    return found | dict(zip(("test_score", "peer_score"), scores, strict=True))


def _fit(flags: Flags, work: Path) -> dict[str, Any]:
    start = time.perf_counter()
    _command("fit", flags | {"out": work / "out"})
    summary = json.loads((work / "out/fit.json").read_text())
    kept = ("metric", "test_score", "expected_score", "standard_error", "baselines", "ending")
    members = [row for row in summary["leaderboard"] if row["weight"]]
    return {name: summary.get(name) for name in kept} | {
        "seconds": round(time.perf_counter() - start, 1),
        "trials": len(summary["leaderboard"]),
        "members": [
            [row["settings"], row["valid_score"], round(row["weight"], 2)] for row in members
        ],
    }


def _command(name: str, flags: Flags) -> None:
    line = [sys.executable, "-m", f"experiments.{name}", *(f"--{k}={v}" for k, v in flags.items())]
    with tempfile.TemporaryDirectory() as programs:
        cold = os.environ | {"JAX_COMPILATION_CACHE_DIR": programs}
        if status := subprocess.run(line, env=cold, stdout=sys.stderr).returncode:
            raise SystemExit(status)


def show(found: dict[str, Any]) -> None:
    def percent(share: float | None) -> str:
        return "" if share is None else f"{100 * share:.2f}"

    rows = [
        [
            case,
            *(percent(own.get(k)) for k in ("test_score", "peer_score")),
            own["trials"],
            own["seconds"],
        ]
        for case, own in found.items()
    ]
    print_table("Test score, %", ["Graph", "fit", "LightGBM", "Trials", "Seconds"], rows)
