"""Joins a graph with its node table, label file and feature file, by node id."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.common.wording import count, listed
from jgcn.data import checks, matrices, recipes
from jgcn.data.dataset import Split
from jgcn.data.labels import natural_order
from jgcn.data.notes import Caution
from jgcn.data.options import NO_COLUMN, Options
from jgcn.data.raw import RawData
from jgcn.data.readers.graphs import GraphFile
from jgcn.data.schema import Role
from jgcn.data.tables import columns, encoders, feature_files, late_headers, targets, values
from jgcn.data.tables.base import Table
from jgcn.data.tables.edge_list import EdgeList
from jgcn.data.tables.ids import note_order, numbered_as
from jgcn.data.tables.nodes import LABELS, NodeTable

Tables = dict[str, NodeTable]


class Files(NamedTuple):
    """All that was read, before the tables' ids are found."""

    graph: GraphFile
    edges: EdgeList
    tables: Tables
    array: Any
    entries: feature_files.Entries | None
    graph_ids: set[str]


def joined(
    files: Files,
    options: Options,
    notes: list[str],
    is_predicted: bool = True,
    other_columns: Sequence[str] = (),
) -> RawData:
    """The node table says which nodes there are. Without one, any id in any file is a node.

    `other_columns` are those of other types of node, which a flag may name too.
    """
    graph, edges, tables, array, entries = _identified(files, notes)
    graph_ids = tables["nodes"].graph_ids() if "nodes" in tables else None
    has_labels = graph.labels is not None and not (
        options.labels or options.label_column or options.nodes
    )
    holder, labels = (
        ("", None) if has_labels or not is_predicted else _labels(tables, options, notes)
    )
    for nodes in tables.values():
        nodes.check_repeats()

    named = [*(nodes.ids for nodes in tables.values()), *([entries.ids] if entries else [])]
    edges = late_headers.below_unknown_ids(edges, graph.edges.path, named, notes)
    roster, positions = tables.get("nodes") or tables.get("features"), None
    if roster:
        ids, source = _index(roster.ids), roster.table.path
    elif array is not None:
        source = _path(options.features)
        ids = _row_numbers(
            source, array.shape[0], set().union(edges.ids, graph.ids, *named), options, notes
        )
    else:
        source = graph.edges.path
        ids, positions = _all_ids(edges, [graph.ids, *named], notes)
    if positions is None:
        positions = ids.get_indexer(_index(edges.ids))
    ends = positions.astype(np.int32)[edges.ends]
    data = with_edges(ids.to_numpy(object), ends, source, graph, edges, options, notes)
    if not roster and options.labels:
        data.source = str(_path(options.labels))

    data.graph_ids = graph_ids
    rows = {
        role: _rows(own, _index(graph_ids) if own.is_of_graphs and graph_ids is not None else ids)
        for role, own in tables.items()
    }
    for role, nodes in tables.items():
        unknown = np.delete(nodes.ids, rows[role][rows[role] >= 0])
        checks.check_rows_match(data, nodes.table.path, len(nodes.ids), unknown, options)
    data.listed = ids.isin(entries.ids) if entries else np.full(len(ids), array is not None)
    for own in rows.values():
        data.listed |= own >= 0
    data.encoding["id_columns"] = {role: nodes.id_column for role, nodes in tables.items()}
    if labels:
        data.labels, data.class_names = labels.of_rows(rows[holder]), labels.tasks
        data.encoding |= {"label_column": labels.column, "label_separator": labels.separator}
        if (numbers := tables[holder].by_number) is not None:
            data.by_number["labels"] = tables[holder].table.path.name, numbers
    elif has_labels:
        data.labels = graph.labels
    _add_split(data, tables, rows, options)

    blocks = _encode_columns(data, ids, tables, rows, options, [*edges.columns, *other_columns])
    if graph.features is not None:
        of_graph = tables["graph" if options.nodes else "nodes"]
        blocks.append(graph.features[_rows(of_graph, ids, needs_all=True)])
    if array is not None:
        blocks.append(_aligned(array, _path(options.features), roster, data))
    if entries:
        unknown = entries.ids[~_index(entries.ids).isin(ids)]
        checks.check_rows_match(data, entries.path, len(entries.ids), unknown, options)
        blocks.append(entries.matrix(ids, (options.encoding or {}).get("num_indices"), notes))
        data.encoding |= {"num_indices": blocks[-1].shape[1], "vectors": entries.cells is not None}
    data.features = matrices.side_by_side(blocks)
    data.schema = (*edges.schemas, *(nodes.schema() for nodes in tables.values()))
    return data


