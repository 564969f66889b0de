"""Feature matrices, dense or CSR. The same numbers give the same results in either form."""

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse

from jgcn.data import limits

Matrix: TypeAlias = np.ndarray | scipy.sparse.csr_array

_CACHED_CELLS, _BLOCK_CELLS, _LEAST_SHARED_CELLS = 2**16, 2**20, 2**24
_ALIGNMENT = 64  # Bytes.
# Beyond both, a matrix is hashed and summed by its non-zero entries. Fingerprints depend on these.
_VAST_CELLS, _VAST_COLUMNS = 2**32, 2**12


def canonical(matrix: Any, dtype: Any = None) -> scipy.sparse.csr_array:
    """Returns a copy as CSR, with sorted columns and without repeats or stored zeros."""
    matrix = scipy.sparse.csr_array(matrix.copy().astype(dtype or matrix.dtype, copy=False))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def dense(what: str, matrix: Matrix, fix: str) -> np.ndarray:
    if isinstance(matrix, np.ndarray):
        return matrix
    limits.check_dense(what, matrix.shape, fix)
    return matrix.toarray()


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An empty array that JAX can take without a copy, on a CPU."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


def shareable(matrix: Matrix) -> Matrix:
    """A large dense one is moved to where training needs no copy of it."""
    if not isinstance(matrix, np.ndarray) or matrix.size < _LEAST_SHARED_CELLS:
        return matrix
    moved = aligned(matrix.shape, matrix.dtype)
    moved[:] = matrix
    return moved


def side_by_side(blocks: list[Any]) -> Any:
    """Joins blocks of features, as a sparse matrix if most of them are zeros of sparse ones."""
    if len(blocks) < 2:
        return blocks[0] if blocks else None
    shape = blocks[0].shape[0], sum(block.shape[1] for block in blocks)
    if sum(block.size for block in blocks) < shape[0] * shape[1] / 4:
        return scipy.sparse.hstack(list(map(scipy.sparse.csr_array, blocks)), "csr", np.float32)
    limits.check_dense("The features", shape)
    return np.hstack(
        [b.toarray() if scipy.sparse.issparse(b) else b for b in blocks], dtype=np.float32
    )


def count_nonzero(matrix: Matrix) -> int:
    return int(np.count_nonzero(matrix.data if scipy.sparse.issparse(matrix) else matrix))


def row_ranges(matrix: Matrix, cells: int = _BLOCK_CELLS) -> list[slice]:
    step = max(cells // max(math.prod(matrix.shape[1:]), 1), 1)
    return [slice(start, start + step) for start in range(0, matrix.shape[0], step)]


def by_rows(function: Callable[[np.ndarray], np.ndarray], array: np.ndarray) -> np.ndarray:
    """`function(array)`, for one that treats each row alone. Its own arrays stay in the cache."""
    if len(ranges := row_ranges(array, _CACHED_CELLS)) < 2:
        return function(array)
    first = function(array[ranges[0]])
    found = np.empty((len(array), *first.shape[1:]), first.dtype)
    for rows in ranges:
        found[rows] = function(array[rows]) if rows.start else first
    return found


def blocks(matrix: Matrix) -> Iterator[np.ndarray]:
    """The rows, a few megabytes at a time, dense and in float32."""
    for rows in row_ranges(matrix):
        block: Any = matrix[rows]
        yield np.ascontiguousarray(
            block.toarray() if scipy.sparse.issparse(block) else block, "<f4"
        )


def entries(matrix: Matrix) -> list[np.ndarray]:
    """The parts of the CSR form, in types that are the same on every machine."""
    csr = canonical(scipy.sparse.csr_array(matrix), np.float32)
    return [csr.indptr.astype("<i8"), csr.indices.astype("<i4"), csr.data.astype("<f4")]


def is_vast(matrix: Matrix) -> bool:
    """Whether it has so many cells, 17 GB of them, that its zeros are never visited."""
    rows, columns = map(int, matrix.shape)
    return rows * columns > _VAST_CELLS and columns > _VAST_COLUMNS


def row_normalized(matrix: Matrix) -> Matrix:
    """Divides each row by the sum of its absolute values."""
    if is_vast(matrix):
        sums = abs(scipy.sparse.csr_array(matrix)).sum(axis=1)
    else:  # How NumPy rounds a sum depends on where the zeros are.
        sums = np.concatenate([np.abs(block).sum(axis=1) for block in blocks(matrix)])
    sums = np.where(sums > 0, sums, 1)
    if isinstance(matrix, np.ndarray):
        return matrix / sums[:, None]
    values = matrix.data / np.repeat(sums, np.diff(matrix.indptr))
    return scipy.sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
