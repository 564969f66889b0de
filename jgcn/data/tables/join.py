"""Joins a graph with its node table, label file and feature file, by node id."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from jgcn.data import limits, recipes
from jgcn.data.dataset import Split
from jgcn.data.labels import natural_order
from jgcn.data.options import Options, PathLike
from jgcn.data.raw import RawData, count, listed
from jgcn.data.readers.graphs import open_graph
from jgcn.data.readers.lines import note_dangling
from jgcn.data.tables import columns, encoders, feature_files, targets
from jgcn.data.tables.edges import EdgeList, read_edges
from jgcn.data.tables.ids import span
from jgcn.data.tables.nodes import NodeTable
from jgcn.errors import InputError

Tables = dict[str, NodeTable]


def read(options: Options) -> RawData:
    """The node table says which nodes there are. Without one, any id in any file is a node."""
    notes: list[str] = []
    edge_path, encoding = _path(options.edges), options.encoding or {}
    graph = open_graph(edge_path, options, notes)
    edges = read_edges(graph.edges, options, notes)
    kind = feature_files.kind_of(_path(options.features)) if options.features else None
    array = feature_files.read_array(_path(options.features)) if kind == "array" else None
    entries = None
    if kind == "json":
        are_indices = not encoding.get("vectors") if encoding else None
        entries = feature_files.read_json(_path(options.features), are_indices, notes)

    graph_ids = {*edges.sure_ids, *graph.ids}
    sources: dict[str, Any] = {
        "nodes": _path(options.nodes) if options.nodes else graph.nodes,
        "graph": options.nodes and graph.nodes,
        "features": kind == "table" and _path(options.features),
        "labels": options.labels and _path(options.labels),
    }
    tables = {
        role: NodeTable(source, role, options, graph_ids, notes)
        for role, source in sources.items()
        if source
    }
    first = graph.first
    if first is not None:  # A matrix numbers its nodes as the other files do.
        spelt = {
            i
            for nodes in tables.values()
            if nodes.table is not graph.nodes
            for i in nodes.likely_ids
        }
        spelt.update(entries.ids if entries else ())
        if (has_0 := "0" in spelt) != (str(len(graph.ids)) in spelt):
            first = int(not has_0)
        notes.append(f"The rows of {edge_path.name} are nodes counted from {first}.")
        graph = graph._replace(ids=(np.arange(len(graph.ids)) + first).astype(str).astype(object))
        edges = edges._replace(ids=graph.ids[edges.ids.astype(int)])
        graph_ids = set(graph.ids)
    for nodes in tables.values():
        nodes.identify(graph_ids, first)
        if nodes.table is graph.nodes:
            nodes.ids = graph.ids
    if "features" in tables and (entries := feature_files.from_long_table(tables["features"])):
        del tables["features"]
    has_own = graph.labels is not None and not (
        options.labels or options.label_column or options.nodes
    )
    holder, labels = ("", None) if has_own else _labels(tables, options, notes)
    for nodes in tables.values():
        nodes.check_repeats()

    named = [*(nodes.ids for nodes in tables.values()), *([entries.ids] if entries else [])]
    edges = _without_header(edges, edge_path, named, notes)
    roster = tables.get("nodes") or tables.get("features")
    if roster:
        ids = _index(roster.ids)
    elif array is not None:
        if first is None:
            first = int(span(graph_ids) == (1, array.shape[0]))
            notes += [f"Row k of {_path(options.features).name} is node k, counted from 1."] * first
        ids = _index((np.arange(array.shape[0]) + first).astype(str))
    else:
        distinct = pd.unique(np.concatenate([edges.ids, graph.ids, *named]))
        ids = _index(distinct[natural_order(distinct.tolist())] if len(distinct) else distinct)
        if len(ids) > len(edges.ids):
            notes.append(f"Kept {count(len(ids) - len(edges.ids), 'node')} that no edge names.")

    source = roster.table.path if roster else _path(options.labels or options.edges)
    positions = ids.get_indexer(_index(edges.ids)).astype(np.int32)
    ends = positions[edges.ends]
    kept = (ends >= 0).all(axis=1)
    data = RawData(str(source), len(ids), ends[kept, 0], ends[kept, 1], notes=notes)
    data.weights = None if edges.weights is None else edges.weights[kept]
    data.node_ids, data.undirected, data.guessed_ends = (
        ids.to_numpy(object),
        graph.undirected,
        edges.is_guess,
    )
    listing = source if roster else _path(options.features or options.edges)
    note_dangling(data, edge_path, listing, len(kept) - len(data.senders), edges.ids[positions < 0])

    rows = {role: _rows(nodes, ids, notes) for role, nodes in tables.items()}
    known = [row >= 0 for row in rows.values()] + ([ids.isin(entries.ids)] if entries else [])
    data.listed = np.any([*known, np.full(len(ids), array is not None)], axis=0)
    data.encoding["id_columns"] = {role: nodes.id_column for role, nodes in tables.items()}
    if labels:
        blank = np.full(
            (1, *labels.cells.shape[1:]),
            "" if labels.cells.dtype == object else -1,
            labels.cells.dtype,
        )
        data.labels, data.class_names = (
            np.concatenate([labels.cells, blank])[rows[holder]],
            labels.tasks,
        )
        data.encoding |= {"label_column": labels.column, "label_separator": labels.separator}
    elif has_own:
        data.labels = graph.labels
    _add_split(data, tables, rows, options)

    blocks = _encode_columns(data, tables, rows, options)
    if graph.features is not None:
        blocks.append(
            graph.features[_rows(tables["graph" if options.nodes else "nodes"], ids, [], True)]
        )
    if array is not None:
        blocks.append(_aligned(array, _path(options.features), roster, notes))
    if entries:
        blocks.append(entries.matrix(ids, encoding.get("num_indices"), notes))
        data.encoding |= {"num_indices": blocks[-1].shape[1], "vectors": entries.cells is not None}
    data.features = _side_by_side(blocks)
    return data


def _path(given: PathLike | None) -> Path:
    assert given is not None
    return Path(given).expanduser()


def _index(ids: np.ndarray | list[str]) -> pd.Index:
    return pd.Index(ids, dtype=object)


def _labels(
    tables: Tables, options: Options, notes: list[str]
) -> tuple[str, targets.Labels | None]:
    """Returns the labels with the role of their table, and keeps them out of all features."""
    roles = [role for role in ("labels", "nodes", "graph", "features") if role in tables]
    asked = options.label_column or (options.encoding or {}).get("label_column")
    if "labels" not in roles:
        roles = [r for r in roles if asked and tables[r].table.lookup([asked]) is not None] or [
            r for r in roles if r != "features"
        ]
    if not roles:
        return "", None
    nodes = tables[roles[0]]
    labels = targets.read_labels(nodes, options, notes)
    if labels and nodes.table.has_header:
        for other in tables.values():
            for k, job in list(nodes.taken.items()):
                if (
                    job == "the labels"
                    and (column := other.table.lookup([nodes.table.names[k]])) is not None
                ):
                    other.taken.setdefault(column, job)
    if not labels and not options.encoding and len(nodes.table.names) > 1:
        problem = f"Give --label_column one of {listed(nodes.table.names, 30)}."
        if options.for_training:
            raise InputError(f"{nodes.table.path} has no obvious labels. {problem}")
        notes.append(f"Warning: there are no obvious labels. {problem}")
    return nodes.role, labels


def _without_header(
    edges: EdgeList, path: Path, named: list[np.ndarray], notes: list[str]
) -> EdgeList:
    """Drops a first row of text whose two ids appear nowhere else, in any file."""
    first = edges.ids[:2]
    if len(edges.sure_ids) == len(edges.ids) or any(name in ids for name in first for ids in named):
        return edges
    if not named:
        notes.append(
            f"Warning: the first row, {listed(first)}, was read as an edge. If it is a header, "
            "name its columns with --source_column and --target_column."
        )
        return edges
    notes.append(f"Took the first row of {path.name}, {listed(first)}, as its header.")
    weights = None if edges.weights is None else edges.weights[1:]
    return edges._replace(
        ids=edges.ids[2:], ends=edges.ends[1:] - 2, weights=weights, has_header=True
    )


def _rows(nodes: NodeTable, ids: pd.Index, notes: list[str], needs_all: bool = False) -> np.ndarray:
    """Returns each node's row in the table, or -1."""
    rows = _index(nodes.ids).get_indexer(ids)
    if rows.max() < 0:
        raise InputError(
            f"{nodes.table.path} names none of the nodes: it has {listed(nodes.ids[:3])}, and they "
            f"are {listed(list(ids[:3]))}. Spell ids alike, or give --id_column."
        )
    if needs_all and rows.min() < 0:
        raise InputError(
            f"{nodes.table.path} has no row for node {ids[np.argmin(rows)]!r}. Give every node its features."
        )
    if unknown := len(nodes.ids) - np.sum(rows >= 0):
        notes.append(
            f"Warning: dropped the rows of {count(unknown, 'unknown node')} in {nodes.table.path.name}."
        )
    return rows


