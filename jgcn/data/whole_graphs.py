"""Data whose labels belong to whole graphs."""

import dataclasses
from typing import Any

import numpy as np

from jgcn.common.errors import InputError
from jgcn.data.dataset import Split
from jgcn.data.examples import Graphs
from jgcn.data.raw import RawData


def graphs_of(raw: RawData) -> tuple[Graphs, RawData]:
    """Also returns data that has a row for each graph, and shares the notes and the encoding."""
    if raw.graph_ids is None or raw.parts:
        raise InputError(
            f"{raw.source} does not say which graph each node is in. For --task=graph give a TU "
            "folder, or one node table with --graph_column."
        )
    ids, firsts, members = np.unique(raw.graph_ids, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    graphs = Graphs(np.argsort(order)[members].astype(np.int32), ids[order])
    members, firsts, none = graphs.members, firsts[order], np.zeros(0, np.int32)
    if (crossing := members[raw.senders] != members[raw.receivers]).any():
        ends = (raw.node(own[crossing.argmax()]) for own in (raw.senders, raw.receivers))
        raise InputError(
            f"{raw.source}: an edge joins {' and '.join(ends)}, which are in different graphs. "
            "Give each node an id that no other graph has."
        )
    own = RawData(raw.source, len(ids), none, none, node_ids=graphs.ids, noun="graph")
    if (labels := raw.labels) is not None:
        own.labels, wanted = labels[firsts], labels[firsts][members]
        differs = ((labels != wanted) & ((labels == labels) | (wanted == wanted))).T
        if (differs := np.atleast_2d(differs).any(axis=0)).any():
            raise InputError(
                f"{raw.source}: the nodes of {own.node(members[differs.argmax()])} differ in their "
                "labels. Give each its graph's, or give --labels a table with a row per graph."
            )
    splits = [Split(*(np.unique(members[part]) for part in split)) for split in raw.splits]
    shared: Any = {name: getattr(raw, name) for name in ("notes", "encoding", "class_names")}
    times = {name: values[firsts] for name, values in raw.times.items()}
    return graphs, dataclasses.replace(own, splits=splits, times=times, **shared)
