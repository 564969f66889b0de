"""Puts a data set on a group of devices: from data, or as shapes alone for the compiler."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import jax
import numpy as np
from jax.sharding import Sharding

from jgcn.data import Dataset
from jgcn.data.catalogue import Shape
from jgcn.data.target_scale import TargetScale
from jgcn.distributed.devices import DeviceGroup
from jgcn.graph import Graph
from jgcn.graph.row_groups import RowGroups
from jgcn.graph.sparse import Pattern, SparseMatrix, with_row_groups
from jgcn.ops import shards
from jgcn.ops.product import resolve
from jgcn.training.cross_fitting import BLOCKS
from jgcn.training.device_data import DeviceData, Padded, Subsets, on_host
from jgcn.training.objectives.base import Subset, objective_for

_UNEVEN = 1.05  # How much larger than the mean the largest block of P is taken to be.
_VALID_SHARE = 0.2  # Of the nodes, where the split is not known.
_HEAVY_TAIL = 0.5  # Degrees that are not known are taken to fall with the root of their rank.


def place(
    dataset: Dataset, group: DeviceGroup, precision: str, implementation: str, sparse: bool
) -> DeviceData:
    """Lists of nodes save a CPU work. Elsewhere they would cost scatters."""
    with on_host():
        data = DeviceData.from_dataset(dataset, precision, sparse, masks=not group.is_single_cpu)
        operator = dataclasses.replace(data.graph.operator, implementation=implementation)
        if _has_row_groups(implementation, group):
            operator = with_row_groups(operator)
    data = data._replace(graph=dataclasses.replace(data.graph, operator=operator))
    if len(group.devices) == 1:
        return jax.device_put(data, group.devices[0])
    return _spread(data, shards.split(operator, len(group.devices)), group)


def place_shapes(
    shape: Shape, group: DeviceGroup, precision: str, implementation: str
) -> DeviceData:
    """As `place` gives it on accelerators, for a symmetric graph."""
    floats = "float64" if precision == "float64" else "float32"
    nodes, count = shape.nodes, len(group.devices)
    implementation = resolve(implementation, group.devices[0].platform)  # Not this machine's.

    def array(dtype: str, *sizes: int) -> Any:
        return jax.ShapeDtypeStruct(sizes, dtype, sharding=group.sharding())

    def matrix(rows: int, entries: int, *leading: int) -> SparseMatrix:
        indices = array("int32", *leading, entries)
        pattern = Pattern(array("int32", *leading, rows + 1), indices, indices)
        return SparseMatrix(array(floats, *leading, entries), pattern, pattern, indices)

    def subset(*stacked: int, length: int = nodes) -> Subset:
        objective = objective_for(shape.task)
        kind = "int32" if objective.has_classes else floats
        labels = array(kind, shape.splits, length, *objective.target_shape(shape.classes))
        scale = (
            None if objective.has_classes else array(floats, shape.splits, len(TargetScale._fields))
        )
        return Subset(None, labels, array("bool", shape.splits, *stacked, length), scale)

    held_out = math.ceil(_VALID_SHARE * nodes)
    validation = subset(BLOCKS, length=held_out)._replace(
        nodes=array("int32", shape.splits, held_out)
    )
    operator = matrix(nodes, shape.entries)
    operator = dataclasses.replace(operator, symmetric=True, implementation=implementation)
    if _has_row_groups(implementation, group):
        starts = shape.entries * np.linspace(0, 1, nodes + 1) ** _HEAVY_TAIL
        groups = jax.tree.map(lambda a: array("int32", len(a)), RowGroups.of(starts.astype(int)))
        operator = dataclasses.replace(operator, row_groups=(groups, groups))
    data = DeviceData(
        Graph(operator, operator.values),
        array(precision, nodes, shape.features),
        Subsets(subset(), subset(), subset(), subset(3), validation),
    )
    if count == 1:
        return data
    size = shards.block_rows(nodes, count)
    entries = math.ceil(_UNEVEN * max(shape.entries - nodes, 1) / count**2)
    blocks = matrix(size, entries + size, count), matrix(size, entries, count, count - 1)
    order = array("int32", count, size)
    parts = (shards.Block(block, block.transposed_order) for block in blocks)
    return _spread(data, shards.Shards(order, order, *parts), group)


def _has_row_groups(implementation: str, group: DeviceGroup) -> bool:
    """Shards need equal shapes, which their row groups would not have."""
    return implementation in ("gather", "deterministic") and len(group.devices) == 1


def _spread(data: DeviceData, parts: shards.Shards, group: DeviceGroup) -> DeviceData:
    placed: dict[int, Padded] = {}

    def along(axis: int, tree: Any) -> Any:
        def one(array: Any) -> Padded:
            if id(array) not in placed:  # A symmetric pattern is its own transpose.
                at = axis % array.ndim
                spread = _put(array, at, len(group.devices), group.sharding(at))
                placed[id(array)] = Padded(spread, at, array.shape[at])
            return placed[id(array)]

        return jax.tree.map(one, tree)

    graph = along(0, data.graph)
    operator = shards.ShardedMatrix(**vars(graph.operator), shards=along(0, parts), mesh=group.mesh)
    subsets = (
        Subset(None, along(1, s.labels), *along(-1, (s.present, s.scale))) for s in data.splits[:4]
    )
    # The state holds these nodes' outputs, and every device has all of the state.
    validation = jax.tree.map(lambda a: _put(a, 0, 1, group.sharding()), data.splits.validation)
    return DeviceData(
        dataclasses.replace(graph, operator=operator),
        along(0, data.features),
        Subsets._make([*subsets, validation, None, None]),
    )


def _put(array: Any, axis: int, count: int, sharding: Sharding) -> Any:
    padding = [(0, -size % count if i == axis else 0) for i, size in enumerate(array.shape)]
    shape = tuple(size + more for size, (_, more) in zip(array.shape, padding, strict=True))
    if isinstance(array, jax.ShapeDtypeStruct):
        return jax.ShapeDtypeStruct(shape, array.dtype, sharding=sharding)
    whole = np.pad(np.asarray(array), padding)
    return jax.make_array_from_callback(shape, sharding, whole.__getitem__)