def _add_split(
    data: RawData, tables: Tables, rows: dict[str, np.ndarray], options: Options
) -> None:
    """Takes the split and the time from whichever table has them."""
    time_column = recipes.parse_split(options.split).column
    for role, nodes in tables.items():
        if split := nodes.split():
            data.splits = [Split(*(np.flatnonzero(np.isin(rows[role], part)) for part in split))]
        if time_column and (times := nodes.times(time_column)) is not None:
            data.times[time_column] = np.append(times, np.nan)[rows[role]]


def _encode_columns(
    data: RawData, tables: Tables, rows: dict[str, np.ndarray], options: Options
) -> list[Any]:
    if options.encoding:
        plans = options.encoding.get("columns", {})
    else:
        plans = columns.make_plans(data, tables, rows, options)
    blocks = []
    for role, plan in plans.items():
        if not plan:
            continue
        if role not in tables:
            flag = "edges" if role == "graph" else role
            names = listed([step["name"] for step in plan])
            raise InputError(
                f"Training used the columns {names}. Give a table of them with --{flag}."
            )
        nodes = tables[role]
        order = _rows(nodes, _index(data.node_ids), [], needs_all=role != "labels")
        features = _side_by_side(encoders.encode(nodes.table, nodes.frame, plan, data.notes))
        if order.min() < 0:  # Text in a label file, which need not have every node.
            features = scipy.sparse.diags_array(order >= 0, dtype=np.float32) @ features[order]
        elif not np.array_equal(order, np.arange(features.shape[0])):
            features = features[order]
        blocks.append(features)
    return blocks


