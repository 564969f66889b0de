"""Parts a table of nodes by its column of types."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from jgcn.common.errors import InputError
from jgcn.common.wording import listed
from jgcn.data.options import NO_COLUMN, Options
from jgcn.data.tables import values
from jgcn.data.tables.base import Table, key
from jgcn.data.tables.edge_list import EdgeList
from jgcn.data.tables.join import Files
from jgcn.data.tables.nodes import LABELS, NodeTable

_SURE = ("node_type", "ntype", "vertex_type", "entity_type")
# These may as well be a feature, so the edges must bear them out.
_LIKELY = ("type", "kind", "bipartite", ":LABEL", "_labels")
_MOST_TYPES = 32  # In a column that the user has not named.


class ByType(NamedTuple):
    """Each type's table, the edges with their ends' types, and the name of the column.

    `labelled` is the type that has the labels, if one has them all.
    """

    tables: dict[str, Table]
    edges: EdgeList
    column: str
    labelled: str | None


class _Part(Table):
    """Some rows and columns of a table, which still say where they stand in its file."""

    def __init__(self, whole: Table, rows: np.ndarray, columns: list[int]) -> None:
        self._whole, self._rows, self._columns = whole, rows, columns
        self.path, self.text = whole.path, whole.text
        self.has_header, self.is_header_open = whole.has_header, False
        self.names = [whole.names[k] for k in columns]

    def padded_columns(self) -> list[int]:
        padded = self._whole.padded_columns()
        return [k for k, own in enumerate(self._columns) if own in padded]

    def chunks(self, as_text: Collection[int], text_type: str = "O") -> Iterator[pd.DataFrame]:
        frame = self._whole.read([self._columns[k] for k in as_text]).loc[self._rows, self._columns]
        yield frame.set_axis(range(len(self.names)), axis=1).reset_index(drop=True)

    def place(self, row: int) -> str:
        return self._whole.place(self._rows[row])

    def row_numbers(self) -> np.ndarray:
        return np.arange(len(self._rows))


def split(files: Files, options: Options, notes: list[str]) -> ByType | None:
    """None if the nodes have one type."""
    nodes, asked = files.tables.get("nodes"), options.node_type_column
    if asked == NO_COLUMN or (options.encoding and not asked):
        return None
    if nodes is None or "graph" in files.tables:
        if asked:
            raise InputError("--node_type_column needs one node table, and one only. See --nodes.")
        return None
    table = nodes.table
    position = table.find(asked, "--node_type_column") if asked else _found(files, options)
    if position is None:
        return None
    types = values.texts(nodes.frame[position])
    if (types == "").any():
        where = table.where(nodes.frame.index[np.argmax(types == "")], position)
        raise InputError(f"{where}: the node's type is missing. Fill it in.")
    if len(names := pd.unique(types)) < 2:
        return None
    is_filled = {k: values.texts(nodes.frame[k]) != "" for k in nodes.frame if k != position}
    tables: dict[str, Table] = {}
    for name in names:
        rows = types == name
        kept = [k for k, own in is_filled.items() if options.encoding or own[rows].any()]
        tables[name] = _Part(table, nodes.frame.index[rows].to_numpy(), kept)
    if not asked:
        notes.append(
            f"Column {table.names[position]!r} gives the nodes' types. With "
            f"--node_type_column={NO_COLUMN} it is a feature."
        )
    is_labelled = _labelled(files, options, position)
    labelled = set() if is_labelled is None else set(types[is_labelled])
    edges = _with_end_types(files.edges, nodes, types)
    return ByType(
        tables, edges, table.names[position], labelled.pop() if len(labelled) == 1 else None
    )


def _found(files: Files, options: Options) -> int | None:
    """A column under a usual name, if one of its values has all the labels."""
    nodes = files.tables["nodes"]
    table, frame = nodes.table, nodes.frame
    usual = [k for name in (*_SURE, *_LIKELY) for k in frame if _is_called(table.names[k], name)]
    for position in usual if table.has_header and not options.features else ():
        types = values.texts(frame[position])
        if not 1 < len(set(types)) <= _MOST_TYPES or "" in types:
            continue
        labelled = _labelled(files, options, position)
        if labelled is None or len(set(types[labelled])) > 1:
            continue
        if (said := files.edges.end_types) is not None:
            if set(pd.unique(said.ravel())) <= set(types):
                return position
            continue
        if key(table.names[position]) in map(key, _SURE):
            return position
        ends = _types_by_id(nodes, types).reindex(files.edges.ids).to_numpy()[files.edges.ends]
        if np.sum(ends[:, 0] != ends[:, 1]) > 0.9 * len(ends):
            return position
    return None


def _is_called(name: str, usual: str) -> bool:
    """Neo4j's names differ from those of classes only in their punctuation."""
    return name == usual if usual[0] in ":_" else key(name) == key(usual)


def _labelled(files: Files, options: Options, position: int) -> np.ndarray | None:
    """Marks the rows that have a label. None if this column holds the labels."""
    nodes = files.tables["nodes"]
    if "labels" in files.tables:
        return pd.Index(nodes.likely_ids).isin(files.tables["labels"].likely_ids)
    wanted = map(key, options.label_column.split(",")[:1] if options.label_column else LABELS)
    found = [k for name in wanted for k in nodes.frame if key(nodes.table.names[k]) == name]
    if options.label_column and found == [position]:
        return None
    if not (found := [k for k in found if k != position]):
        return None if options.needs_labels else np.zeros(len(nodes.frame), bool)
    cells = values.texts(nodes.frame[found[0]])
    return np.array([cell.lower() not in values.MISSING for cell in cells])


def _types_by_id(nodes: NodeTable, types: np.ndarray) -> pd.Series:
    by_id = pd.Series(types, pd.Index(nodes.likely_ids, dtype=object), dtype=object)
    return by_id[~by_id.index.duplicated()]


def _with_end_types(edges: EdgeList, nodes: NodeTable, types: np.ndarray) -> EdgeList:
    """An end that names no node gets some type, and is found missing there."""
    if edges.end_types is not None:
        if strange := sorted(set(pd.unique(edges.end_types.ravel())) - set(types)):
            raise InputError(
                f"The edges name the type {listed(strange)}, and {nodes.table.path} has "
                f"{listed(pd.unique(types))}. Spell types alike."
            )
        return edges
    by_id = _types_by_id(nodes, types)
    if (differs := by_id[nodes.likely_ids].to_numpy() != types).any():
        raise InputError(
            f"{nodes.table.path}: nodes of several types have the id "
            f"{nodes.likely_ids[differs.argmax()]!r}, so the edges must say which they join. Write "
            "--edges=user:rates:film=FILE, or give them the columns source_type and target_type."
        )
    return edges._replace(
        end_types=by_id.reindex(edges.ids).fillna(types[0]).to_numpy()[edges.ends]
    )
