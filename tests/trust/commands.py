"""What a user types and reads, for the tests of this folder."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import jgcn
from experiments import fit

FILES = ["--edges=edges.csv", "--nodes=nodes.csv"]


def load(label_column="label", **options):
    files = {"edges": "edges.csv", "nodes": "nodes.csv"}
    return jgcn.load_dataset(label_column=label_column, **(files | options))


def fitted(*flags, out="out"):
    """Runs `jgcn fit` with its baselines alone, and returns `fit.json`."""
    assert fit.COMMAND.run([*FILES, "--max_trials=0", f"--out={out}", *flags]) == 0
    return json.loads(Path(out, "fit.json").read_text())


def read(path):
    return pd.read_csv(path, keep_default_na=False, dtype={"class": str, "prediction_set": str})


def unlabelled(path="out/predictions.csv"):
    """The rows without a known label, each with its `truth`, and whether that is `covered`."""
    table = read(path).merge(read("truth.csv").set_axis(["id", "truth"], axis=1))
    table = table[table["known_label"] == ""]
    if "value" in table:
        return table.assign(covered=table["truth"].between(table["lower"], table["upper"]))
    pairs = zip(table["truth"].astype(str), table["prediction_set"], strict=True)
    return table.assign(covered=[truth in own.split(";") for truth, own in pairs])


def accuracy(table):
    return np.mean(table["class"] == table["truth"].astype(str))


def is_honest(summary, real):
    return abs(summary["expected_score"] - real) <= 2 * summary["standard_error"] + 0.01


def write_graph(columns, classes=None, seed=0):
    """A table of these columns, and a random graph that mostly joins nodes of one class."""
    table, rng = pd.DataFrame(columns), np.random.default_rng(seed)
    ends = rng.integers(len(table), size=(5 * len(table), 2))
    if classes is not None:
        ends = ends[(classes[ends[:, 0]] == classes[ends[:, 1]]) | (rng.random(len(ends)) < 0.3)]
    names = np.char.add("n", np.arange(len(table)).astype(str))
    table.insert(0, "id", names)
    table.to_csv("nodes.csv", index=False)
    pd.DataFrame(names[ends], columns=["source", "target"]).to_csv("edges.csv", index=False)