def _side_by_side(blocks: list[Any]) -> Any:
    """Joins blocks of features, as a sparse matrix if most of them are zeros of sparse ones."""
    if len(blocks) < 2:
        return blocks[0] if blocks else None
    shape = blocks[0].shape[0], sum(block.shape[1] for block in blocks)
    if sum(block.size for block in blocks) < shape[0] * shape[1] / 4:
        return scipy.sparse.hstack(list(map(scipy.sparse.csr_array, blocks)), "csr", np.float32)
    limits.check_dense("The features", shape)
    return np.hstack(
        [b.toarray() if scipy.sparse.issparse(b) else b for b in blocks], dtype=np.float32
    )


def _aligned(array: Any, path: Path, roster: NodeTable | None, notes: list[str]) -> Any:
    """Row k of an array belongs to row k of the node table or, without one, to the node k."""
    if roster is None:
        return array
    if array.shape[0] != len(roster.ids):
        raise InputError(
            f"{path} has {count(array.shape[0], 'row')}, and {roster.table.path} has "
            f"{len(roster.ids):,}. Give one row of features to each row of the node table."
        )
    in_order = [str(k) for k in range(array.shape[0])]
    if roster.ids.tolist() != in_order and set(roster.ids) == set(in_order):
        notes.append(
            f"Warning: row k of {path.name} goes to the k-th row of the node table, not to the "
            "node with id k. If it should go by id, sort the node table by id."
        )
    return array
