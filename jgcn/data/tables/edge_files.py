"""Reads all of `--edges` into one list, with what the flag and the files say of types."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jgcn.common.errors import InputError
from jgcn.data import sources
from jgcn.data.options import NO_COLUMN, Options
from jgcn.data.readers.graphs import GraphFile, open_graph
from jgcn.data.schema import Role
from jgcn.data.tables.base import Table
from jgcn.data.tables.edge_list import EdgeList
from jgcn.data.tables.edges import SOURCES, TARGETS, read_edges

_COLUMN_FLAGS = (
    *("source_column", "target_column", "weight_column", "edge_type_column", "edge_time_column"),
)
# Words for things that cannot be one another. Those in one string can.
_KINDS = (
    "user customer client member reader author person people student patient employee actor "
    "director player buyer viewer listener reviewer account",
    "item product movie film book song track album game video article paper post document "
    "recipe app sku",
    *("venue", "tag keyword term", "genre", "course", "merchant store shop business", "device"),
    *("drug compound", "gene protein", "disease", "group team"),
)


def read(options: Options, notes: list[str]) -> tuple[GraphFile, EdgeList]:
    """Of several files, the `GraphFile` has only the name of the first, and their direction."""
    given, graphs, lists = sources.by_key(options.edges), [], []
    for key, source in given.items():
        if isinstance(source, Table):
            graph = GraphFile(source)
        else:
            graph = open_graph(Path(source).expanduser(), options, notes)
        graphs.append(graph)
        if key and (graph.nodes or graph.first is not None):
            raise InputError(
                f"{graph.edges.path} holds a whole graph, so it cannot be the relation {key!r}. "
                "Give it alone, or save a row per edge."
            )
    for key, graph in zip(given, graphs, strict=True):
        own = _suited(options, graph.edges, [other.edges for other in graphs])
        own = _with_named_ends(own, graph.edges, key)
        lists.append(_typed(read_edges(graph.edges, own, notes), key, graph, options))
    # Before version 3 of the encoding, no table's header or column made it undirected.
    is_said = [e.is_undirected and not options.takes_every_row for e in lists]
    undirected = all(graph.undirected or said for graph, said in zip(graphs, is_said, strict=True))
    if len(lists) == 1:
        return graphs[0]._replace(undirected=undirected), lists[0]
    return GraphFile(graphs[0].edges, undirected=undirected), _joined(lists, list(given))


def _suited(options: Options, table: Table, tables: list[Table]) -> Options:
    """A column that a flag names need be in only one of the tables."""
    changes: dict[str, Any] = {}
    for flag in _COLUMN_FLAGS:
        name = getattr(options, flag)
        if name and name != NO_COLUMN and table.lookup([str(name)]) is None:
            is_elsewhere = any(other.lookup([str(name)]) is not None for other in tables)
            is_stored = flag.startswith("edge_") and (options.encoding or {}).get(flag) == name
            changes |= {flag: None} if is_elsewhere or is_stored else {}
    return options.changed(**changes)


def _with_named_ends(options: Options, table: Table, key: str) -> Options:
    """Under `user:rates:film`, a column such as `user_id` is the source wherever it stands."""
    source, _, target = sources.relation(key)
    if source == target or not table.has_header:
        return options
    changes: dict[str, Any] = {}
    for flag, name, usual in (
        ("source_column", source, SOURCES),
        ("target_column", target, TARGETS),
    ):
        position = table.lookup([f"{name}_id", f"{name}"])
        if position is not None and not getattr(options, flag) and table.lookup(usual) is None:
            changes[flag] = table.names[position]
    return options.changed(**changes)


def _typed(edges: EdgeList, key: str, graph: GraphFile, options: Options) -> EdgeList:
    source, name, target = sources.relation(key)
    ends = (source, target) if source else graph.end_types or _id_spaces(edges)
    had_one_type = options.encoding and "node_types" not in options.encoding
    if not source and (had_one_type or options.node_type_column == NO_COLUMN):
        edges = edges._replace(end_types=None)
    elif ends:
        edges = edges._replace(end_types=np.broadcast_to(np.array(ends, object), edges.ends.shape))
    elif edges.end_types is None and not options.encoding and not options.node_type_column:
        _check_one_kind(edges, graph.edges.path)
    if name and edges.types is None:
        return edges._replace(types=np.full(len(edges.ends), name, object))
    if name and edges.types is not None and len(sources.by_key(options.edges)) > 1:
        return edges._replace(types=np.where(edges.types == "", name, name + "/" + edges.types))
    return edges


def _end_names(edges: EdgeList) -> list[str]:
    names = {column.role: column.name for column in edges.schemas[0].columns}
    return [names[Role.SOURCE], names[Role.TARGET]]


def _id_spaces(edges: EdgeList) -> tuple[str, str] | None:
    """As in Neo4j's `:START_ID(Reader)`."""
    source, target = (re.search(r":(?:START|END)_ID\((.+)\)", name) for name in _end_names(edges))
    return (source[1], target[1]) if source and target else None


def _check_one_kind(edges: EdgeList, path: Path) -> None:
    """Refuses columns such as `user_id,item_id`, if an id is in both."""
    names = _end_names(edges)
    stems = [re.sub(r"[\W_]*(ids?|idx|index|no|key|number)$", "", name.lower()) for name in names]
    kinds = {k for stem in stems for k, words in enumerate(_KINDS) if stem in words.split()}
    if len(kinds) < 2:
        return
    in_both = np.ones(len(edges.ids), bool)
    for side in edges.ends.T:
        in_both &= np.bincount(side, minlength=len(edges.ids)) > 0
    if in_both.any():
        raise InputError(
            f"{path}: {edges.ids[in_both.argmax()]!r} is both in {names[0]!r} and in {names[1]!r}, "
            f"which look like two types of node. If they are, give --edges={stems[0]}:to:"
            f"{stems[1]}=FILE. If an id is the same node in both, give --edges=node:to:node=FILE."
        )


def _joined(lists: list[EdgeList], keys: list[str]) -> EdgeList:
    has_types = [own.end_types is not None for own in lists]
    if any(has_types) and not all(has_types):
        raise InputError(
            f"--edges gives {keys[has_types.index(False)]!r} no types of node, and others have "
            "them. Write each relation like user:rates:film=ratings.csv."
        )
    codes, ids = pd.factorize(np.concatenate([own.ids for own in lists]))
    starts = np.cumsum([0, *(len(own.ids) for own in lists)])
    ends = [codes[start + own.ends] for start, own in zip(starts, lists, strict=False)]

    def stacked(parts: list[Any], blank: Any = np.nan) -> Any:
        if all(part is None for part in parts):
            return None
        pairs = zip(parts, lists, strict=True)
        filled = [np.full(len(own.ends), blank) if part is None else part for part, own in pairs]
        are_numbers = all(part.dtype.kind in "biuf" for part in filled)
        return np.concatenate([part if are_numbers else part.astype(object) for part in filled])

    names = dict.fromkeys(name for own in lists for name in own.columns)
    return EdgeList(
        ids=ids,
        ends=np.concatenate(ends).astype(np.int32),
        weights=stacked([own.weights for own in lists], 1.0),
        columns={name: stacked([own.columns.get(name) for own in lists]) for name in names},
        types=stacked([own.types for own in lists]),
        times=stacked([own.times for own in lists]),
        end_types=stacked([own.end_types for own in lists]),
        schemas=tuple(schema for own in lists for schema in own.schemas),
    )
