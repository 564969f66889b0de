"""How often a failing verdict's first remedy works, and how often a poor cell is passed.

It resumes graph by graph, and within a graph from --keep.
"""

import argparse
import json
import shlex
import statistics
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

# The rules and the remedies were tuned on the first group, by validation scores.
GROUPS = {
    "tuned on": ("cora", "citeseer", "chameleon-filtered", "minesweeper", "texas"),
    "held out": ("amazon-photo", "pubmed", "usa-airports"),
}
_LOADING: dict[str, dict[str, Any]] = {
    "usa-airports": {"synthetic_features": "degree", "split": "random:0.6/0.2/0.2"}
}
MODELS, DEPTHS, SEEDS = "gcn,resgcn,sage,dgcn", (2, 8, 24), range(3)
_PASSED = "fits and generalises"
Cell = dict[str, Any]


def main(argv: Sequence[str]) -> int:
    graphs = [graph for group in GROUPS.values() for graph in group]
    parser = argparse.ArgumentParser("python -m benchmarks diagnosis", description=__doc__)
    parser.add_argument("graphs", nargs="*", help=f"of {', '.join(graphs)}; by default all")
    parser.add_argument("--data_dir", help="where the data sets are, or are downloaded to")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("scores.json"))
    parser.add_argument("--keep", type=Path, help="a folder for the result folders")
    parser.add_argument(
        "--nodes", choices=("test", "valid"), default="test", help="tune rules by valid alone"
    )
    arguments = parser.parse_args(argv)
    if set(arguments.graphs) - set(graphs):
        parser.error(f"give graphs out of: {', '.join(graphs)}")
    out, nodes = arguments.out, arguments.nodes
    stored = json.loads(out.read_text()) if out.exists() else {"nodes": nodes, "graphs": {}}
    if stored["nodes"] != nodes:
        parser.error(f"{out} holds scores on the {stored['nodes']} nodes: give another --out")
    with tempfile.TemporaryDirectory() as scratch:
        for graph in arguments.graphs or graphs:
            if graph not in stored["graphs"]:
                folder = (arguments.keep or Path(scratch)) / graph
                stored["graphs"][graph] = measure(graph, arguments.data_dir, folder, nodes)
                out.write_text(json.dumps(stored, indent=1) + "\n")
    print(table(stored["graphs"]))
    return 0


def measure(graph: str, data_dir: str | None, folder: Path, nodes: str) -> list[Cell]:
    """For each cell: its verdict, and by seed its scores and those of its first remedy."""
    import jgcn
    from experiments import runtime

    with runtime.configured_jax():
        data = jgcn.load_dataset(graph, data_dir, **_LOADING.get(graph, {}))
        runs = jgcn.run_sweep(data, MODELS, DEPTHS, num_seeds=len(SEEDS), out=folder)
        findings = jgcn.diagnosis.diagnose(data, folder)["findings"]
        flags = [one["remedies"][0]["flags"] if one["remedies"] else None for one in findings]

        def train(*pasted: str) -> Any:
            given = [[flag.partition("=")[2] for flag in shlex.split(one)] for one in pasted]
            models = [f"{model}:depth={depth}" for model, depth in given]
            return jgcn.run_sweep(data, models, [1], num_seeds=len(SEEDS), out=folder / "remedies")

        if any(flags):
            train(*filter(None, flags))  # All at once, which keeps every core busy.
        runs, score = runs.set_index("run_id"), f"{nodes}_score"
        return [
            {name: finding[name] for name in ("model", "depth", "verdict", "cause")}
            | {"nodes": len(getattr(data.splits[0], nodes)), "remedy": own}
            | {"before": _scores(runs.loc[finding["run_ids"], score])}
            | {"after": own and _scores(train(own)[score])}
            for finding, own in zip(findings, flags, strict=True)
        ]


def counts(cells: Sequence[Cell]) -> tuple[int, ...]:
    """The failing verdicts, those that were mended, the cells clearly below the best, and those
    of them that were passed."""
    best = max((cell["before"] for cell in cells), key=statistics.fmean)
    failing = [cell for cell in cells if cell["verdict"] != _PASSED]
    mended = sum(_gains(cell, cell["after"]) for cell in failing if cell["after"])
    below = [cell for cell in cells if _gains(cell, best)]
    return len(failing), mended, len(below), sum(cell["verdict"] == _PASSED for cell in below)


def table(graphs: Mapping[str, Sequence[Cell]]) -> str:
    lines = [
        "| Graph | Failing | First remedy works | Clearly below the best | Of those, passed |",
        "|---|--:|--:|--:|--:|",
    ]
    for group, names in GROUPS.items():
        rows = {name: counts(graphs[name]) for name in names if name in graphs}
        if rows:
            rows[f"**{group}**"] = tuple(map(sum, zip(*rows.values(), strict=True)))
        for name, (failing, mended, below, passed) in rows.items():
            share = f" ({mended / failing:.0%})" if failing and name not in names else ""
            lines.append(f"| {name} | {failing} | {mended}{share} | {below} | {passed} |")
    return "\n".join(lines)


def _gains(cell: Cell, after: Sequence[float]) -> bool:
    """By a yardstick of its own, so that a change to the diagnosis cannot move the mark."""
    gains = [new - old for old, new in zip(cell["before"], after, strict=True)]
    share = statistics.fmean([*cell["before"], *after])
    errors = share * (1 - share) / cell["nodes"], statistics.variance(gains) / len(gains)
    return statistics.fmean(gains) > 2 * max(errors) ** 0.5


def _scores(column: Any) -> list[float]:
    """A run that diverged scores 0."""
    return column.fillna(0).round(5).tolist()
