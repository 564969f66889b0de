"""The data and the settings that both sides train with. Nothing is tuned."""

import json
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import jgcn
from jgcn.data.examples import Pairs

CASES = ("cora", "enzymes")
DEPTHS = {"cora": 2, "enzymes": 4}
SEEDS = 10  # On ENZYMES each has its own fold.
SETTINGS: dict[str, Any] = {"width": 64, "dropout": 0.0, "learning_rate": 0.005, "epochs": 100}


def load(case: str, data: Path) -> jgcn.Dataset:
    if case == "cora":
        return jgcn.load_dataset("cora", data, task="link")
    return jgcn.load_dataset(data / "tu/ENZYMES", task="graph")


def in_pyg(case: str, dataset: jgcn.Dataset, work: Path, seeds: int, epochs: int) -> Any:
    """The same graph, features and splits. Returns each seed's `test_score` and `epoch`."""
    examples = dataset.examples
    assert examples
    arrays = {"x": dataset.dense_features(), "labels": dataset.labels}
    arrays["pairs" if isinstance(examples, Pairs) else "members"] = examples.indices
    ends = np.stack([dataset.graph.senders, dataset.graph.receivers])
    arrays["edges"] = ends[:, ends[0] != ends[1]]
    for k, split in enumerate(dataset.splits):
        arrays |= {f"{name} {k}": part for name, part in split._asdict().items()}
    np.savez(work / "data.npz", allow_pickle=False, **arrays)
    settings = SETTINGS | {"depth": DEPTHS[case], "epochs": epochs, "seeds": seeds}
    line = [sys.executable, "-m", "benchmarks.sides.pyg_tasks", str(work / "data.npz")]
    result = subprocess.run([*line, json.dumps(settings)], stdout=subprocess.PIPE, check=True)
    return json.loads(result.stdout)


def cell(scores: Sequence[float]) -> str:
    return f"{100 * statistics.mean(scores):.1f} ± {100 * statistics.stdev(scores):.1f}"
