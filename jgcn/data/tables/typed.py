"""Reads a graph's tables, and joins each type of node with its own files."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jgcn.common.errors import InputError
from jgcn.common.wording import listed
from jgcn.data import sources
from jgcn.data.options import Options
from jgcn.data.raw import RawData
from jgcn.data.readers.graphs import GraphFile
from jgcn.data.tables import edge_files, ids, join, type_column
from jgcn.data.tables.base import Table, key
from jgcn.data.tables.edge_list import EdgeList
from jgcn.data.tables.nodes import LABELS, open_nodes

_OF_NODES = ("nodes", "labels", "features")
Files = dict[str, dict[str, Any]]  # By type of node, and then by flag.


def read(options: Options) -> RawData:
    notes: list[str] = []
    graph, edges = edge_files.read(options, notes)
    given = {flag: sources.by_key(getattr(options, flag)) for flag in _OF_NODES}
    names = list(dict.fromkeys(name for own in given.values() for name in own if name))
    if edges.end_types is not None:
        names = list(dict.fromkeys([*names, *pd.unique(edges.end_types.ravel())]))
    lone = {flag: next(iter(own.values()), None) for flag, own in given.items()}
    is_unnamed = {flag: "" in own for flag, own in given.items()}
    if len(names) < 2 or is_unnamed["nodes"] or is_unnamed["labels"]:
        own_notes, own = list(notes), options.changed(**lone)
        files = join.open_tables(graph, edges, own, own_notes)
        if found := type_column.split(files, options, own_notes):
            given["nodes"] = found.tables
            if is_unnamed["labels"] and found.labelled:
                given["labels"] = {found.labelled: lone["labels"]}
            return _typed(
                graph, found.edges, [*found.tables], given, options, own_notes, found.column
            )
        has_no_keys = all(
            "" in own for own in (*given.values(), sources.by_key(options.edges)) if own
        )
        is_one_graph = len(names) < 2 or (has_no_keys and _are_for_all(files, names))
        if is_one_graph and "node_types" not in (options.encoding or {}):
            return join.joined(files, own, own_notes)
    if edges.end_types is None:
        raise InputError(
            f"The nodes have types, and {graph.edges.path} does not say which ones it joins. "
            "Write it like --edges=user:rates:film=ratings.csv."
        )
    return _typed(graph, edges, names, given, options, notes)


def _are_for_all(files: join.Files, names: list[str]) -> bool:
    """Whether no id has two types, and no table is named after one. Then all can be one type."""
    edges = files.edges
    assert edges.end_types is not None
    ids_by_type = sum(len(np.unique(edges.ends[edges.end_types == name])) for name in names)
    is_named = any(_named(nodes.table, flag, names) for flag, nodes in files.tables.items())
    return ids_by_type == len(edges.ids) and not is_named


def _typed(
    graph: GraphFile,
    edges: EdgeList,
    names: list[str],
    given: dict[str, dict[str, Any]],
    options: Options,
    notes: list[str],
    type_column_name: str | None = None,
) -> RawData:
    assert edges.end_types is not None
    stored = dict((options.encoding or {}).get("node_types", ()))
    if options.encoding and set(names) != set(stored):
        raise InputError(
            f"The nodes' types are {listed(names)}, and were {listed(list(stored)) or 'one'} in "
            "training. Name them as in training."
        )
    files = _by_type(given, names, options, notes)
    predicted = next(iter(stored), None) or _predicted(files, options)
    order = list(stored) or [predicted, *sorted(set(names) - {predicted})]
    tables = [table for own in files.values() for table in own.values() if isinstance(table, Table)]
    columns = [*edges.columns, *(name for table in tables for name in table.names)]

    parts, ends, start = {}, np.full(edges.ends.shape, -1, np.int32), 0
    for name in order:
        is_own = edges.end_types == name
        codes, used = pd.factorize(edges.ends[is_own])
        named, own_notes = EdgeList.naming(edges.ids[used]), list[str]()
        own = _options(options, files[name], name == predicted, stored.get(name))
        opened = join.open_tables(GraphFile(graph.edges), named, own, own_notes)
        parts[name] = part = join.joined(opened, own, own_notes, name == predicted, columns)
        assert part.node_ids is not None
        places = pd.Index(part.node_ids, dtype=object).get_indexer(pd.Index(named.ids, object))
        ends[is_own] = np.where(places < 0, -1, start + places)[codes]
        start += part.num_nodes

    types = "to" if edges.types is None else np.where(edges.types == "", "to", edges.types)
    first, second = (np.sort(edges.end_types) if graph.undirected else edges.end_types).T
    edges = edges._replace(types=first + ":" + types + ":" + second)
    every = np.concatenate([np.asarray(part.node_ids) for part in parts.values()])
    data = join.with_edges(every, ends, parts[predicted].source, graph, edges, options, notes)
    data.parts, data.schema = (
        parts,
        (*edges.schemas, *(s for p in parts.values() for s in p.schema)),
    )
    data.listed = np.concatenate([np.asarray(part.listed) for part in parts.values()])
    if type_column_name:
        data.encoding["node_type_column"] = type_column_name
    return data


def _by_type(
    given: dict[str, dict[str, Any]], names: list[str], options: Options, notes: list[str]
) -> Files:
    """Opens the tables of nodes and labels. A file without a type must show which it is."""
    files: Files = {name: {} for name in names}
    for flag, own in given.items():
        for name, source in own.items():
            if flag != "features":
                source = open_nodes(source, flag, options, notes)
            files[name or _type_of(source, flag, names)][flag] = source
    return files


def _type_of(source: Any, flag: str, names: list[str]) -> str:
    if len(found := _named(source, flag, names)) != 1:
        raise InputError(
            f"The nodes have the types {listed(names)}. Say which one "
            f"{getattr(source, 'path', source)} is for, as in --{flag}={names[0]}=FILE."
        )
    return found[0]


def _named(source: Any, flag: str, names: list[str]) -> list[str]:
    """The types that the file's name suggests, or a first column such as `user_id`."""
    is_table = isinstance(source, Table)
    path = source.path if is_table else Path(source)
    words = {key(path.name.partition(".")[0]), *(map(key, source.names[:1]) if is_table else ())}
    return [name for name in names if words & {key(name) + end for end in ("", "s", "id", flag)}]


