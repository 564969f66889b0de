"""The seconds that a loaded predictor takes, once it has answered for a graph of that size."""

import dataclasses
import functools
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import jgcn
from benchmarks.fit import graphs
from benchmarks.predictor import fitted
from benchmarks.processes import print_table
from jgcn.prediction.ensemble import WITH_LABELS
from jgcn.prediction.node_ids import node_ids

CASES = ("bitcoin", "arxiv-tape", "arxiv-tape gcn")
_ROUNDS, _NEW_NODES, _RATINGS_EACH, _ASKED = 7, 5, 3, 100


def measure(case: str, data: Path, work: Path) -> dict[str, Any]:
    if case.endswith(" gcn"):
        dataset = graphs.load(case.removesuffix(" gcn"), data, work)
        jgcn.run_sweep(dataset, "gcn", [2], num_seeds=1, width=256, epochs=3, out=work / "sweep")
        found = _some_nodes(jgcn.load_predictor(work / "sweep"), dataset)
        return {"seconds": found, "members": ["gcn"], "is_smoothed": False}
    predictor, dataset = fitted.load(case, data, work)
    blend = predictor.model.blends[WITH_LABELS]
    found = _new_nodes(predictor, data) if case == "bitcoin" else _some_nodes(predictor, dataset)
    members = [predictor.model.members[part.source].record["model"] for part in blend.parts]
    return {"seconds": found, "members": members, "is_smoothed": blend.is_smoothed}


def _new_nodes(predictor: Any, data: Path) -> dict[str, float]:
    """Each round adds further users to the whole graph, and goes from DataFrames to their rows."""
    (ratings, labels), rng, seconds = fitted.bitcoin_tables(data), np.random.default_rng(0), []
    for _ in range(1 + _ROUNDS):
        users = ratings[["source", "target"]].max(axis=None) + 1 + np.arange(_NEW_NODES)
        new = ratings.sample(_NEW_NODES * _RATINGS_EACH, random_state=rng)
        new = new.assign(target=np.repeat(users, _RATINGS_EACH), time=ratings["time"].max())
        ratings, start = pd.concat([ratings, new], ignore_index=True), time.perf_counter()
        predictor.predict(predictor.load_data(ratings, labels=labels), nodes=users)
        seconds.append(time.perf_counter() - start)
    return {"the first call": seconds[0], "five new nodes": statistics.median(seconds[1:])}


def _some_nodes(predictor: Any, dataset: Any) -> dict[str, float]:
    rng = np.random.default_rng(0)

    def timed(graph: Callable[[], Any], count: int | None, rounds: int = 3) -> float:
        seconds = []
        for _ in range(1 + rounds):
            own, nodes = graph(), count and rng.choice(node_ids(dataset), count, replace=False)
            start = time.perf_counter()
            predictor.predict(own, nodes=nodes)
            seconds.append(time.perf_counter() - start)
        return statistics.median(seconds[1:])

    def unseen() -> Any:
        return dataclasses.replace(dataset, edges=dataclasses.replace(dataset.edges))

    return {
        "all nodes, of an unseen graph": timed(unseen, None),
        "100 nodes, of an unseen graph": timed(unseen, _ASKED),
        "100 other nodes, of the same graph": timed(functools.cache(unseen), _ASKED, _ROUNDS),
    }


def show(found: dict[str, Any]) -> None:
    rows = [
        [case, len(own["members"]), "yes" if own["is_smoothed"] else "no", name, f"{seconds:.3f}"]
        for case, own in found.items()
        for name, seconds in own["seconds"].items()
    ]
    print_table("Latency", ["Graph", "Members", "Smoothed", "Asked for", "Seconds"], rows)
