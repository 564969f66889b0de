"""Puts a task on a row of devices: from data, or as shapes alone for the compiler."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import jax
import numpy as np
from jax.sharding import Sharding

from jgcn.data import Dataset
from jgcn.data.catalogue import Shape
from jgcn.graph import Graph
from jgcn.propagation import shards
from jgcn.sparse import Pattern, SparseMatrix
from jgcn.sweep.devices import Row, on_host
from jgcn.training.task import Subset, Subsets, Task

_UNEVEN = 1.05  # How much larger than the mean the largest block of P is taken to be.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Padded:
    """A program's arguments must split evenly over its devices, though its own values need not."""

    array: Any
    axis: int = dataclasses.field(metadata={"static": True})
    length: int = dataclasses.field(metadata={"static": True})


def unpadded(task: Task) -> Task:
    def cut(leaf: Any) -> Any:
        if isinstance(leaf, Padded):
            return jax.lax.slice_in_dim(leaf.array, 0, leaf.length, axis=leaf.axis)
        return leaf

    return jax.tree.map(cut, task, is_leaf=lambda leaf: isinstance(leaf, Padded))


def place(dataset: Dataset, row: Row, precision: str, implementation: str, sparse: bool) -> Task:
    """Lists of nodes save a CPU work. Elsewhere they would cost scatters."""
    with on_host():
        task = Task.from_dataset(dataset, precision, sparse, masks=not row.is_one_cpu)
    task = task._replace(graph=task.graph.with_implementation(implementation))
    if len(row.devices) == 1:
        return jax.device_put(task, row.devices[0])
    return _spread(task, shards.split(task.graph.operator, len(row.devices)), row)


def place_shapes(shape: Shape, row: Row, precision: str, implementation: str) -> Task:
    """As `place` gives it on accelerators, for a symmetric graph with one split."""
    floats = "float64" if precision == "float64" else "float32"
    nodes, count = shape.nodes, len(row.devices)

    def array(dtype: str, *sizes: int) -> Any:
        return jax.ShapeDtypeStruct(sizes, dtype, sharding=row.sharding())

    def matrix(rows: int, entries: int, *leading: int) -> SparseMatrix:
        indices = array("int32", *leading, entries)
        pattern = Pattern(array("int32", *leading, rows + 1), indices, indices)
        return SparseMatrix(array(floats, *leading, entries), pattern, pattern, indices)

    def subset(*stacked: int) -> Subset:
        labels = array("int32", 1, nodes, *[shape.classes] * shape.multi_label)
        return Subset(None, labels, array("bool", 1, *stacked, nodes))

    operator = dataclasses.replace(matrix(nodes, shape.entries), symmetric=True)
    task = Task(
        Graph(operator, operator.values).with_implementation(implementation),
        array(precision, nodes, shape.features),
        Subsets(subset(), subset(), subset(), subset(3), None, None),
    )
    if count == 1:
        return task
    size = shards.block_rows(nodes, count)
    entries = math.ceil(_UNEVEN * max(shape.entries - nodes, 1) / count**2)
    blocks = matrix(size, entries + size, count), matrix(size, entries, count, count - 1)
    order = array("int32", count, size)
    parts = (shards.Block(block, block.transposed_order) for block in blocks)
    return _spread(task, shards.Shards(order, order, *parts), row)


def _spread(task: Task, parts: shards.Shards, row: Row) -> Task:
    placed: dict[int, Padded] = {}

    def along(axis: int, tree: Any) -> Any:
        def one(array: Any) -> Padded:
            if id(array) not in placed:  # A symmetric pattern is its own transpose.
                at = axis % array.ndim
                spread = _put(array, at, len(row.devices), row.sharding(at))
                placed[id(array)] = Padded(spread, at, array.shape[at])
            return placed[id(array)]

        return jax.tree.map(one, tree)

    graph = along(0, task.graph)
    operator = shards.ShardedMatrix(**vars(graph.operator), shards=along(0, parts), mesh=row.mesh)
    subsets = (Subset(None, along(1, s.labels), along(-1, s.present)) for s in task.splits[:4])
    return Task(
        dataclasses.replace(graph, operator=operator),
        along(0, task.features),
        Subsets(*subsets, None, None),  # type: ignore[call-arg]
    )


def _put(array: Any, axis: int, count: int, sharding: Sharding) -> Any:
    padding = [(0, -size % count if i == axis else 0) for i, size in enumerate(array.shape)]
    shape = tuple(size + more for size, (_, more) in zip(array.shape, padding, strict=True))
    if isinstance(array, jax.ShapeDtypeStruct):
        return jax.ShapeDtypeStruct(shape, array.dtype, sharding=sharding)
    whole = np.pad(np.asarray(array), padding)
    return jax.make_array_from_callback(shape, sharding, whole.__getitem__)
