"""The back end for a graph that outgrows one device: P's rows are split over a mesh.

Outside the product, nodes keep their numbers and are split into equal ranges, so dropout and batch
statistics need no care. Such ranges differ much in their edges. So the product first deals each
range's nodes out to all devices by degree. Then the blocks of x go round a ring, and each device
multiplies each by its block of P. No device ever holds an array with a row for every node.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from jgcn.graph.sparse import Pattern, SparseMatrix
from jgcn.ops.product import multiply

AXIS = "nodes"


class Block(NamedTuple):
    """Square blocks of P on leading axes, padded to one length with entries in column -1.

    `positions` gives each entry's place among all of P's.
    """

    matrix: SparseMatrix
    positions: Any


class Shards(NamedTuple):
    """What the devices hold, each at its index of the leading axis.

    Attributes:
        dealing: [devices, rows]. The order in which a device's nodes are dealt out.
        undealing: its inverse.
        own: [devices, …]. The blocks on the diagonal. They hold the loops, and so are larger.
        others: [devices, devices − 1, …]. The blocks to their right, going round.
    """

    dealing: Any
    undealing: Any
    own: Block
    others: Block


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class ShardedMatrix(SparseMatrix):
    """P with its shards. `revalued` says that `values` have replaced those in the shards."""

    shards: Shards
    mesh: Mesh = dataclasses.field(metadata={"static": True})
    revalued: bool = dataclasses.field(default=False, metadata={"static": True})

    def with_values(self, values: jax.Array) -> ShardedMatrix:
        matrix: Any = SparseMatrix.with_values(self, values)
        return dataclasses.replace(matrix, revalued=True)

    def transposed(self) -> SparseMatrix:
        return without_shards(self).transposed()


def without_shards(matrix: SparseMatrix) -> SparseMatrix:
    fields = dataclasses.fields(SparseMatrix)
    return SparseMatrix(*(getattr(matrix, field.name) for field in fields))


def multiply_sharded(matrix: ShardedMatrix, x: jax.Array, implementation: str) -> jax.Array:
    """Returns `matrix @ x`, with both split by rows over the matrix's mesh."""
    count, by_rows = matrix.mesh.size, PartitionSpec(AXIS)
    chosen = matrix.implementation if implementation == "auto" else implementation
    product = jax.shard_map(
        functools.partial(_on_one_device, count, chosen),
        mesh=matrix.mesh,
        in_specs=(by_rows, PartitionSpec(), by_rows),
        out_specs=by_rows,
        check_vma=False,
    )
    values = matrix.values if matrix.revalued else None
    return product(matrix.shards, values, jnp.pad(x, ((0, -len(x) % count), (0, 0))))[: len(x)]


