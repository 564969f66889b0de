"""Reads features that come in a file of their own: an array, JSON, or a table of entries."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.common.wording import count, listed
from jgcn.data import files, text
from jgcn.data.notes import Caution
from jgcn.data.raw import dense
from jgcn.data.readers import matrix_files
from jgcn.data.tables import lists, values
from jgcn.data.tables.nodes import NodeTable


def kind_of(path: Path) -> str:
    """Returns "array", "json" or "table"."""
    if matrix_files.is_matrix(path):
        return "array"
    return (
        "json"
        if re.match(rb"[\xef\xbb\xbf\xff\xfe\0\s]*[{[]", files.read_bytes(path, 64))
        else "table"
    )


def read_array(path: Path) -> Any:
    matrix = matrix_files.read_matrix(path)
    if scipy.sparse.issparse(matrix):
        return scipy.sparse.csr_array(matrix)
    features = dense(f"{path}: the features", matrix[:, None] if matrix.ndim == 1 else matrix)
    if not (is_finite := np.isfinite(features)).all():
        row, column = np.unravel_index(np.argmin(is_finite), features.shape)
        raise InputError(
            f"{path}, row {row}, column {column} (counted from 0): the value is "
            f"{features[row, column]}. Features must be finite in float32, so replace such values."
        )
    return features


class Entries:
    """Features as (id, index, value). `ids` are the nodes that the file names."""

    def __init__(
        self,
        path: Path,
        ids: np.ndarray,
        rows: np.ndarray,
        columns: np.ndarray,
        cells: np.ndarray | None,
    ) -> None:
        self.path, self.ids = path, ids
        self._rows, self._columns, self.cells = rows, columns.astype(np.int64), cells

    def matrix(self, ids: pd.Index, width: int | None, notes: list[str]) -> scipy.sparse.csr_array:
        """Returns [nodes, width]. Without a `width`, the largest index sets it."""
        needed = int(self._columns.max(initial=-1)) + 1
        shape = len(ids), needed if width is None else width
        positions = ids.get_indexer(pd.Index(self.ids, dtype=object))
        absent = np.delete(ids.to_numpy(), positions[positions >= 0])
        if positions.max(initial=-1) < 0:
            raise InputError(
                f"{self.path} names none of the nodes, such as {listed(absent[:3])}. Use the same "
                "ids, or give --id_column."
            )
        if len(absent):
            notes.append(
                Caution.of(
                    f"the features of {count(len(absent), 'node')} are not listed, and count "
                    f"as 0: {listed(absent, 3)}."
                )
            )
        if needed > shape[1]:
            notes.append(
                Caution.of(f"dropped feature indices from {width} up, which training did not see.")
            )
        rows, columns = positions[self._rows], self._columns
        if self.cells is None:
            return lists.multi_hot(rows, columns, shape)
        kept = (rows >= 0) & (columns < shape[1])
        return scipy.sparse.csr_array(
            (self.cells[kept], (rows[kept], columns[kept])), shape, np.float32
        )


def read_json(path: Path, are_indices: bool | None, notes: list[str]) -> Entries:
    """Reads JSON that maps each id to a vector, or to the indices of its features that are 1."""
    content = text.read_text(path, notes)
    with files.reading(path, RecursionError):
        pairs = json.loads(content, object_pairs_hook=tuple)
    fix = 'Write it like {"a": [0, 7], "b": [3]}, or give each node a vector of one length.'
    if not isinstance(pairs, tuple) or not pairs:
        raise InputError(f"{path} must map each node id to its feature indices. {fix}")
    ids = np.array(values.cleaned(name for name, _ in pairs), object)
    if (repeats := pd.Index(ids, dtype=object).duplicated()).any():
        raise InputError(
            f"{path}: the id {ids[repeats][0]!r} is there twice. Give each node one entry."
        )

    def refuse_any(bad: list[bool]) -> None:
        if any(bad):
            raise InputError(
                f"{path}: the entry {ids[bad.index(True)]!r} is not a list of indices from 0. {fix}"
            )

    refuse_any(
        [
            not isinstance(row, list)
            or not all(type(i) in (int, float) and abs(i) < 3e38 for i in row)
            for _, row in pairs
        ]
    )
    rows = [np.array(row, np.float64) for _, row in pairs]
    owners, cells = np.repeat(np.arange(len(rows)), list(map(len, rows))), np.concatenate(rows)
    if are_indices is None:
        are_indices = len(set(map(len, rows))) > 1 or lists.are_indices(rows, in_any_order=True)
    if are_indices:
        refuse_any([bool(_is_no_index(row).any()) for row in rows])
        return Entries(path, ids, owners, cells, None)
    notes.append(f"{path.name} holds vectors of {len(rows[0]):,}.")
    return Entries(path, ids, owners, np.concatenate([np.arange(len(row)) for row in rows]), cells)


def from_long_table(nodes: NodeTable) -> Entries | None:
    """Reads rows of `node_id,feature_id` and perhaps `value`, if that is what the table has."""
    table = nodes.table
    free = [k for k in nodes.frame if k not in nodes.taken]
    rows, ids = pd.factorize(nodes.ids)
    if (
        len(ids) == len(rows)
        or len(free) not in (1, 2)
        or not re.match("(?i)feat|col|attr", table.names[free[0]])
    ):
        return None
    fix = "Give each row a node, a feature's index from 0, and a value."
    columns, *cells = (values.finite_numbers(table, nodes.frame[k], fix) for k in free)
    if (bad := _is_no_index(columns)).any():
        raise InputError(
            f"{table.where(nodes.frame.index[np.argmax(bad)], free[0])} is no index. {fix}"
        )
    entries = pd.DataFrame(np.column_stack([rows, columns, *cells])).drop_duplicates().to_numpy().T
    return Entries(
        table.path, ids, entries[0].astype(int), entries[1], entries[2] if cells else None
    )


def _is_no_index(numbers: np.ndarray) -> np.ndarray:
    return (numbers < 0) | (numbers >= 2**31 - 1) | (np.floor(numbers) < numbers)
