"""A sparse matrix as a pytree, stored so that it and its transpose multiply equally fast."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgcn.common.errors import InputError
from jgcn.graph.row_groups import RowGroups

if TYPE_CHECKING:
    import scipy.sparse

MAX_INDEX = np.iinfo(np.int32).max
# With fewer non-zero features than this share, the sparse product beats the dense one on a CPU.
SPARSE_BELOW = 0.15


class Pattern(NamedTuple):
    """Where a matrix has entries, sorted by row: CSR and COO in one.

    Attributes:
        starts: [rows + 1]. Row r holds the entries `starts[r]` to `starts[r + 1]`.
        rows: [entries], ascending.
        columns: [entries].
    """

    starts: jax.Array
    rows: jax.Array
    columns: jax.Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SparseMatrix:
    """A rectangular sparse matrix. Models take one in place of dense input features.

    Attributes:
        values: [entries], in the order of `pattern`.
        pattern: where the entries are.
        transposed_pattern: where the entries of the transpose are.
        transposed_order: [entries]. The transpose has the values `values[transposed_order]`.
        symmetric: whether the matrix is known to equal its transpose, which saves that gather.
        implementation: the back end of products that leave the choice to the matrix.
        row_groups: of the matrix and of its transpose, for the back end "gather".
        row_order: in which the CPU's fused layers take the rows, so that those with the same
            columns follow each other. It has each once, and may have numbers beyond them.

    >>> import scipy.sparse
    >>> SparseMatrix.from_scipy(scipy.sparse.eye(3, 5)).shape
    (3, 5)
    """

    values: jax.Array
    pattern: Pattern
    transposed_pattern: Pattern
    transposed_order: jax.Array
    symmetric: bool = dataclasses.field(default=False, metadata={"static": True})
    implementation: str = dataclasses.field(default="auto", metadata={"static": True})
    row_groups: tuple[RowGroups, RowGroups] | None = None
    row_order: jax.Array | None = None

    @classmethod
    def from_scipy(cls, matrix: Any) -> SparseMatrix:
        """Copies a SciPy sparse matrix, or the non-zero entries of a dense array, to the device."""
        import scipy.sparse

        csr = scipy.sparse.csr_array(matrix)
        if max(*csr.shape, csr.nnz) >= MAX_INDEX:
            raise InputError(
                f"A matrix of shape {csr.shape} with {csr.nnz:,} entries does not fit 32-bit "
                f"indices. Keep rows, columns and entries below {MAX_INDEX:,}."
            )
        if not csr.has_canonical_format:
            csr = csr.copy()
            csr.sum_duplicates()
        pattern = _pattern(csr.indptr, csr.indices)
        positions = np.arange(csr.nnz, dtype=np.int32)
        by_column = scipy.sparse.csr_array((positions, csr.indices, csr.indptr), csr.shape).tocsc()
        order, columns, starts = by_column.data, by_column.indices, by_column.indptr
        same_pattern = np.array_equal(csr.indptr, starts) and np.array_equal(csr.indices, columns)
        values = csr.data.astype(
            jax.dtypes.canonicalize_dtype(np.result_type(csr.dtype, np.float32))
        )
        return cls(
            values=jax.device_put(values),
            pattern=pattern,
            transposed_pattern=pattern if same_pattern else _pattern(starts, columns),
            transposed_order=jax.device_put(order),
            symmetric=same_pattern and np.array_equal(values, values[order]),
        )

    def to_scipy(self) -> scipy.sparse.csr_array:
        """Returns a copy on the host."""
        import scipy.sparse

        parts = (self.values, self.pattern.columns, self.pattern.starts)
        return scipy.sparse.csr_array(tuple(np.array(part) for part in parts), self.shape)

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.starts.shape[-1] - 1, self.transposed_pattern.starts.shape[-1] - 1

    @property
    def dtype(self) -> jnp.dtype:
        return self.values.dtype

    def with_values(self, values: jax.Array) -> SparseMatrix:
        """Returns the matrix with the same pattern and other values, which may be traced."""
        if values.shape != self.values.shape:
            raise ValueError(f"Expected values of shape {self.values.shape}, got {values.shape}.")
        return dataclasses.replace(self, values=values, symmetric=False)

    def transposed(self) -> SparseMatrix:
        if self.symmetric:
            return self
        order = self.transposed_order
        return dataclasses.replace(
            self,
            values=self.values[order],
            pattern=self.transposed_pattern,
            transposed_pattern=self.pattern,
            row_groups=self.row_groups and self.row_groups[::-1],
            row_order=None,
            transposed_order=jnp.zeros_like(order)
            .at[order]
            .set(jnp.arange(len(order), dtype=order.dtype)),
        )


def _pattern(starts: np.ndarray, columns: np.ndarray) -> Pattern:
    rows = np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))
    return Pattern(*map(jax.device_put, (starts.astype(np.int32), rows, columns.astype(np.int32))))


def with_row_groups(matrix: SparseMatrix) -> SparseMatrix:
    """Their shapes depend on the pattern, so one that is traced or batched gets none."""
    starts = matrix.pattern.starts, matrix.transposed_pattern.starts
    if matrix.row_groups or isinstance(starts[0], jax.core.Tracer) or starts[0].ndim > 1:
        return matrix
    own, other = map(np.asarray, starts)
    first = jax.device_put(RowGroups.of(own))
    second = first if np.array_equal(own, other) else jax.device_put(RowGroups.of(other))
    return dataclasses.replace(matrix, row_groups=(first, second))
