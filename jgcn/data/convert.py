"""Makes a `Dataset` from objects in memory. Their libraries are never imported here.

Each function takes these options of `load_dataset`: `synthetic_features`, `symmetrize`,
`self_loops`, `normalization`, `scale_features`, `normalize_features`, `unlabelled_values`, `split`,
`split_seed`, `encoding`, `for_training`, `task`, `needs_features`, `keep_columns`, `keep_labels`
and `allow_unmatched`.
"""

import dataclasses
import numbers
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from jgcn.common.errors import InputError, check_choice
from jgcn.common.wording import listed
from jgcn.data import limits, split_columns
from jgcn.data.assemble import assemble
from jgcn.data.dataset import Dataset, Split
from jgcn.data.labels import as_text
from jgcn.data.options import Options
from jgcn.data.raw import RawData, splits_from_masks

_OPTIONS = (
    *("synthetic_features", "symmetrize", "self_loops", "normalization", "normalize_features"),
    *("scale_features", "unlabelled_values", "split", "split_seed", "encoding", "for_training"),
    *("task", "needs_features", "keep_columns", "keep_labels", "allow_unmatched"),
)


def from_arrays(
    senders: Any,
    receivers: Any,
    features: Any = None,
    labels: Any = None,
    *,
    weights: Any = None,
    splits: Sequence[Any] = (),
    node_ids: Any = None,
    num_nodes: int | None = None,
    name: str = "graph",
    **options: Any,
) -> Dataset:
    """Makes a data set from arrays.

    Args:
        senders: [edges] node indices.
        receivers: [edges] node indices.
        features: [nodes, features], dense or SciPy sparse.
        labels: [nodes] class indices (negative or NaN for none) or names (None or "" for none);
            or [nodes, tasks] of 0 and 1.
        weights: [edges].
        splits: a list of (train, valid, test), each given as node indices or as a mask.
        node_ids: [nodes], what predictions call the nodes.
        num_nodes: by default, the length of `features`, `labels` or `node_ids`.

    >>> data = from_arrays([0, 1, 2], [1, 2, 3], np.eye(6), ["a", "b"] * 3)
    >>> data.graph.num_nodes, data.class_names
    (6, ('a', 'b'))
    """
    raw = raw_of(name, senders, receivers, features, labels, weights, node_ids, num_nodes)
    raw.splits = [
        _split(raw, parts) for parts in ([splits] if isinstance(splits, Split) else splits)
    ]
    return assembled(raw, options)


def from_scipy(
    adjacency: Any, features: Any = None, labels: Any = None, **arguments: Any
) -> Dataset:
    """Makes a data set from `adjacency[sender, receiver]`, whose values are the edge weights.

    The other arguments are those of `from_arrays`.
    """
    entries = scipy.sparse.coo_array(adjacency)
    if entries.ndim != 2 or entries.shape[0] != entries.shape[1]:
        raise InputError(f"An adjacency matrix must be square, got shape {entries.shape}.")
    arguments.setdefault("weights", None if (entries.data == 1).all() else entries.data)
    arguments["num_nodes"] = entries.shape[0]
    return from_arrays(entries.row, entries.col, features, labels, **arguments)


def from_networkx(
    graph: Any,
    features: str | Sequence[str] = (),
    label: str | None = "label",
    *,
    weight: str | None = None,
    name: str = "graph",
    **options: Any,
) -> Dataset:
    """Makes a data set from a NetworkX graph. A split among its attributes is honoured.

    Args:
        features: the node attributes that hold numbers, or vectors of them.
        label: the node attribute that holds the class. Nodes without it are unlabelled.
        weight: the edge attribute that holds the weight. An edge without it weighs 1.
    """
    nodes: dict[Hashable, Mapping[str, Any]] = dict(graph.nodes(data=True))
    indices = {node: index for index, node in enumerate(nodes)}
    edges = list(graph.edges(data=True))
    names = [features] if isinstance(features, str) else list(features)
    if label in names:
        raise InputError(f"{label!r} is the label, so it cannot be a feature. Leave it out.")
    raw = raw_of(
        name,
        [indices[sender] for sender, _, _ in edges],
        [indices[receiver] for _, receiver, _ in edges],
        np.hstack([_attribute(nodes, each) for each in names]) if names and nodes else None,
        weights=None if weight is None else [facts.get(weight, 1) for _, _, facts in edges],
        num_nodes=len(nodes),
    )
    if weight is not None and edges and not any(weight in facts for _, _, facts in edges):
        raise InputError(f"No edge has the attribute {weight!r}. Name another as `weight`.")
    raw.node_ids = np.fromiter(nodes, object, len(nodes))
    raw.undirected = not graph.is_directed()
    raw.listed = np.array([bool(facts) for facts in nodes.values()], bool)
    if weight is None:
        given = (facts.get("weight") for _, _, facts in edges)
        raw.unused_weights = np.array(
            [w if isinstance(w, numbers.Real) else 1 for w in given], float
        )
    attributes = dict.fromkeys(each for _, _, facts in edges for each in facts)
    if attributes:
        _add_columns(raw, {str(a): _column([f.get(a) for _, _, f in edges]) for a in attributes})
    others = {each for facts in nodes.values() for each in facts} - {*names, label}
    if unread := _read_split(raw, nodes, sorted(others, key=str)):
        raw.notes.append(f"Attributes that are not in `features`: {listed(unread)}.")
    needs_labels = options.get("for_training", True) and options.get("task") != "link"
    if label is not None and any(label in facts for facts in nodes.values()):
        raw.labels = np.array([as_text(facts.get(label)) for facts in nodes.values()], object)
    elif needs_labels and not options.get("encoding"):
        raise InputError(f"No node has the attribute {label!r}. Name another as `label`.")
    return assembled(raw, options)


