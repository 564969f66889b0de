"""The test scores of one recipe in jgcn and in PyG."""

from pathlib import Path
from typing import Any

import jgcn
from benchmarks.processes import print_table
from benchmarks.tasks import recipes

CASES = recipes.CASES


def measure(case: str, data: Path, work: Path) -> dict[str, Any]:
    dataset, seeds, settings = recipes.load(case, data), recipes.SEEDS, recipes.SETTINGS
    runs = jgcn.run_sweep(dataset, "gcn", [recipes.DEPTHS[case]], num_seeds=seeds, **settings)
    theirs = recipes.in_pyg(case, dataset, work, seeds, settings["epochs"])["test_score"]
    return {"jgcn": runs["test_score"].round(4).tolist(), "pyg": [round(own, 4) for own in theirs]}


def show(found: dict[str, Any]) -> None:
    rows = [[case, *map(recipes.cell, (own["jgcn"], own["pyg"]))] for case, own in found.items()]
    print_table("Test score, %", ["Data", "jgcn", "PyG"], rows)
