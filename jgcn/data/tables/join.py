"""Joins an edge list with its node table, label file and feature file, by node id."""

from pathlib import Path

import numpy as np
import pandas as pd

from jgcn.data import limits, recipes
from jgcn.data.dataset import Split
from jgcn.data.labels import natural_order
from jgcn.data.options import Options, PathLike
from jgcn.data.raw import RawData, count, listed
from jgcn.data.readers.lines import note_dangling
from jgcn.data.tables import columns, feature_files
from jgcn.data.tables.edges import EdgeList, read_edges
from jgcn.data.tables.nodes import NodeTable
from jgcn.errors import InputError


def read(options: Options) -> RawData:
    """The node table says which nodes there are. Without one, any id in any file is a node."""
    notes: list[str] = []
    edge_path = _path(options.edges)
    edges = read_edges(edge_path, options, notes)
    kind = feature_files.kind_of(_path(options.features)) if options.features else None
    paths = {
        "nodes": options.nodes,
        "features": options.features if kind == "table" else None,
        "labels": options.labels,
    }
    tables = {
        role: NodeTable(_path(path), options, notes, edges.sure_ids)
        for role, path in paths.items()
        if path
    }
    array = feature_files.read_array(_path(options.features)) if kind == "array" else None
    lists = (
        feature_files.read_index_lists(_path(options.features), notes) if kind == "json" else None
    )

    named = [*(table.ids for table in tables.values()), np.array(list(lists or ()), object)]
    edges = _without_header(edges, edge_path, named, notes)
    roster = tables.get("nodes") or tables.get("features")
    fixed = roster.ids if roster else None if array is None else np.arange(len(array)).astype(str)
    if fixed is not None:
        ids = _index(fixed)
        positions = ids.get_indexer(_index(edges.ids)).astype(np.int32)
    else:
        codes, distinct = pd.factorize(np.concatenate([edges.ids, *named]))
        order = natural_order(distinct.tolist())
        ids = _index(distinct[order])
        positions = np.argsort(order).astype(np.int32)[codes[: len(edges.ids)]]
        _note_isolated(edges, edge_path, named, ids, notes)

    source = roster.table.path if roster else _path(options.labels or options.edges)
    ends = positions[edges.ends]
    kept = (ends >= 0).all(axis=1)
    data = RawData(str(source), len(ids), ends[kept, 0], ends[kept, 1], notes=notes)
    data.weights = None if edges.weights is None else edges.weights[kept]
    data.node_ids = ids.to_numpy(object)
    listing = source if roster else _path(options.features or options.edges)
    note_dangling(data, edge_path, listing, len(kept) - len(data.senders), edges.ids[positions < 0])

    rows = {role: _rows(table, ids, notes) for role, table in tables.items()}
    _add_task(data, tables, rows, options)
    blocks = _encode_columns(data, tables, rows, options)
    if array is not None:
        blocks.append(_aligned(array, _path(options.features), roster, notes))
    if lists is not None:
        width = (options.encoding or {}).get("num_indices")
        blocks.append(
            feature_files.from_index_lists(_path(options.features), lists, ids, width, notes)
        )
        data.encoding["num_indices"] = blocks[-1].shape[1]
    if blocks:
        limits.check_dense("The features", (len(ids), sum(block.shape[1] for block in blocks)))
        data.features = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
    return data


def _path(given: PathLike | None) -> Path:
    assert given is not None
    return Path(given).expanduser()


def _index(ids: np.ndarray | list[str]) -> pd.Index:
    return pd.Index(ids, dtype=object)


def _without_header(
    edges: EdgeList, path: Path, named: list[np.ndarray], notes: list[str]
) -> EdgeList:
    """Drops a first row of text whose two ids appear nowhere else, in any file."""
    first = edges.ids[:2]
    if len(edges.sure_ids) == len(edges.ids) or any(name in ids for name in first for ids in named):
        return edges
    if not any(map(len, named)):
        notes.append(
            f"Warning: the first row, {listed(first)}, was read as an edge. If it is a header, "
            "name its columns with --source_column and --target_column."
        )
        return edges
    notes.append(f"Took the first row of {path.name}, {listed(first)}, as its header.")
    weights = None if edges.weights is None else edges.weights[1:]
    return EdgeList(edges.ids[2:], edges.ends[1:] - 2, weights, True)


def _note_isolated(
    edges: EdgeList, path: Path, named: list[np.ndarray], ids: pd.Index, notes: list[str]
) -> None:
    extra = len(ids) - len(edges.ids)
    if extra and extra == len(pd.unique(np.concatenate(named))):
        raise InputError(
            f"No id in {path}, such as {listed(edges.ids[:3])}, is in the other files, which have "
            f"{listed(np.concatenate(named)[:3])}. Spell ids alike, or give --id_column."
        )
    if extra:
        notes.append(f"Kept {count(extra, 'node')} that no edge names.")