def as_array(value: Any) -> np.ndarray:
    if hasattr(value, "detach"):  # A PyTorch tensor, on any device and in any layout.
        value = value.detach().cpu().to_dense().numpy()
    try:
        return np.asarray(value)
    except ValueError as error:
        raise InputError(f"Expected an array with rows of equal length ({error}).") from None


def raw_of(
    name: str,
    senders: Any,
    receivers: Any,
    features: Any = None,
    labels: Any = None,
    weights: Any = None,
    node_ids: Any = None,
    num_nodes: int | None = None,
) -> RawData:
    raw = RawData(name, 0, as_array(senders), as_array(receivers))
    if hasattr(features, "detach") and "sparse" in str(getattr(features, "layout", "")):
        entries = features.detach().cpu().to_sparse_coo().coalesce()
        features = scipy.sparse.csr_array(
            (entries.values().numpy(), tuple(entries.indices().numpy())), tuple(entries.shape)
        )
    if features is not None:
        raw.features = features if scipy.sparse.issparse(features) else as_array(features)
    if isinstance(labels, list | tuple) and any(isinstance(label, str) for label in labels):
        labels = np.array(labels, object)  # NumPy would turn a NaN among text into "nan".
    raw.labels, raw.weights, raw.node_ids = (
        None if value is None else as_array(value) for value in (labels, weights, node_ids)
    )
    if num_nodes is None:
        per_node = [v for v in (raw.features, raw.labels, raw.node_ids) if v is not None and v.ndim]
        if not per_node:
            raise InputError("The number of nodes is unknown. Give features, labels or num_nodes.")
        num_nodes = per_node[0].shape[0]
    raw.num_nodes = int(num_nodes)
    limits.check_graph(name, raw.num_nodes, raw.senders.size)
    if raw.senders.shape != raw.receivers.shape:
        raise InputError(
            f"senders has shape {raw.senders.shape} and receivers {raw.receivers.shape}. Give both "
            "ends of every edge."
        )
    return raw


def _add_columns(raw: RawData, columns: dict[str, np.ndarray]) -> None:
    """As those of an edge list, which may hold types and times."""
    import pandas as pd

    from jgcn.data.tables import edge_facts
    from jgcn.data.tables.base import Table

    table = Table(Path(raw.source), pd.DataFrame(columns))
    facts = edge_facts.read(table, dict(enumerate(columns.values())), Options(), raw.notes)
    raw.edge_columns, raw.edge_types, raw.edge_times = facts.columns, facts.types, facts.times
    raw.spent_columns = [table.names[k] for k in facts.roles]


def _column(cells: list[Any]) -> np.ndarray:
    if all(isinstance(cell, numbers.Real) for cell in cells):
        return np.array(cells)
    return np.fromiter(cells, object, len(cells))


def _read_split(
    raw: RawData, nodes: Mapping[Hashable, Mapping[str, Any]], names: list[Any]
) -> list[Any]:
    """Returns the attributes that are no part of it."""

    def cells(k: int) -> np.ndarray:
        return np.array([as_text(facts.get(names[k])) for facts in nodes.values()], object)

    found = split_columns.find(
        list(map(str, names)),
        cells,
        lambda k: all(isinstance(facts.get(names[k]), str | None) for facts in nodes.values()),
        lambda row, k: f"{raw.source}, {raw.node(row)}, attribute {names[k]!r}",
    )
    if found is None:
        return names
    raw.splits = [found.read()]
    return [name for k, name in enumerate(names) if k not in found.columns]


def _attribute(nodes: Mapping[Hashable, Mapping[str, Any]], name: str) -> np.ndarray:
    rows: list[np.ndarray] = []
    for node, facts in nodes.items():
        row = as_array(facts.get(name)).ravel()
        if row.dtype.kind not in "biuf" or (rows and row.shape != rows[0].shape):
            raise InputError(
                f"Node {node!r} has {facts.get(name)!r} as {name!r}. Give every node a number "
                "there, or a vector of one length."
            )
        rows.append(row)
    return np.stack(rows)


def _split(raw: RawData, parts: Any) -> Split:
    arrays = [as_array(part) for part in parts]
    if len(arrays) != 3 or any(part.ndim != 1 for part in arrays):
        raise InputError("`splits` must be a list of (train, valid, test), each of three vectors.")
    # As indices, a vector this long of only 0 and 1 would repeat nodes.
    if all(part.dtype == bool or (len(part) == raw.num_nodes > 2) for part in arrays):
        return splits_from_masks(raw.source, arrays, raw.num_nodes)[0]
    return Split(*arrays)


def assembled(raw: RawData, options: dict[str, Any], predicts: str = "node") -> Dataset:
    for option in options:
        check_choice("option", option, _OPTIONS)
    if encoding := options.get("encoding"):
        each = [encoding, *(own for _, own in encoding.get("node_types", ()))]
        if any(plan for own in each for plan in own.get("columns", {}).values()):
            raise InputError("This encoding is of a node table's columns. Pass it to load_dataset.")
        options = {**options, "encoding": {**encoding, "weight_column": None}}
    return assemble(lambda _: _fresh(raw), Options(**options, predicts=predicts), raw.source)


def _fresh(raw: RawData) -> RawData:
    """A copy for `assemble` to change."""
    parts = {name: _fresh(part) for name, part in raw.parts.items()}
    return dataclasses.replace(raw, notes=[*raw.notes], encoding={**raw.encoding}, parts=parts)
