"""Finds what names a node table's rows: the column that matches the edges, or the row numbers."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from jgcn.common.errors import InputError
from jgcn.common.wording import listed
from jgcn.data.checks import likely_cause
from jgcn.data.tables import values
from jgcn.data.tables.base import Table, key

NAMES = ("id", "node_id", "node", "vertex", "vertex_id")
BY_ROW = ("row_from_0", "row_from_1")  # Values of --id_column.

Reading = int | str  # A column's position, or one of `BY_ROW`.


def is_id_name(name: str) -> bool:
    """
    >>> [is_id_name(name) for name in ("facebook_id", "userID", "Index", "h_index", "paid")]
    [True, True, True, False, False]
    """
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [""]
    last = re.fullmatch("(new|old|node|user|item|page|account|customer|[gsu]?u|pm)?id", words[-1])
    return bool(last) or bool(re.fullmatch("(node|row)?(index|idx|key|number)|node|no", key(name)))


def likely_columns(table: Table, stored: str | None) -> list[int]:
    """The columns that are taken for ids unless the edges say otherwise."""
    if (
        usual := table.lookup([stored, *NAMES] if stored and table.has_header else NAMES)
    ) is not None:
        return [usual]
    first = [k for k in range(len(table.names)) if k not in table.row_labels][:1]
    named = [k for k, name in enumerate(table.names) if key(name) == "name"]
    return list(dict.fromkeys([*table.row_labels, *first, *named]))


def numbered(size: int, first: int) -> np.ndarray:
    return (np.arange(size) + first).astype(str).astype(object)


def numbered_as(size: int, ids: set[str], first: int | None) -> tuple[np.ndarray, int | None]:
    """Numbers rows as other files' `ids` do: from 0 or from 1, and with as many zeros in front.

    Also returns where they start, or `first` if the ids do not show it. None then counts from 0.
    """
    spellings = {int(i): i for i in ids if i.isascii() and i.isdecimal() and len(i) < 19}
    if (0 in spellings) != (size in spellings):
        first = int(size in spellings)
    widths = {len(i) for i in spellings.values() if len(i) > 1 and i[0] == "0"}
    width = widths.pop() if len(widths) == 1 else 0
    is_padded = width and all(len(i) >= width for i in ids)
    rows = numbered(size, first or 0)
    return (np.char.zfill(rows.astype(str), width).astype(object) if is_padded else rows), first


def note_order(path: Path, order: np.ndarray, notes: list[str]) -> np.ndarray | None:
    """Says that a file's rows follow the node table. Returns them by id, if they could go so."""
    notes.append(f"Row k of {path.name} goes to the k-th row of the node table.")
    for first in (0, 1):
        numbers = numbered(len(order), first)
        if set(numbers) == set(order) and (numbers != order).any():
            return order.astype(int) - first
    return None


def span(graph_ids: set[str]) -> tuple[int, int] | None:
    """The smallest and the largest id, if all could be row numbers."""
    if not graph_ids or not all(re.fullmatch("0|[1-9][0-9]{0,9}", i) for i in graph_ids):
        return None
    return min(map(int, graph_ids)), max(map(int, graph_ids))


def by_row(table: Table, rows: int, graph_ids: set[str], first: int | None) -> list[str]:
    """The ways to number the rows that give every id in the edges a row."""
    if (ends := span(graph_ids)) is None:
        return []
    rows = rows if ends[1] < rows + min(ends[0], 1) else int(table.row_numbers()[-1]) + 1
    fits = [k for k in (0, 1) if k <= ends[0] and ends[1] < rows + k]
    return [BY_ROW[k] for k in ([first] if first in fits else fits)]


