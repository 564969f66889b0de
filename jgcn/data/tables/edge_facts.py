"""Finds what an edge list's other columns say: each edge's type and time, and its numbers."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from jgcn.common.errors import InputError
from jgcn.data import recipes
from jgcn.data.notes import Caution
from jgcn.data.options import NO_COLUMN, Options
from jgcn.data.schema import Role
from jgcn.data.tables import dates, ids, values
from jgcn.data.tables.base import Table, key

TYPE_NAMES = (
    *("edge_type", "etype", "relation", "relation_type", "relationship", "relationship_type"),
    *("rel", "rel_type", "interaction", "predicate", "type", "label"),
)
_END_TYPES = (
    ("source_type", "src_type", "from_type", "start_type", "head_type"),
    ("target_type", "dst_type", "to_type", "end_type", "tail_type"),
)
_DIRECTIONS = {"directed", "undirected", "mutual", ""}  # Gephi's column "Type".
_MOST_TYPES = 64  # In a column that the user has not named.


class Facts(NamedTuple):
    """Each array has an item per row.

    Attributes:
        columns: by name: numbers, or text as it was written.
        roles: by position, of the columns that are more than a value to learn from.
        types: as text.
        times: as `dates.times` gives them.
        end_types: [rows, 2] of text.
        is_undirected: whether a column says so of every row.
    """

    columns: dict[str, np.ndarray]
    roles: dict[int, Role]
    types: np.ndarray | None = None
    times: np.ndarray | None = None
    end_types: np.ndarray | None = None
    is_undirected: bool = False


def read(
    table: Table, cells: Mapping[int, np.ndarray], options: Options, notes: list[str]
) -> Facts:
    """`cells` are the columns beside the ends, by position."""
    series = {k: pd.Series(own, name=k, dtype=own.dtype, copy=False) for k, own in cells.items()}
    excluded = {key(name) for name in options.exclude_columns}
    roles = {k: Role.EXCLUDED for k in series if key(table.names[k]) in excluded}
    found = Facts({}, roles)

    def free() -> dict[int, pd.Series]:
        return {k: own for k, own in series.items() if k not in roles}

    ends = [_named(table, free(), names) for names in _END_TYPES]
    if all(ends):
        roles |= {own[0]: Role.NODE_TYPE for own in ends}
        found = found._replace(end_types=np.stack([values.texts(series[e[0]]) for e in ends], 1))
    for k in _named(table, free(), ["type"]):
        if (said := set(map(str.lower, set(values.texts(series[k]))))) <= _DIRECTIONS:
            roles[k] = Role.DIRECTION
            found = found._replace(is_undirected=not said & {"directed", ""})
    if (position := _type_column(table, free(), options)) is not None:
        roles[position] = Role.EDGE_TYPE
        found = found._replace(types=values.texts(series[position]))
    if (position := _time_column(table, free(), options)) is not None:
        roles[position] = Role.EDGE_TIME
        found = found._replace(times=_times(table, series[position], options, notes))
    for k, own in series.items():
        name = table.names[k]
        if key(name) in map(key, options.categorical_columns):
            found.columns[name] = values.texts(own)
            continue
        if k not in roles and _names_rows(name, own):
            roles[k] = Role.LEFT_OUT
        found.columns[name] = cells[k] if k in roles else _as_numbers(table, own, notes)
    return found


def _named(table: Table, free: Mapping[int, pd.Series], names: tuple[str, ...] | list[str]) -> list:
    return [k for name in names for k in free if key(table.names[k]) == key(name)]


def _asked(table: Table, free: Mapping[int, pd.Series], name: str, flag: str) -> int | None:
    if name == NO_COLUMN:
        return None
    if (position := table.find(name, flag)) not in free:
        raise InputError(
            f"{table.path}: column {table.names[position]!r} has another job. Give {flag} another."
        )
    return position


def _type_column(table: Table, free: Mapping[int, pd.Series], options: Options) -> int | None:
    if options.edge_type_column:
        return _asked(table, free, options.edge_type_column, "--edge_type_column")
    # A number under the name "label" may be a score, or what is to be predicted.
    usual = (
        k
        for k in _named(table, free, TYPE_NAMES)
        if key(table.names[k]) != "label" or not values.is_numeric(free[k])
    )
    return next((k for k in usual if len(set(values.texts(free[k]))) <= _MOST_TYPES), None)


def _time_column(table: Table, free: Mapping[int, pd.Series], options: Options) -> int | None:
    if options.edge_time_column:
        return _asked(table, free, options.edge_time_column, "--edge_time_column")
    return dates.time_column(table, free)


def _times(
    table: Table, column: pd.Series, options: Options, notes: list[str]
) -> np.ndarray | None:
    """Without the times, a split by time would see later edges."""
    try:
        return dates.times(table, column)
    except InputError as error:
        if options.edge_time_column or recipes.parse_split(options.split).column:
            raise
        notes.append(Caution.of(f"the edges' times are not used. {error}"))
        return None


def _as_numbers(table: Table, column: pd.Series, notes: list[str]) -> np.ndarray:
    """A column that cannot be read as numbers stays text."""
    if column.dtype.kind == "O" and len(column) and values.is_numeric(column):
        try:
            return values.numbers(table, column, "Mend the cell, or clear it.")
        except InputError as error:
            notes.append(Caution.of(f"a column of the edges is not read as numbers. {error}"))
    return column.to_numpy()


def _names_rows(name: str, column: pd.Series) -> bool:
    """Ids and further dates are nothing to average."""
    is_id = ids.is_id_name(name) or bool(re.fullmatch("(edge|tx|txn|transaction)(id)?", key(name)))
    return (is_id and column.dtype.kind in "iuf") or dates.are_dates(column)
