"""Scores against depth."""

from pathlib import Path
from statistics import mean
from typing import Any

import jgcn
from benchmarks.processes import print_table
from benchmarks.tasks import recipes

CASES = tuple(f"{case} {model}" for case in recipes.CASES for model in ("gcn", "resgcn", "dgcn"))
_DEPTHS = (2, 4, 8, 16, 32)


def measure(case: str, data: Path, _work: Path) -> dict[str, Any]:
    name, model = case.split()
    how: dict[str, Any] = recipes.SETTINGS | {"num_seeds": recipes.SEEDS}
    runs = jgcn.run_sweep(recipes.load(name, data), model, _DEPTHS, **how)
    done, kept = runs[runs["status"] == "done"], ["train_score", "valid_score", "test_score"]
    return {str(depth): own[kept].round(4).to_dict("list") for depth, own in done.groupby("depth")}


def show(found: dict[str, Any]) -> None:
    def cell(runs: Any) -> str:
        if not runs or (count := len(runs["test_score"])) < 2:
            return "diverged"
        lost = f", {count} seeds" * (count < recipes.SEEDS)
        return f"{recipes.cell(runs['test_score'])} ({100 * mean(runs['train_score']):.0f}{lost})"

    rows = [[case, *(cell(own.get(str(d))) for d in _DEPTHS)] for case, own in found.items()]
    print_table("Test score (and training's), %", ["Case", *map(str, _DEPTHS)], rows)
