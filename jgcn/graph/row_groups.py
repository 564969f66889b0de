"""A sparse matrix's rows, cut into groups of a few sizes, so that they sum without a scatter.

A row that fits one group gets the least power of two that holds it. A longer one is cut into groups
of the largest size, whose sums lie side by side and are a row of the next level.
"""

from typing import Any, NamedTuple

import numpy as np

LEAST_LIMIT = 16


class Bucket(NamedTuple):
    """Groups of consecutive terms, each [groups]: their first term, and how many they have."""

    first: Any
    count: Any


class RowGroups(NamedTuple):
    """The terms of the first level are the matrix's entries.

    Attributes:
        levels: the buckets of each, by size. The sums of its largest are the next level's terms.
        positions: [rows]. Each row's place among the sums of all buckets, by level and size.
    """

    levels: tuple[dict[int, Bucket], ...]
    positions: Any

    @classmethod
    def of(cls, starts: np.ndarray) -> "RowGroups":
        """From the row starts of a CSR matrix."""
        rows, first, count = np.arange(len(starts) - 1), starts[:-1], np.diff(starts)
        # Groups that hold the mean row are at most twice as many as the rows.
        limit = max(LEAST_LIMIT, int(_power_of_two(starts[-1] / max(len(rows), 1))))
        levels, positions, sums = [], np.zeros(len(rows), np.int32), 0
        while len(rows):
            sizes, level = np.minimum(_power_of_two(count), limit), {}
            for size in np.unique(sizes).tolist():
                own = np.flatnonzero(sizes == size)
                parts = np.maximum(-(-count[own] // size), 1)
                before = np.cumsum(parts) - parts
                owner = np.repeat(own, parts)
                skipped = size * (np.arange(len(owner)) - np.repeat(before, parts))
                bucket = first[owner] + skipped, np.minimum(count[owner] - skipped, size)
                level[size] = Bucket(*(part.astype(np.int32) for part in bucket))
                positions[rows[own]] = sums + before
                sums += len(owner)
            levels.append(level)
            rows, first, count = (part[parts > 1] for part in (rows[own], before, parts))
            limit = LEAST_LIMIT
        return cls(tuple(levels), positions)


def _power_of_two(least: Any) -> np.ndarray:
    return 2 ** np.ceil(np.log2(np.maximum(least, 1))).astype(np.int64)
