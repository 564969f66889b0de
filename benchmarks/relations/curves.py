"""The directed or relational GCN and DGCN from depth 2 to 32, beside those on the merged P."""

from pathlib import Path
from typing import Any

import jgcn
from benchmarks.processes import print_table
from benchmarks.relations import graphs

CASES = ("chameleon", "bitcoin", "dblp")
_DEPTHS, _SEEDS = (2, 4, 8, 16, 32), 3
_SCORES = ("train_score", "valid_score", "test_score")


def measure(case: str, data: Path, work: Path) -> dict[str, Any]:
    """Both models are in the family `ogb`, as in the paper's Table 3, and nothing is tuned."""
    flags, settings, apart = graphs.chameleon(data), dict[str, Any](), "relations=direction"
    if case == "bitcoin":
        flags = graphs.bitcoin(data, work)[0] | {"synthetic_features": "degree"}
        apart += ":edge_input=columns"
    elif case == "dblp":
        flags, settings, apart = (
            graphs.hgb(case, data),
            {"width": 32, "epochs": 100},
            "relations=types",
        )
    dataset = jgcn.load_dataset(flags.pop("dataset", "csbm"), **flags)
    models = [name + option for name in ("gcn", "dgcn") for option in ("", f":{apart}")]
    runs = jgcn.run_sweep(dataset, models, _DEPTHS, num_seeds=_SEEDS, family="ogb", **settings)
    groups = runs.groupby(["variant", "depth"], sort=False)
    rows = [[*key, *(own[name].round(4).tolist() for name in _SCORES)] for key, own in groups]
    return {"metric": runs["metric"][0], "runs": [[row[0], int(row[1]), *row[2:]] for row in rows]}


def show(found: dict[str, Any]) -> None:
    def cell(train: list[float], _: list[float], test: list[float]) -> str:
        return f"{100 * sum(test) / len(test):.1f} ({100 * sum(train) / len(train):.0f})"

    rows: dict[tuple[str, str], list[str]] = {}
    for case, own in found.items():
        for variant, _, *scores in sorted(own["runs"]):
            rows.setdefault((f"{case}, {own['metric']}", variant), []).append(cell(*scores))
    title = f"Test score by depth, % (training score), over {_SEEDS} seeds"
    print_table(title, ["Graph", "Model", *map(str, _DEPTHS)], [[*k, *v] for k, v in rows.items()])