def open_tables(graph: GraphFile, edges: EdgeList, options: Options, notes: list[str]) -> Files:
    """`options` have one source for each flag: a path, or a `Table`."""
    kind = "table" if isinstance(options.features, Table) else None
    if options.features and not kind:
        kind = feature_files.kind_of(_path(options.features))
    array = feature_files.read_array(_path(options.features)) if kind == "array" else None
    entries = None
    if kind == "json":
        are_indices = not options.encoding.get("vectors") if options.encoding else None
        entries = feature_files.read_json(_path(options.features), are_indices, notes)

    graph_ids = {*late_headers.sure_ids(edges), *graph.ids}
    sources: dict[str, Any] = {
        "nodes": options.nodes or graph.nodes,
        "graph": options.nodes and graph.nodes,
        "features": kind == "table" and options.features,
        "labels": options.labels,
    }
    tables = {
        role: NodeTable(source, role, options, graph_ids, notes, source is graph.nodes)
        for role, source in sources.items()
        if source
    }
    return Files(graph, edges, tables, array, entries, graph_ids)


def _identified(files: Files, notes: list[str]) -> tuple[GraphFile, EdgeList, Tables, Any, Any]:
    graph, edges, tables, array, entries, graph_ids = files
    if graph.first is not None:
        others = [nodes.likely_ids for nodes in tables.values() if nodes.table is not graph.nodes]
        graph = _counted_as(graph, set().union(*others, entries.ids if entries else ()), notes)
        edges, graph_ids = edges._replace(ids=graph.ids[edges.ids.astype(int)]), set(graph.ids)
    for nodes in tables.values():
        order = tables["nodes"].ids if nodes.role != "nodes" and "nodes" in tables else None
        nodes.identify(graph_ids, graph.first, order)
        if nodes.table is graph.nodes:
            nodes.ids = graph.ids
    if "features" in tables and (entries := feature_files.from_long_table(tables["features"])):
        del tables["features"]
    return graph, edges, tables, array, entries


def _counted_as(matrix: GraphFile, ids: set[str], notes: list[str]) -> GraphFile:
    """Numbers a matrix's rows from 0 or from 1, as the other files' `ids` do."""
    rows, first = numbered_as(len(matrix.ids), ids, matrix.first)
    notes.append(f"The rows of {matrix.edges.path.name} are nodes counted from {first}.")
    return matrix._replace(ids=rows, first=first)


def _row_numbers(
    path: Path, size: int, ids: set[str], options: Options, notes: list[str]
) -> pd.Index:
    """The ids of an array's rows, where no table lists the nodes."""
    rows, first = numbered_as(size, ids, None)
    if first:
        notes.append(f"Row k of {path.name} is node k, counted from 1.")
    elif first is None and ids and not options.encoding and ids <= set(rows[1:]):
        raise InputError(
            f"The rows of {path} may count from 0 or from 1, since no file names a node 0 or "
            f"{size}. List the nodes in their order with --nodes."
        )
    return _index(rows)


def _all_ids(
    edges: EdgeList, others: list[np.ndarray], notes: list[str]
) -> tuple[pd.Index, np.ndarray]:
    """Returns the ids in order, and the position of each of `edges.ids` among them."""
    codes, ids = pd.factorize(np.concatenate([edges.ids, *others]))
    if len(ids) > len(edges.ids):
        notes.append(f"Kept {count(len(ids) - len(edges.ids), 'node')} that no edge names.")
    order = natural_order(ids.tolist())
    return _index(ids[order]), np.argsort(order)[codes[: len(edges.ids)]]


def with_edges(
    ids: np.ndarray,
    ends: np.ndarray,
    source: Path | str,
    graph: GraphFile,
    edges: EdgeList,
    options: Options,
    notes: list[str],
) -> RawData:
    """`ends` are those of the `edges` as positions in `ids`, or -1 for an unknown node."""
    is_unknown = ends < 0
    kept = ~is_unknown.any(axis=1) if is_unknown.any() else slice(None)
    senders, receivers = (np.ascontiguousarray(side[kept]) for side in ends.T)
    data = RawData(str(source), len(ids), senders, receivers, node_ids=ids, notes=notes)
    weights, data.edge_types, data.edge_times = (
        None if own is None else own[kept] for own in (edges.weights, edges.types, edges.times)
    )
    data.weights, data.unused_weights = (weights, None) if options.weights else (None, weights)
    data.edge_columns = {name: column[kept] for name, column in edges.columns.items()}
    of_edges = [column for schema in edges.schemas for column in schema.columns]
    data.spent_columns = [c.name for c in of_edges if c.role not in (Role.OF_EDGES, Role.WEIGHT)]
    data.undirected, data.guessed_ends = graph.undirected, edges.is_guess
    data.edge_source, data.dangling = str(graph.edges.path), len(ends) - len(senders)
    data.unknown_ids = edges.ids[np.unique(edges.ends[is_unknown])]
    return data


