"""`--scale_features`: a rule for each column, learned over all nodes and stored as plain JSON.

- standard: mean 0 and standard deviation 1. A constant column becomes 0.
- quantile: the share of the nodes that have a lower value, with ties counting half. It is exact at
  up to 101 stored values, linear between them and constant beyond.
- binary: 1 where the value is not 0.

Sparse stays sparse. In a matrix that is mostly zeros, however it is stored, a column that is mostly
zeros keeps them: standard divides it without centring it, and quantile ranks the sizes of its other
values, which keep their signs.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.data import matrices

_KNOTS = 101
_UNEVEN_RATIO, _LARGE = 100, 10


def learn(kind: str, features: matrices.Matrix) -> dict[str, Any]:
    """`full` lists the columns whose zeros change. The other lists have an item per column."""
    if kind == "binary":
        return {}
    nodes, counts = features.shape[0], _column_sums(features)[0]
    is_full = (2 * counts >= nodes) | (2 * counts.mean() >= nodes)
    rule: dict[str, Any] = {"full": np.flatnonzero(is_full).tolist()}
    found: list[Any] = []
    for full, values in zip(is_full, _columns(_by_column(features, is_full)), strict=True):
        if kind == "quantile":
            found.append(_knots(values if full else np.abs(values)))
        else:
            mean = values.sum(dtype=np.float64) / nodes
            squares = np.square(values - mean).sum() + (nodes - len(values)) * mean**2
            constant = not squares or (full and values.min() == values.max())
            found.append([float(mean * full), 1.0 if constant else float(squares / nodes) ** 0.5])
    return rule | {"columns": found}


def apply(kind: str, rule: Mapping[str, Any], features: matrices.Matrix) -> matrices.Matrix:
    if kind == "binary":
        return (features != 0).astype(np.float32)
    is_full = np.isin(np.arange(features.shape[1]), rule["full"])
    result = _by_column(features, is_full)
    for full, values, (first, second) in zip(
        is_full, _columns(result), rule["columns"], strict=True
    ):
        if not len(values):
            continue
        if kind == "standard":
            with np.errstate(over="ignore"):
                values[:] = (values.astype(np.float64) - first) / second
        elif full:
            values[:] = np.interp(values, first, second)
        else:
            values[:] = np.sign(values) * np.interp(np.abs(values), first or [1], second or [0.5])
    if not np.isfinite(result if isinstance(result, np.ndarray) else result.data).all():
        raise InputError(
            "Scaled as in training, a feature is too large for float32. Check its unit."
        )
    return np.ascontiguousarray(result) if isinstance(result, np.ndarray) else result.tocsr()


def unevenness(features: matrices.Matrix) -> str | None:
    """A clause, if some feature is large and would drown a quarter or more of the others."""
    counts, squares = _column_sums(features)
    if not counts.any():
        return None
    largest = np.sqrt(squares.max() / features.shape[0])
    usual = np.quantile(np.sqrt(squares[counts > 0] / counts[counts > 0]), 0.25, method="lower")
    if largest <= max(_UNEVEN_RATIO * usual, _LARGE):
        return None
    return (
        f"column {squares.argmax() + 1:,} of {len(counts):,} is about {largest:.3g} in size, and "
        f"others {usual:.2g}"
    )


def _column_sums(features: matrices.Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Each column's number of values that are not 0, and the sum of their squares."""
    if isinstance(features, np.ndarray):
        counts = sum(np.count_nonzero(block, axis=0) for block in matrices.blocks(features))
        return np.asarray(counts), np.einsum("ij,ij->j", features, features, dtype=np.float64)
    width, squares = features.shape[1], np.square(features.data, dtype=np.float64)
    columns = features.indices
    return np.bincount(columns, minlength=width), np.bincount(columns, squares, width)


def _by_column(features: matrices.Matrix, is_full: np.ndarray) -> Any:
    """A copy by columns: dense if all are full, and otherwise CSC that stores those whole."""
    if is_full.all():
        return np.array(matrices.dense("Scaled features", features, "Use binary."), order="F")
    cells, nodes, full = scipy.sparse.coo_array(features), features.shape[0], is_full.nonzero()[0]
    rows = np.append(cells.row, np.tile(np.arange(nodes), len(full)))
    columns = np.append(cells.col, np.repeat(full, nodes))
    values = np.pad(cells.data, (0, nodes * len(full)))
    return scipy.sparse.csc_array((values, (rows, columns)), features.shape)


def _columns(matrix: Any) -> Iterator[np.ndarray]:
    """Views of each column's stored values."""
    if isinstance(matrix, np.ndarray):
        return iter(matrix.T)
    return (matrix.data[start:end] for start, end in itertools.pairwise(matrix.indptr.tolist()))


def _knots(values: np.ndarray) -> list[list[float]]:
    """Some of the values, and their shares."""
    ranked = np.sort(values)
    knots = ranked
    if len(ranked) > _KNOTS:
        knots = ranked[np.linspace(0, len(ranked) - 1, _KNOTS).round().astype(int)]
    knots = np.unique(knots)
    below = ranked.searchsorted(knots, "left") + ranked.searchsorted(knots, "right")
    return [knots.tolist(), (below / (2 * len(ranked))).tolist()]
