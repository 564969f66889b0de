"""Reads an edge list in chunks, in time and memory linear in its length."""

import contextlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from jgcn.data import files
from jgcn.data.options import Options
from jgcn.data.tables import numbering, values
from jgcn.data.tables.base import Table
from jgcn.data.tables.layout import is_number, key
from jgcn.data.tables.table import open_table
from jgcn.errors import InputError

_SOURCES = (
    "source",
    "src",
    "from",
    "sender",
    "source_id",
    "from_id",
    "FromNodeId",
    "node1",
    "id1",
    "start_id",
)
_TARGETS = (
    "target",
    "dst",
    "to",
    "receiver",
    "target_id",
    "to_id",
    "ToNodeId",
    "node2",
    "id2",
    "end_id",
    "dest",
    "destination",
)
_WEIGHTS = ("weight", "weights")


class EdgeList(NamedTuple):
    """`ends` is [edges, 2] of positions in `ids`."""

    ids: np.ndarray
    ends: np.ndarray
    weights: np.ndarray | None
    has_header: bool

    @property
    def sure_ids(self) -> np.ndarray:
        """The ids, less those of a first row that may be a header: text that never recurs."""
        if self.has_header or len(self.ends) < 2 or any(map(is_number, self.ids[:2])):
            return self.ids
        return self.ids[2:] if self.ends[1:].min() == 2 == self.ends[0, 1] + 1 else self.ids


def read_edges(path: Path, options: Options, notes: list[str]) -> EdgeList:
    asked = (options.source_column, options.target_column, options.weight_column)
    table = open_table(path, (*asked, *_SOURCES, *_TARGETS, *_WEIGHTS), notes)
    weight = _weight_column(table, options, notes)
    columns = _end_columns(table, options, weight, notes)

    codes, spellings, weights = _scan(table, columns, weight)
    merged, ids = pd.factorize(np.array(values.cleaned(spellings), object))
    ends = merged.astype(np.int32)[codes].reshape(-1, 2)

    def where(index: int) -> str:
        row, side = divmod(int(np.argmax(ends == index)), 2)
        return table.where(row, columns[side])

    values.check_ids(ids, where)
    return EdgeList(ids, ends, weights, table.has_header)


def _weight_column(table: Table, options: Options, notes: list[str]) -> int | None:
    has_third = not table.has_header and len(table.names) > 2
    if options.weight_column:
        if has_third and options.weight_column in _WEIGHTS:
            return 2
        return table.find(options.weight_column, "--weight_column")
    if (usual := 2 if has_third else table.lookup(_WEIGHTS)) is not None:
        notes.append(
            f"Edges are unweighted. To weight them, add --weight_column={table.names[usual]}."
        )
    return None


def _end_columns(table: Table, options: Options, weight: int | None, notes: list[str]) -> list[int]:
    ends = [
        table.find(asked, flag) if asked else table.lookup(usual)
        for asked, flag, usual in (
            (options.source_column, "--source_column", _SOURCES),
            (options.target_column, "--target_column", _TARGETS),
        )
    ]
    taken = (*ends, weight, table.lookup(_WEIGHTS))
    spare = [k for k in range(len(table.names)) if k not in (*taken, *table.row_labels)]
    if len(spare) > 2 and key(table.names[spare[0]]) in ("id", "edgeid", "index"):
        del spare[0]
    if len(spare) < ends.count(None) or (ends[0] is not None and ends[0] == ends[1]):
        raise InputError(
            f"{table.path} needs two columns of node ids, for where edges start and end. Part them "
            "by commas, semicolons, tabs or spaces, and name them with --source_column and "
            "--target_column."
        )
    is_guess = None in ends and table.has_header and len(spare) > ends.count(None)
    source, target = (spare.pop(0) if end is None else end for end in ends)
    if is_guess:
        notes.append(
            f"Warning: edges were taken to run from {table.names[source]!r} to "
            f"{table.names[target]!r}. If they do not, give --source_column and --target_column."
        )
    return [source, target]


def _scan(
    table: Table, columns: list[int], weight: int | None
) -> tuple[np.ndarray, list, np.ndarray | None]:
    """Returns each end's position among the ids as spelt, those ids, and the weights."""

    def scan(numbers: numbering.ByHash | numbering.ByValue, text_type: str) -> tuple:
        codes, weights = [], []
        for frame in table.chunks(columns, text_type):
            codes.append(numbers.add([frame[column].to_numpy() for column in columns]))
            if weight is not None:
                weights.append(_weights(table, frame[weight]))
        return np.concatenate(codes), numbers.distinct(), np.hstack(weights) if weights else None

    for text_type in ("S16", "S48"):
        with contextlib.suppress(numbering.Unsuitable):
            return scan(numbering.ByHash(), text_type)
    with files.reading(table.path, TypeError):  # Parquet's lists cannot be ids.
        return scan(numbering.ByValue(), "O")


def _weights(table: Table, column: pd.Series) -> np.ndarray:
    fix = "Give every edge a weight of 0 or more, or leave out --weight_column."
    weights = values.finite_numbers(table, column, fix)
    if (weights < 0).any():
        first = np.argmax(weights < 0)
        where = table.where(column.index[first], column.name)
        raise InputError(f"{where}: the weight {weights[first]:g} is negative. {fix}")
    return weights
