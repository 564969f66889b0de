"""Removes together what an explanation names, and as much again at random."""

import collections
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.predictor import fitted
from benchmarks.processes import print_table
from jgcn.prediction import causes, explaining
from jgcn.prediction.node_ids import node_ids

CASES = ("cora", "tolokers", "bitcoin")
_NODES, _REMOVED, _DRAWS = 25, 3, 3


def measure(case: str, data: Path, work: Path) -> dict[str, Any]:
    """The random ones are drawn among the node's candidates: of any kind, or of the named kinds."""
    predictor, dataset = fitted.load(case, data, work)
    applied = predictor.model.applied(predictor.training, dataset, True)
    rng, found = np.random.default_rng(0), collections.defaultdict[str, list[float]](list)
    for node in rng.choice(dataset.num_predicted, _NODES, replace=False).tolist():
        start = time.perf_counter()
        table = predictor.explain(dataset, node_ids(dataset)[node])
        found["seconds"].append(time.perf_counter() - start)
        output = predictor.training.class_names.index(str(table.attrs["class"]))
        every = causes.candidates(applied.data, applied.known, node)
        rows = table[table["effect"] > 0][:_REMOVED]
        named = [
            one
            for one in every
            if (one.name, one.kind) in zip(rows["name"], rows["kind"], strict=True)
        ]
        places = (rng.choice(len(every), len(named), replace=False) for _ in range(_DRAWS))
        removed = {"named": [named], "any kind": [[every[k] for k in own] for own in places]}
        removed["same kinds"] = [_like(named, every, rng) for _ in range(_DRAWS)]
        for name, draws in removed.items():
            values = np.array([explaining.value_without(applied, node, own) for own in draws])
            found[name].append(abs(table.attrs["probability"] - values[:, output]).mean())
        shared = [sum(id(one) in map(id, named) for one in own) for own in removed["same kinds"]]
        found["drawn again"].append(statistics.mean(shared) / max(len(named), 1))
    rounded = {name: np.round(values, 4).tolist() for name, values in found.items()}
    return rounded | {"nodes": dataset.graph.num_nodes, "members": len(predictor.model.members)}


def _like(named: list[Any], every: list[Any], rng: np.random.Generator) -> list[Any]:
    kinds = [one.kind for one in named]
    pools = {kind: [one for one in every if one.kind == kind] for kind in kinds}
    return [
        pool[k]
        for kind, pool in pools.items()
        for k in rng.choice(len(pool), kinds.count(kind), replace=False)
    ]


def show(found: dict[str, Any]) -> None:
    rows = []
    for case, own in found.items():
        names = "named", "any kind", "same kinds", "drawn again"
        figures = [100 * statistics.mean(own[name]) for name in names]
        figures += own["seconds"][0], statistics.median(own["seconds"][1:])
        rows.append([case, own["nodes"], own["members"], *(f"{value:.1f}" for value in figures)])
    header = ["Graph", "Nodes", "Members", "Named, points", "Any kind", "Same kinds"]
    print_table("Explanations", [*header, "Named among those, %", "First, s", "Later, s"], rows)