def choose(
    table: Table,
    frame: pd.DataFrame,
    likely: list[int],
    graph_ids: set[str],
    first: int | None,
    may_repeat: bool,
    allow_unmatched: bool,
    notes: list[str],
) -> Reading:
    """Takes the one reading that fits the edges, or refuses.

    Args:
        likely: from `likely_columns`, and read as text in `frame`.
        first: the number of the first row, if the format or the training graph tells.
        may_repeat: whether an id may have several rows.
    """
    own = {k: set(values.texts(frame[k]).tolist()) for k in likely}
    matches = {k: len(own[k] & graph_ids) for k in likely}
    usual = max(likely, key=matches.__getitem__)
    name, found, rows = table.names[usual], matches[usual], len(frame)
    is_named = table.has_header and is_id_name(name)
    if not graph_ids:
        return (
            usual if first is None and (is_named or len(own[usual]) == rows) else BY_ROW[first or 0]
        )
    size = len(own[usual]) if is_named or (may_repeat and len(own[usual]) > 2) else rows
    fit = found / min(size, len(graph_ids))
    if fit == 1:
        return usual

    rivals: list[Reading] = [*_rival_columns(table, frame, usual, graph_ids)]
    numberings = by_row(table, rows, graph_ids, first)
    examples = (
        f"{table.path} has {listed(values.texts(frame[usual].iloc[:3]))} in column {name!r}, and "
        f"the edges have {listed(sorted(graph_ids, key=lambda i: (len(i), i))[:3])}"
    )
    if fit >= 0.5 and (is_named or len(own[usual]) > 0.9 * rows or may_repeat or not numberings):
        ends = span(own[usual])
        is_shifted = ends is not None and ends[0] <= 1 and ends[1] - ends[0] + 1 == rows
        better = [r for r in rivals if is_id_name(table.names[int(r)])] or (
            [*rivals, *numberings] if is_shifted else []
        )
        if not better:
            return usual
        rivals = [usual, better[0]]
    elif not rivals and (not is_named or len(graph_ids) >= 0.9 * rows):
        rivals += numberings
    flags = [f"--id_column={table.names[r] or r + 1 if isinstance(r, int) else r}" for r in rivals]
    if len(rivals) > 1:
        raise InputError(
            f"{examples}. Its rows can be matched to them in several ways: give "
            f"{' or '.join(flags)}."
        )
    if rivals:
        if isinstance(rivals[0], int):
            how = f"its ids are from column {table.names[rivals[0]]!r}"
        else:
            how = f"row k is node k, counted from {rivals[0][-1]}"
        notes.append(
            f"To match {table.path.name} to the edges, {how}. --id_column chooses otherwise."
        )
        return rivals[0]
    if not found or (fit < 0.5 and not allow_unmatched):
        fix = "give --id_column, or add --allow_unmatched" if found else "or give --id_column"
        raise InputError(
            f"{examples}: {f'only {fit:.0%}' if found else 'none'} of the ids match"
            f"{likely_cause(own[usual], graph_ids)}. Spell ids alike, {fix}."
        )
    return usual


def _rival_columns(table: Table, frame: pd.DataFrame, usual: int, graph_ids: set[str]) -> list[int]:
    """Other columns without repeats that hold the edges' ids. Equal ones count once."""
    unique = [k for k in frame if k != usual and _may_be_ids(frame[k])]
    frame = table.read(unique).loc[frame.index] if unique else frame
    rivals: dict[tuple[str, ...], int] = {}
    for k in unique:
        cells = values.texts(frame[k])
        found = len(graph_ids.intersection(cells))
        counts_rows = cells.tolist() in (
            [str(r + first) for r in range(len(cells))] for first in (0, 1)
        )
        is_part = is_id_name(table.names[k]) and not counts_rows and found == len(cells)
        if is_part or found >= (1 if counts_rows else 0.95) * len(graph_ids):
            rivals.setdefault(tuple(cells), k)
    named = [k for k in rivals.values() if k not in table.row_labels]
    return named or list(rivals.values())


def _may_be_ids(column: pd.Series) -> bool:
    if column.dtype.kind in "biuf":
        return column.is_unique and bool(column.astype(float).mod(1).eq(0).all())
    return isinstance(column.iloc[0], str | int) and len(set(values.texts(column))) == len(column)
