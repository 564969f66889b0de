"""Tables that hold their rows another way round: nodes above edges, or a group with its members."""

import numpy as np
import pandas as pd

from jgcn.data.tables import edges, ids, values
from jgcn.data.tables.base import Table
from jgcn.data.tables.delimited import TextTable


def nodes_and_edges(table: TextTable) -> tuple[Table, Table] | None:
    """Parts a table whose rows have either a node's id or both ends of an edge."""
    if not table.has_header or not table.layout.sample:
        return None
    names = ids.NAMES, (*edges.SOURCES, "start"), (*edges.TARGETS, "end")
    columns = [position for own in names if (position := table.lookup(own)) is not None]
    first = table.layout.sample[0].cells[table.layout.margin :]
    is_filled = [k < len(first) and bool(first[k]) for k in columns]
    if is_filled not in ([True, False, False], [False, True, True]):
        return None
    frame = table.read(range(len(table.names)))
    has_cell = frame.fillna("").ne("")
    is_edge = has_cell[columns[1:]].any(axis=1)
    if is_edge.all() or not is_edge.any():
        return None

    def part(rows: pd.Series, leading: dict[int, str]) -> Table:
        others = [k for k in frame if k not in columns and has_cell[k][rows].any()]
        named = leading | {k: table.names[k] for k in others}
        return Table(table.path, frame.loc[rows, list(named)].set_axis(named.values(), axis=1))

    ends = {columns[1]: "source", columns[2]: "target"}
    return part(~is_edge, {columns[0]: "id"}), part(is_edge, ends)


def memberships(table: Table, graph_ids: set[str]) -> Table | None:
    """A row per node and label, from rows that each have a label and then its nodes."""
    if table.has_header or len(table.names) < 3:
        return None
    top = next(table.chunks([0]), None)
    if top is None or graph_ids.intersection(values.texts(top[0])):
        return None
    frame = table.read(range(len(table.names)))
    cells = np.stack([values.texts(frame[k]) for k in frame], axis=1)
    pairs = pd.DataFrame(
        [(member, group) for group, *members in cells for member in members if member],
        columns=["id", "label"],
        dtype=object,
    )
    are_nodes = len(pairs) and pairs["id"].isin(graph_ids).mean() >= 0.9
    return Table(table.path, pairs) if are_nodes and not pairs.duplicated().any() else None
