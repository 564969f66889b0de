"""What training in partitions costs a deep model, against full batches with the same settings."""

import statistics
from pathlib import Path
from typing import Any

import jgcn
from benchmarks.fit import graphs
from benchmarks.processes import print_table

CASES = ("coauthor-cs", "arxiv-tape")
_DEPTH, _SEEDS = 8, 3
# A full batch takes one step an epoch, and so gets more epochs.
_WAYS = ("partitions=1:epochs=300", "partitions=8:epochs=60")


def measure(case: str, data: Path, work: Path) -> dict[str, Any]:
    """Both models are in the family `ogb`, and nothing is tuned."""
    models = [f"{name}:{way}" for name in ("gcnii", "resgcn") for way in _WAYS]
    dataset = graphs.load(case, data, work)
    runs = jgcn.run_sweep(dataset, models, [_DEPTH], num_seeds=_SEEDS, family="ogb")
    kept = ["valid_score", "test_score", "best_epoch"]
    return {
        "runs": {name: own[kept].round(4).to_dict("list") for name, own in runs.groupby("variant")}
    }


def show(found: dict[str, Any]) -> None:
    def cell(scores: list[float]) -> str:
        return f"{100 * statistics.mean(scores):.2f} ± {100 * statistics.stdev(scores):.2f}"

    rows = [
        [case, variant, cell(runs["valid_score"]), cell(runs["test_score"])]
        for case, own in found.items()
        for variant, runs in own["runs"].items()
    ]
    title = f"Accuracy at depth {_DEPTH}, %, over {_SEEDS} seeds"
    print_table(title, ["Graph", "Model", "Validation", "Test"], rows)
