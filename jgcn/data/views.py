"""The graph as it stood at the end of each part of a split by time."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np

from jgcn.data import node_types
from jgcn.data.dataset import Dataset, Split, graph_of


class View(NamedTuple):
    """A graph of its own, and where its `nodes` are in the whole, in ascending order."""

    data: Dataset
    nodes: np.ndarray

    def places(self, nodes: np.ndarray) -> np.ndarray:
        """Of these nodes of the whole, which it must have."""
        return np.searchsorted(self.nodes, nodes).astype(np.int32)


def view(dataset: Dataset, part: int) -> View:
    """What the training (0), validation (1) or test nodes (2) see, with the parts up to theirs.

    Unless the split is by time, that is everything.
    """
    if not dataset.is_split_by_time:
        return View(dataset, np.arange(dataset.graph.num_nodes))
    splits = [
        Split(*(own if k <= part else own[:0] for k, own in enumerate(split)))
        for split in dataset.splits
    ]
    parts = np.concatenate([own for split in splits for own in split]).astype(int)
    found = until(dataset, parts)
    own_splits = tuple(Split(*map(found.places, split)) for split in splits)
    return found._replace(data=dataclasses.replace(found.data, splits=own_splits))


def until(dataset: Dataset, nodes: np.ndarray) -> View:
    """The graph at the time of the last of these nodes. It has no splits."""
    assert dataset.times is not None
    base, derive = dataset._derivation or (dataset, None)
    found = _as_of(base, np.nanmax(dataset.times[nodes]), nodes)
    features = derive(found.data) if derive else found.data.features
    return found._replace(data=dataclasses.replace(found.data, features=features))


def are_comparable(times: np.ndarray | None, others: np.ndarray | None) -> bool:
    """Whether two columns' times overlap, as those in one unit do."""
    spans = [own[~np.isnan(own)] for own in (times, others) if own is not None]
    if len(spans) < 2 or not all(map(len, spans)):
        return True
    return bool(max(map(np.min, spans)) <= min(map(np.max, spans)))


def _as_of(dataset: Dataset, time: float, needed: np.ndarray) -> View:
    """Edges without a time have always been there. A node without one comes with its first edge."""
    edges, times = dataset.edges, dataset.times
    assert times is not None
    may_be_there = ~(times > time)
    is_kept = may_be_there[edges.senders] & may_be_there[edges.receivers]
    edges = edges.take(is_kept if edges.times is None else is_kept & ~(edges.times > time))
    is_there = times <= time
    is_there[edges.senders] = is_there[edges.receivers] = is_there[needed] = True
    nodes, places = np.flatnonzero(is_there), (np.cumsum(is_there) - 1).astype(np.int32)
    edges = dataclasses.replace(
        edges, senders=places[edges.senders], receivers=places[edges.receivers]
    )
    fields = {field.name: getattr(dataset, field.name) for field in dataclasses.fields(Dataset)}
    by_node = ("features", "labels", "node_ids", "groups", "times")
    fields |= {name: fields[name][nodes] for name in by_node if fields[name] is not None}
    fields |= {"edges": edges, "graph": graph_of(dataset, edges, len(nodes)), "_agreed": None}
    fields |= {"splits": (), "default_splits": (), "is_split_by_time": False, "typed_ids": None}
    fields["node_types"] = node_types.among(dataset.node_types, nodes)
    return View(Dataset(**fields), nodes)
