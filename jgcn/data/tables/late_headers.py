"""Finds the headers that look like data, which only the whole file or the other files give away.

`layout` has judged each table by its first lines. These rules are for what it left open, and
`--header` or `--noheader` overrules them all.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from jgcn.common.wording import listed
from jgcn.data.notes import Caution
from jgcn.data.tables import values
from jgcn.data.tables.base import Table
from jgcn.data.tables.edge_list import EdgeList
from jgcn.data.tables.layout import is_number

_FEWEST_EDGES = 9


def below_counts_or_numbers(edges: EdgeList, path: Path, notes: list[str]) -> EdgeList:
    """Drops a first row that counts the nodes and edges, or is pandas' header `0,1`."""
    ids, ends = edges.ids, edges.ends
    if not edges.is_header_open or len(ends) < _FEWEST_EDGES:
        return edges
    first = ids[ends[0]].tolist()
    is_counts = first[1] == str(len(ends) - 1) and first[0].isdecimal()
    if not is_counts and first != ["0", "1"]:
        return edges
    nodes = np.count_nonzero(np.bincount(ends[1:].ravel()))
    counts_nodes = is_counts and 0 <= int(first[0]) - nodes <= nodes / 4
    is_above_names = nodes == len(ids) - 2 and not is_number(ids[-1])
    if counts_nodes or is_above_names:
        return _below_first_row(edges, path, notes)
    sources = pd.to_numeric(ids[ends[:_FEWEST_EDGES, 0]], errors="coerce")
    if first == ["0", "1"] and path.suffix == ".csv" and (np.diff(sources) < 0).any():
        notes.append(
            Caution.of(
                f"the first row of {path.name}, 0 and 1, was read as an edge. If it is pandas' "
                "header, add --header."
            )
        )
    return edges


def sure_ids(edges: EdgeList) -> np.ndarray:
    """The ids, less those of a first row that may be a header: text that never recurs."""
    ids, ends = edges.ids, edges.ends
    if not edges.is_header_open or len(ends) < 2 or any(map(is_number, ids[:2])):
        return ids
    return ids[2:] if ends[1:].min() == 2 == ends[0, 1] + 1 else ids


def below_unknown_ids(
    edges: EdgeList, path: Path, named: list[np.ndarray], notes: list[str]
) -> EdgeList:
    """Drops a first row of text whose two ids appear nowhere else, in any file."""
    first = edges.ids[:2]
    if len(sure_ids(edges)) == len(edges.ids) or any(one in ids for one in first for ids in named):
        return edges
    if named:
        return _below_first_row(edges, path, notes)
    notes.append(
        Caution.of(
            f"the first row, {listed(first)}, was read as an edge. If it is a header, name its "
            "columns with --source_column and --target_column."
        )
    )
    return edges


def names_no_node(table: Table, ids: pd.Series, graph_ids: set[str]) -> bool:
    """Where all cells are text, only the graph can tell that the first row is no node's."""
    first = values.texts(ids.iloc[:1])[0]
    return table.is_header_open and not is_number(first) and first not in graph_ids


def gives_sizes(frame: pd.DataFrame, width: int) -> bool:
    """As word2vec's files begin."""
    return values.texts(frame.iloc[0, :3]).tolist() == [str(len(frame) - 1), str(width - 1), ""]


def numbers_columns(table: Table, frame: pd.DataFrame, nodes: int) -> bool:
    """As pandas heads an array, here of a row for each of so many nodes."""
    width = len(table.names)
    is_counting = values.texts(frame.iloc[0]).tolist() == list(map(str, range(width)))
    return table.is_header_open and is_counting and (width > 2 or len(frame) == nodes + 1)


def _below_first_row(edges: EdgeList, path: Path, notes: list[str]) -> EdgeList:
    first = listed(edges.ids[edges.ends[0]])
    notes.append(f"Took the first row of {path.name}, {first}, as its header.")
    schemas = (edges.schemas[0]._replace(has_header=True),)
    return edges.take(slice(1, None))._replace(schemas=schemas, is_header_open=False)
