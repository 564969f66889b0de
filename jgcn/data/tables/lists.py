"""Cells that hold several values: vectors, lists of feature indices, and lists of words."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from jgcn.data.labels import as_text
from jgcn.data.tables import values

_NUMBER = re.compile(r"(?i)[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|[-+]?inf|\.\.\.")
_BRACKETS = re.compile(r"(?s)(?:array\(|tensor\(|c)?[\[({]+(.*?)[\])}]+(?:, \w+=[\w.]+\))?")
_INTERVAL = re.compile(r"\([^,]+,[^,]+\]|\[[^,]+,[^,]+\)")
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^,;|\s](?:[^,;|]*[^,;|\s])?)""")


def is_list(cell: object) -> bool:
    """Whether a cell is a list, or is written in brackets as one."""
    if isinstance(cell, str):
        return (
            cell[:1] in "[{" and bool(_BRACKETS.fullmatch(cell)) and not _INTERVAL.fullmatch(cell)
        )
    return isinstance(cell, list | tuple | np.ndarray)


def words(cell: Any) -> list[str]:
    """The items of a list.

    >>> words("['oak', 'red ash']"), words("[oak; elm]")
    (['oak', 'red ash'], ['oak', 'elm'])
    """
    if not isinstance(cell, str):
        return [as_text(item) for item in cell] if is_list(cell) else [as_text(cell)]
    return ["".join(found) for found in _ITEM.findall(cell[1:-1])] if is_list(cell) else [cell]


def _items(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell if is_list(cell) else None if pd.isna(cell) else [cell]
    if (cell := cell.strip()).lower() in values.MISSING:
        return None
    inner = match[1] if (match := _BRACKETS.fullmatch(cell)) else cell
    return re.sub(r"[,;|]|np\.\w+\(|(?<=\d)\)", " ", inner).split()


def hold_numbers(column: pd.Series) -> bool:
    """Whether the cells are lists of numbers, by a sample."""
    sample = column.iloc[:: 1 + len(column) // 200]
    if any(isinstance(cell, str) and _INTERVAL.fullmatch(cell) for cell in sample):
        return False
    rows = [row for row in map(_items, sample) if row is not None]
    is_plural = any(len(row) > 1 for row in rows) or any(map(is_list, sample))
    items = [as_text(item) for row in rows for item in row[:20]]
    return is_plural and bool(items) and all(_NUMBER.fullmatch(item) or not item for item in items)


def numbers(cell: Any) -> np.ndarray | None:
    """A cell's numbers, or None if it is blank. Raises a `ValueError` if it holds anything else."""
    if (items := _items(cell)) is None:
        return None
    try:
        row = np.array(items, np.float64)
    except (TypeError, OverflowError):
        raise ValueError(cell) from None
    if row.ndim != 1 or (abs(row) > np.finfo(np.float32).max).any():
        raise ValueError(cell)
    return row


def are_indices(rows: Sequence[np.ndarray], in_any_order: bool = False) -> bool:
    """Whether lists say which features are 1. Equally long ones must ascend, or else not repeat."""
    if not all(((row >= 0) & (row < 2**53) & (np.floor(row) == row)).all() for row in rows):
        return False
    if len(set(map(len, rows))) > 1:
        return max(row.max(initial=0) for row in rows) > 1 or max(map(len, rows)) <= 2
    if in_any_order:
        return sum(len(np.unique(row)) >= 0.75 * len(row) for row in rows) > len(rows) / 2
    return len(rows[0]) > 1 and all((np.diff(row) > 0).all() for row in rows)


def multi_hot(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> scipy.sparse.csr_array:
    """Returns a matrix with a 1 at each (row, column) that lies within it."""
    kept = (rows >= 0) & (columns >= 0) & (columns < shape[1])
    entries = np.ones(kept.sum(), bool), (rows[kept], columns[kept])
    return scipy.sparse.csr_array(entries, shape).astype(np.float32)
