"""An epoch of the directed and of the relational GCN, beside PyG's."""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import jgcn
from benchmarks.processes import CORES, print_epochs_beside_pyg
from benchmarks.relations import graphs
from jgcn.data import matrices
from jgcn.sweep.grid import Grid
from jgcn.sweep.runner import Runner

CASES = ("chameleon", "ogbn-arxiv", "dblp")
_DEPTH, _WIDTH, _DROPOUT, _ROUNDS = 4, 64, 0.5, 3
_EPOCHS = {"chameleon": (300, 15), "ogbn-arxiv": (8, 1), "dblp": (20, 3)}  # Ours, and PyG's.


def measure(case: str, data: Path, work: Path) -> dict[str, Any]:
    """Each type's features first pass a linear map, as they must in PyG."""
    flags: graphs.Flags = {"dataset": case, "data_dir": data, "synthetic_features": "random:128"}
    if case != "ogbn-arxiv":
        flags = graphs.hgb(case, data) if case == "dblp" else graphs.chameleon(data)
    dataset = jgcn.load_dataset(flags.pop("dataset", "csbm"), **flags)
    _export(dataset, work / "graph.npz")
    model = "gcn:relations=types:stem=true" if dataset.node_types else "gcn:relations=direction"
    settings = {"width": _WIDTH, "dropout": _DROPOUT, "epochs": _EPOCHS[case][0]}
    runs = Grid([f"{model}:bias=true"], [_DEPTH], settings, range(len(CORES))).runs()
    runner, seconds = Runner(dataset), dict[str, list[float]](jgcn=[], pyg=[])
    for _ in range(_ROUNDS):
        marks: list[tuple[float, float]] = []
        runner.run(runs, lambda share, *_, marks=marks: marks.append((time.perf_counter(), share)))
        (start, before), (end, _) = marks[0], marks[-1]
        seconds["jgcn"].append((end - start) / ((1 - before) * len(runs) * _EPOCHS[case][0]))
        options = map(str, (work / "graph.npz", _DEPTH, _WIDTH, _DROPOUT, _EPOCHS[case][1]))
        line = [sys.executable, "-m", "benchmarks.sides.pyg_relational", *options]
        seconds["pyg"].append(
            float(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout)
        )
    return dict(seconds)


def _export(dataset: jgcn.Dataset, path: Path) -> None:
    edges, features = dataset.edges, scipy.sparse.csr_array(dataset.features)
    arrays: dict[str, Any] = (
        {"x0": dataset.dense_features()} if not dataset.node_types else {"types": edges.types}
    )
    for k, (_, nodes, own) in enumerate(dataset.node_types):
        part = features[nodes.start : nodes.stop, own.start : own.stop]
        arrays[f"x{k}"] = matrices.dense("x", part, "") if own else np.ones((len(nodes), 1), "f")
    ends = np.stack([edges.senders, edges.receivers])
    np.savez(path, **arrays, edges=ends, labels=dataset.labels, **dataset.splits[0]._asdict())


def show(found: dict[str, Any]) -> None:
    print_epochs_beside_pyg(found)
