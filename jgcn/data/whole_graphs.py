"""Data whose labels belong to whole graphs."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jgcn.common.errors import InputError
from jgcn.data.dataset import Dataset, Split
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


def from_jraph(
    graphs: Sequence[Any], labels: Any = None, *, name: str = "graphs", **options: Any
) -> Dataset:
    """Makes a data set of whole graphs from a list of `GraphsTuple`s, or from one that is a batch.

    Args:
        graphs: whose `nodes` are the features, or None. They must have no padding.
        labels: a class, a value or a row of 0 and 1 for each graph. By default the `globals`.
        **options: those of `from_arrays`' module.
    """
    import jraph

    from jgcn.data.convert import as_array, assembled, raw_of

    listed = [graphs] if isinstance(graphs, jraph.GraphsTuple) else list(graphs)
    if not listed or not all(isinstance(own, jraph.GraphsTuple) for own in listed):
        raise InputError(
            "from_jraph takes a list of GraphsTuples. Give at least one, and no other."
        )
    try:
        whole = jraph.batch_np([own._replace(edges=None) for own in listed])
    except (ValueError, TypeError) as error:
        raise InputError(
            f"The graphs do not fit together ({error}). Give all the same arrays."
        ) from None
    sizes, given = as_array(whole.n_node), whole.globals if labels is None else labels
    if isinstance(whole.nodes, dict) or isinstance(given, dict) or not sizes.all():
        raise InputError("Give each graph some nodes, and one array as its nodes and its globals.")
    if given is not None and len(given := as_array(given)) != len(sizes):
        raise InputError(
            f"There are {len(sizes):,} graphs and {len(given):,} labels. Give each one."
        )
    members = np.repeat(np.arange(len(sizes)), sizes)
    ends = whole.senders, whole.receivers
    raw = raw_of(name, *ends, whole.nodes, num_nodes=len(members))
    raw.graph_ids, raw.labels = members, None if given is None else given[members]
    return assembled(raw, options, predicts="graph")
