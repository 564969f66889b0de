"""Numbers node ids in the order in which they first appear, a chunk of rows at a time."""

import collections
import itertools

import numpy as np
import pandas as pd

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # Odd, so that it maps 64-bit words one to one.


class Unsuitable(Exception):
    """These ids need `ByValue`."""


class ByHash:
    """For integers and fixed-width bytes. It makes no Python object per cell, so it is fast."""

    def __init__(self) -> None:
        self._hashes = pd.Index([], dtype=np.uint64)
        self._distinct: np.ndarray | None = None

    def add(self, columns: list[np.ndarray]) -> np.ndarray:
        """Returns the number of each cell, row by row."""
        if {column.dtype.kind for column in columns} not in ({"i"}, {"S"}):
            raise Unsuitable
        cells = np.stack(columns, axis=1).ravel()
        if cells.dtype.kind == "i":
            cells = cells.astype(np.int64)
        elif cells.itemsize % 8 or cells.view(np.uint8)[cells.itemsize - 1 :: cells.itemsize].any():
            raise Unsuitable  # An id that fills the width may have been cut.
        hashes = np.zeros(len(cells), np.uint64)
        for word in _words(cells).T:
            hashes = (hashes ^ word) * _MULTIPLIER
            hashes ^= hashes >> np.uint64(32)

        numbers = self._hashes.get_indexer(hashes)
        new = np.flatnonzero(numbers < 0)
        if self._distinct is None or len(new):
            codes, new_hashes = pd.factorize(hashes[new])
            numbers[new] = len(self._hashes) + codes
            distinct = np.empty(len(new_hashes), cells.dtype)
            distinct[codes] = cells[new]
            self._hashes = self._hashes.append(pd.Index(new_hashes))
            known = [] if self._distinct is None else [self._distinct]
            self._distinct = np.concatenate([*known, distinct])
        if not np.array_equal(_words(self._distinct.take(numbers)), _words(cells)):
            raise Unsuitable  # Two ids share a hash.
        return numbers.astype(np.int32)

    def distinct(self) -> list[str]:
        if self._distinct is None:
            return []
        spell = bytes.decode if self._distinct.dtype.kind == "S" else str
        return list(map(spell, self._distinct.tolist()))


class ByValue:
    """For ids of any length and type."""

    def __init__(self) -> None:
        self._numbers: dict[object, int] = collections.defaultdict(itertools.count().__next__)

    def add(self, columns: list[np.ndarray]) -> np.ndarray:
        cells = np.stack([column.astype(object) for column in columns], axis=1).ravel()
        return np.fromiter(map(self._numbers.__getitem__, cells), np.int32, len(cells))

    def distinct(self) -> list[object]:
        return list(self._numbers)


def _words(cells: np.ndarray) -> np.ndarray:
    return cells.view(np.uint64).reshape(len(cells), -1)