def block_rows(num_nodes: int, count: int) -> int:
    """A device's share of the nodes, rounded up so that it can be dealt out evenly."""
    return -(-num_nodes // count**2) * count


def split(matrix: SparseMatrix, count: int) -> Shards:
    """Cuts a square matrix for `count` devices, on the host."""
    import scipy.sparse

    _, rows, columns = map(np.asarray, matrix.pattern)
    num_nodes, size = matrix.shape[0], block_rows(matrix.shape[0], count)
    degrees = sum(np.bincount(ends, minlength=num_nodes) for ends in (rows, columns))
    dealing, places = _deal(np.asarray(degrees), count)
    numbers = np.arange(1, len(rows) + 1, dtype=np.int32)
    dealt = scipy.sparse.csr_array((numbers, (places[rows], places[columns])), (count * size,) * 2)

    def blocks_of(device: int) -> list[scipy.sparse.csr_array]:
        band = dealt[device * size : (device + 1) * size]
        starts = (np.arange(device, device + count) % count) * size
        return [band[:, start : start + size] for start in starts]

    grid, values = [blocks_of(device) for device in range(count)], np.asarray(matrix.values)
    own = _stacked([row[0] for row in grid], values, (count,))
    others = _stacked([b for row in grid for b in row[1:]], values, (count, count - 1))
    return Shards(dealing, np.argsort(dealing).astype(np.int32), own, others)


def _deal(degrees: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the order of dealing, and where each node ends up.

    A range's nodes go out by falling degree, to and fro, and each range starts at another device.
    """
    share, size = -(-len(degrees) // count), block_rows(len(degrees), count)
    padded = np.pad(degrees, (0, share * count - len(degrees))).reshape(count, share)
    ranked = np.argsort(-np.pad(padded, ((0, 0), (0, size - share))), kind="stable")
    rounds = ranked.reshape(count, -1, count).astype(np.int32)
    rounds[:, 1::2] = rounds[:, 1::2, ::-1].copy()
    hands = np.stack([np.sort(np.roll(own, d, axis=1).T) for d, own in enumerate(rounds)])
    places = np.empty((count, size), np.int32)
    arrivals = np.arange(count * size).reshape(hands.shape).swapaxes(0, 1)
    np.put_along_axis(places, hands.reshape(count, -1), arrivals.reshape(count, -1), axis=1)
    return hands.reshape(count, -1), places[:, :share].ravel()[: len(degrees)]


def _stacked(blocks: list[Any], values: np.ndarray, leading: tuple[int, ...]) -> Block:
    """The blocks' data are positions in `values`, counted from 1."""
    length = max(1, *(block.nnz for block in blocks))

    def filled(entries: np.ndarray, filler: int) -> np.ndarray:
        return np.pad(entries, (0, length - len(entries)), constant_values=filler).astype(np.int32)

    def pattern(packed: Any) -> Pattern:
        size = packed.shape[0]
        rows = np.repeat(np.arange(size), np.diff(packed.indptr))
        parts: Any = (
            packed.indptr.astype(np.int32),
            filled(rows, size - 1),
            filled(packed.indices, -1),
        )
        return Pattern(*parts)

    def one(block: Any) -> Block:
        positions, numbered = filled(block.data - 1, 0), block.copy()
        numbered.data = np.arange(block.nnz)
        flipped = numbered.tocsc()
        parts: Any = values[positions], pattern(block), pattern(flipped), filled(flipped.data, 0)
        return Block(SparseMatrix(*parts), positions)

    return jax.tree.map(lambda *a: np.stack(a).reshape(*leading, -1), *map(one, blocks))


def _on_one_device(
    count: int, implementation: str, shards: Shards, values: jax.Array | None, x: jax.Array
) -> jax.Array:
    dealing, undealing, own, others = jax.tree.map(lambda part: part[0], shards)

    def product(block: Block, h: jax.Array) -> jax.Array:
        matrix = block.matrix
        if values is not None:
            matrix = matrix.with_values(jnp.take(values, block.positions, mode="clip"))
        return multiply(matrix, h.astype(jnp.promote_types(h.dtype, jnp.float32)), implementation)

    def step(carry: tuple[jax.Array, jax.Array], block: Block) -> tuple[Any, None]:
        h = jax.lax.ppermute(carry[0], AXIS, [(d, (d - 1) % count) for d in range(count)])
        return (h, carry[1] + product(block, h)), None

    def exchange(h: jax.Array) -> jax.Array:
        return jax.lax.all_to_all(h, AXIS, 0, 0, tiled=True)

    h = exchange(_permute(jnp.pad(x, ((0, len(dealing) - len(x)), (0, 0))), dealing, undealing))
    (_, y), _ = jax.lax.scan(step, (h, product(own, h)), others)
    return _permute(exchange(y.astype(x.dtype)), undealing, dealing)[: len(x)]


@jax.custom_vjp
def _permute(h: jax.Array, order: jax.Array, inverse: jax.Array) -> jax.Array:
    """A gather whose gradient is a gather too, and not an unsorted scatter."""
    return jnp.take(h, order, axis=0, mode="clip")


_permute.defvjp(
    lambda h, order, inverse: (_permute(h, order, inverse), (inverse, order)),
    lambda orders, gradient: (_permute(gradient, *orders), None, None),
)
