"""An epoch of GCN, with its evaluation, beside PyG's."""

import time
from pathlib import Path
from typing import Any

from benchmarks.processes import CORES, print_epochs_beside_pyg
from benchmarks.tasks import recipes
from jgcn.sweep.grid import Grid
from jgcn.sweep.runner import Runner

CASES = recipes.CASES
_ROUNDS, _OUR_EPOCHS, _THEIR_EPOCHS = 3, 150, 12


def measure(case: str, data: Path, work: Path) -> dict[str, Any]:
    """jgcn has a run on each core, and PyG one on all."""
    dataset, settings = recipes.load(case, data), recipes.SETTINGS | {"epochs": _OUR_EPOCHS}
    runs = Grid("gcn", [recipes.DEPTHS[case]], settings, range(len(CORES))).runs()
    runner, seconds = Runner(dataset), dict[str, list[float]](jgcn=[], pyg=[])
    runner.run(runs)  # Compiles.
    for _ in range(_ROUNDS):
        start = time.perf_counter()
        runner.run(runs)
        seconds["jgcn"].append((time.perf_counter() - start) / (len(runs) * _OUR_EPOCHS))
        seconds["pyg"] += recipes.in_pyg(case, dataset, work, 1, _THEIR_EPOCHS)["epoch"]
    return dict(seconds)


def show(found: dict[str, Any]) -> None:
    print_epochs_beside_pyg(found)