def _predicted(files: Files, options: Options) -> str:
    """The type that has labels."""

    def having(*columns: str) -> list[str]:
        tables = {name: own["nodes"] for name, own in files.items() if "nodes" in own}
        return [name for name, table in tables.items() if table.lookup(columns) is not None]

    found = [name for name, own in files.items() if "labels" in own]
    if asked := options.label_column:
        found = found or having(asked, asked.partition(",")[0])
    else:
        found = found or having(*LABELS[:3]) or having(*LABELS)
    if len(found) > 1:
        raise InputError(
            f"The types {listed(found)} each have labels, and one type is predicted. Name a column "
            f"that only one has with --label_column, or give --labels={found[0]}=FILE."
        )
    if not found and (asked or options.needs_labels):
        problem = f"a column {asked!r}" if asked else "obvious labels"
        raise InputError(
            f"No type of node has {problem}. Name their column with --label_column, or give "
            f"--labels={next(iter(files))}=FILE."
        )
    return next(iter(found or files))


def _options(options: Options, files: dict[str, Any], is_predicted: bool, stored: Any) -> Options:
    """Those of one type. The flags that name a column hold where a table has it."""
    tables = [table for table in files.values() if isinstance(table, Table)]
    asked = options.id_column
    has_ids = asked in ids.BY_ROW or any(t.lookup([str(asked)]) is not None for t in tables)
    changes = {flag: files.get(flag) for flag in _OF_NODES} | {"encoding": stored}
    if not is_predicted:
        changes |= {"label_column": None, "split_column": None, "task": "auto"}
    return options.changed(**changes, id_column=asked if has_ids else None)
