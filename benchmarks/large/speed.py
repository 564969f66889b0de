"""Whole sweeps, from the file to the scores, and their epochs beside the peers'."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.large.running import command, generated
from benchmarks.peers import TUNED
from benchmarks.processes import print_table

CASES = ("hops", "partitions", "layers")
WIDTH, BATCH_SIZE, PARTITIONS = 128, 8192, 64


def measure(case: str, data: Path, work: Path) -> dict[str, Any]:
    """A run has both cores, as the peer's has."""
    if case == "layers":
        flags = {"dataset": "ogbn-arxiv", "data_dir": data, "synthetic_features": "random:128"}
        flags |= {"models": "resgcn", "family": "ogb", "width": 64}
        shallow = _sweep(flags | {"depths": 16, "epochs": 30}, work / "shallow")
        return _sweep(flags | {"depths": 1000, "epochs": 3}, work / "deep") | {"shallow": shallow}
    flags = {"dataset": generated("products"), "width": WIDTH}
    if case == "hops":
        flags |= {"models": "dgcn", "depths": "2,8,16", "batch_size": BATCH_SIZE, "epochs": 30}
    else:
        flags |= {"models": "gcnii", "depths": 16, "partitions": PARTITIONS, "epochs": 2}
    found = _sweep(flags, work / "out")
    line = [sys.executable, "-m", f"benchmarks.large.{case}_peer", str(generated("products"))]
    output = subprocess.run(line, env=os.environ | TUNED, stdout=subprocess.PIPE, check=True).stdout
    return found | {"peer": json.loads(output)}


def _sweep(flags: dict[str, Any], out: Path) -> dict[str, Any]:
    found = command("depth_sweep", flags | {"num_seeds": 1, "workers": 1, "out": out})
    runs = pd.read_csv(out / "runs.csv", dtype={"depth": str}, index_col="depth")
    epochs = (runs["seconds"] / runs["epochs"]).to_dict()
    return found | {"epoch": epochs, "test_score": runs["test_score"].to_dict()}


def show(found: dict[str, Any]) -> None:
    rows = []
    for case, own in found.items():
        for depth, epoch in own["epoch"].items():
            if case == "layers":
                other = own["shallow"]["epoch"]["16"] / 16 * int(depth)
            else:
                other = own["peer"][depth]["epoch"]
            figures = own["seconds"], own["peak"], epoch, other, other / epoch
            rows.append([case, depth, *(f"{value:.2f}" for value in figures)])
    header = ["Case", "Depth", "Command, s", "Peak, GB", "Epoch, s", "The other's, s", "Ratio"]
    print_table("The other is the peer, or as many layers at depth 16's pace", header, rows)