def _rows(nodes: NodeTable, ids: pd.Index, notes: list[str]) -> np.ndarray:
    """Returns each node's row in the table, or -1."""
    rows = _index(nodes.ids).get_indexer(ids)
    if rows.max() < 0:
        raise InputError(
            f"{nodes.table.path} names none of the nodes: it has {listed(nodes.ids[:3])}, and they "
            f"are {listed(list(ids[:3]))}. Spell ids alike, or give --id_column."
        )
    if unknown := len(nodes.ids) - np.sum(rows >= 0):
        notes.append(
            f"Warning: dropped the rows of {count(unknown, 'unknown node')} in "
            f"{nodes.table.path.name}."
        )
    return rows


def _add_task(
    data: RawData, tables: dict[str, NodeTable], rows: dict[str, np.ndarray], options: Options
) -> None:
    """Takes the split, the time and the labels from whichever table has them."""
    time_column = recipes.parse_split(options.split).column
    for role, nodes in tables.items():
        if split := nodes.split():
            data.splits = [Split(*(np.flatnonzero(np.isin(rows[role], part)) for part in split))]
        if time_column and (times := nodes.times(time_column)) is not None:
            data.times[time_column] = np.append(times, np.nan)[rows[role]]

    role = "labels" if "labels" in tables else "nodes"
    if role not in tables:
        return
    nodes, encoding = tables[role], options.encoding
    asked = options.label_column or (encoding or {}).get("label_column")
    found = nodes.labels(asked, required=not encoding) if asked or not encoding else None
    if found:
        name, labels = found
        data.labels = np.append(labels, "")[rows[role]]
        data.encoding["label_column"] = name
        for other in tables.values():
            if nodes.table.has_header and (column := other.table.lookup([name])) is not None:
                other.taken.setdefault(column, "the labels")
    elif not encoding:
        problem = f"Give --label_column one of {listed(nodes.table.names, 30)}."
        if options.for_training:
            raise InputError(f"{nodes.table.path} has no obvious labels. {problem}")
        data.notes.append(f"Warning: there are no obvious labels. {problem}")


def _encode_columns(
    data: RawData, tables: dict[str, NodeTable], rows: dict[str, np.ndarray], options: Options
) -> list[np.ndarray]:
    if options.encoding:
        plans = options.encoding.get("columns", {})
    else:
        plans = data.encoding["columns"] = _make_plans(data, tables, rows, options)
    blocks = []
    for role, plan in plans.items():
        if not plan:
            continue
        if role not in tables:
            names = listed([step["name"] for step in plan])
            raise InputError(
                f"Training used the columns {names}. Give a table of them with --{role}."
            )
        if (absent := rows[role] < 0).any():
            raise InputError(
                f"{tables[role].table.path} has no row for {data.node(np.argmax(absent))}. Give "
                "every node its features."
            )
        features = columns.encode(tables[role], plan, data.notes)
        is_aligned = np.array_equal(rows[role], np.arange(len(features)))
        blocks.append(features if is_aligned else features[rows[role]])
    return blocks


def _make_plans(
    data: RawData, tables: dict[str, NodeTable], rows: dict[str, np.ndarray], options: Options
) -> dict[str, columns.Plan]:
    for name in options.exclude_columns:
        if not tables:
            raise InputError("--exclude_columns needs a node table. Give one with --nodes.")
        holders = [nodes for nodes in tables.values() if nodes.table.lookup([name]) is not None]
        for nodes in holders or list(tables.values())[:1]:
            nodes.taken.setdefault(nodes.table.find(name, "--exclude_columns"), "excluded")

    plans = {}
    left_out: dict[str, str] = {}
    for role, nodes in tables.items():
        if role == "labels":
            spare = [name for k, name in enumerate(nodes.table.names) if k not in nodes.taken]
            left_out |= dict.fromkeys(spare, "in the label file")
        elif not options.synthetic_features:
            labels = None
            if data.labels is not None:
                labels = np.full(len(nodes.ids) + 1, "", object)
                labels[rows[role]] = data.labels
                labels = np.where(np.isin(labels, options.unlabelled_values), "", labels)[:-1]
            plans[role], reasons = columns.make_plan(nodes, labels, data.notes)
            left_out |= reasons
    data.encoding["left_out_columns"] = left_out
    if used := [step["name"] for plan in plans.values() for step in plan]:
        data.notes.append(f"Columns used as features: {listed(used, 30)}.")
    if left_out:
        reasons_given = [f"{name!r} ({reason})" for name, reason in left_out.items()]
        data.notes.append(f"Columns left out of the features: {', '.join(reasons_given)}.")
    return plans


def _aligned(
    array: np.ndarray, path: Path, roster: NodeTable | None, notes: list[str]
) -> np.ndarray:
    """Row k of an array belongs to row k of the node table or, without one, to the node k."""
    if roster is None:
        return array
    if len(array) != len(roster.ids):
        raise InputError(
            f"{path} has {count(len(array), 'row')}, and {roster.table.path} has "
            f"{len(roster.ids):,}. Give one row of features to each row of the node table."
        )
    in_order = [str(k) for k in range(len(array))]
    if roster.ids.tolist() != in_order and set(roster.ids) == set(in_order):
        notes.append(
            f"Warning: row k of {path.name} goes to the k-th row of the node table, not to the "
            "node with id k. If it should go by id, sort the node table by id."
        )
    return array
