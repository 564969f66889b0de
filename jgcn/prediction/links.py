"""The probabilities of links, on the graph with all of its edges."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.special

from jgcn.common.errors import InputError
from jgcn.data import Dataset
from jgcn.data.examples import Pairs
from jgcn.data.structure import adjacency_of_rows
from jgcn.prediction.node_ids import node_ids, positions
from jgcn.training import trained
from jgcn.training.inference import Programs
from jgcn.training.trained import TrainedRun

_NEW_LINKS, _CELLS_AT_ONCE = 10, 2**22


def table(
    runs: Sequence[TrainedRun], programs: Programs, data: Dataset, pairs: Any, nodes: Any
) -> pd.DataFrame:
    """Of these pairs of ids. Or else the likeliest new links of these nodes, or of all."""
    assert isinstance(data.examples, Pairs)
    whole, ids = dataclasses.replace(data, edges=data.examples.edges), node_ids(data)
    if pairs is not None and nodes is not None:
        raise InputError("pairs and nodes both say what to predict. Give one of them.")
    ends = None if pairs is None else np.stack([positions(ids, own) for own in _columns(pairs)])
    outputs = trained.outputs(runs, whole, None, programs).astype(np.float64)
    if ends is None:
        ends = _likeliest(
            whole, outputs, np.arange(len(ids)) if nodes is None else positions(ids, nodes)
        )
    odds = np.stack([np.sum(own[ends[0]] * own[ends[1]], axis=1) for own in outputs])
    found = {"probability": scipy.special.expit(odds).mean(axis=0), "score": odds.mean(axis=0)}
    return pd.DataFrame({"source": ids[ends[0]], "target": ids[ends[1]], **found})


def _columns(pairs: Any) -> list[pd.Series]:
    frame = pd.DataFrame(pairs if pd.api.types.is_list_like(pairs) else [])
    if {"source", "target"} <= set(frame):
        return [frame["source"], frame["target"]]
    if frame.shape[1] != 2:
        raise InputError("pairs needs two columns of ids, or the columns source and target.")
    return [frame.iloc[:, 0], frame.iloc[:, 1]]


def _likeliest(data: Dataset, outputs: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """[2, links], each node's by falling score."""
    joined, size = np.hstack(list(outputs)), data.graph.num_nodes
    links, count = adjacency_of_rows(data), min(_NEW_LINKS, size)
    found, step = [np.zeros((2, 0), int)], max(_CELLS_AT_ONCE // size, 1)
    for own in (nodes[start : start + step] for start in range(0, len(nodes), step)):
        costs = -joined[own] @ joined.T
        costs[links[own].nonzero()] = costs[np.arange(len(own)), own] = np.inf
        best = np.argpartition(costs, count - 1, axis=1)[:, :count]
        best = np.take_along_axis(best, np.take_along_axis(costs, best, 1).argsort(axis=1), 1)
        is_new = np.take_along_axis(costs, best, 1) < np.inf
        found.append(np.stack([np.repeat(own, is_new.sum(axis=1)), best[is_new]]))
    return np.hstack(found)