def _path(given: Any) -> Path:
    return given.path if isinstance(given, Table) else Path(given).expanduser()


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
            r for r in roles if r != "features" or tables[r].table.lookup(LABELS[:3]) is not None
        ]
    if not roles:
        return "", None
    nodes = tables[roles[0]]
    labels = targets.read_labels(nodes, options, notes)
    taken = [k for k, job in nodes.taken.items() if job == Role.LABEL]
    for k in taken if nodes.table.has_header else ():
        for other in tables.values():
            _keep_out(nodes, k, other)
    is_wanted = not options.encoding and options.predicts != "link"
    if not labels and is_wanted and len(nodes.table.names) > 1:
        problem = f"Give --label_column one of {listed(nodes.table.names, 30)}."
        if options.for_training:
            raise InputError(f"{nodes.table.path} has no obvious labels. {problem}")
        notes.append(Caution.of(f"there are no obvious labels. {problem}"))
    return nodes.role, labels


def _keep_out(nodes: NodeTable, position: int, other: NodeTable) -> None:
    """Marks another table's copy of a column of labels. A name like `0` or `y` proves nothing."""
    name = nodes.table.names[position]
    if (column := other.table.lookup([name])) is None:
        return
    if re.fullmatch(r"(?i)v?\d+|y", name):
        own = dict(zip(nodes.ids, values.texts(nodes.frame[position]), strict=True))
        pairs = zip(other.ids, values.texts(other.frame[column]), strict=True)
        if any(own.get(node, cell) not in (cell, "") for node, cell in pairs):
            return
    other.taken.setdefault(column, Role.LABEL)


def _rows(nodes: NodeTable, ids: pd.Index, needs_all: bool = False) -> np.ndarray:
    """Returns each node's row in the table, or -1."""
    rows = nodes.rows_of(ids)
    if rows.max() < 0:
        raise InputError(
            f"{nodes.table.path} names none of the nodes: it has {listed(nodes.ids[:3])}, and they "
            f"are {listed(list(ids[:3]))}. Spell ids alike, or give --id_column."
        )
    if needs_all and rows.min() < 0:
        raise InputError(
            f"{nodes.table.path} has no row for node {ids[np.argmin(rows)]!r}. Give every node its "
            "features."
        )
    return rows


def _add_split(
    data: RawData, tables: Tables, rows: dict[str, np.ndarray], options: Options
) -> None:
    """Takes the split and the time from whichever table has them."""
    asked = options.split_column
    if asked and asked != NO_COLUMN and not options.encoding:
        holders = [n for n in tables.values() if n.table.lookup([asked]) is not None]
        if not (holders := holders or list(tables.values())):
            raise InputError("--split_column needs a node table. Give one with --nodes.")
        holders[0].split_column = holders[0].table.find(asked, "--split_column")
    time_column = recipes.parse_split(options.split).column
    for role, nodes in tables.items():
        if split := nodes.split():
            data.splits = [Split(*(np.flatnonzero(np.isin(rows[role], part)) for part in split))]
        if time_column and (times := nodes.times(time_column)) is not None:
            data.times[time_column] = data.node_times = np.append(times, np.nan)[rows[role]]
    if data.node_times is None and "nodes" in tables:
        times = tables["nodes"].usual_times()
        data.node_times = None if times is None else times[rows["nodes"]]
    if options.learn_until is not None and data.node_times is not None:
        is_early = ~(data.node_times > options.learn_until)
        for role, nodes in tables.items():
            nodes.learned_on = np.sort(rows[role][is_early & (rows[role] >= 0)])


def _encode_columns(
    data: RawData,
    ids: pd.Index,
    tables: Tables,
    rows: dict[str, np.ndarray],
    options: Options,
    other_columns: Sequence[str],
) -> list[Any]:
    if options.encoding:
        plans = options.encoding.get("columns", {})
    else:
        plans = columns.make_plans(data, tables, options, other_columns)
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
        order = rows[role] if role == "labels" else _rows(nodes, ids, needs_all=True)
        features = matrices.side_by_side(
            encoders.encode(nodes.table, nodes.frame, plan, data.notes)
        )
        if order.min() < 0:  # Text in a label file, which need not have every node.
            features = scipy.sparse.diags_array(order >= 0, dtype=np.float32) @ features[order]
        elif not np.array_equal(order, np.arange(features.shape[0])):
            features = features[order]
        blocks.append(features)
    return blocks


def _aligned(array: Any, path: Path, roster: NodeTable | None, data: RawData) -> Any:
    """Row k of an array belongs to row k of the node table or, without one, to the node k."""
    if roster is None:
        return array
    if array.shape[0] != len(roster.ids):
        raise InputError(
            f"{path} has {count(array.shape[0], 'row')}, and {roster.table.path} has "
            f"{len(roster.ids):,}. Give one row of features to each row of the node table."
        )
    if (numbers := note_order(path, roster.ids, data.notes)) is not None:
        data.by_number["features"] = path.name, numbers
    return array
