"""What `placement` puts on the devices, as shapes alone for the compiler."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any

import jax
import numpy as np

from jgcn.data.catalogue import Shape
from jgcn.data.relations import MERGED, Operators
from jgcn.data.target_scale import TargetScale
from jgcn.distributed.devices import DeviceGroup
from jgcn.distributed.placement import has_row_groups, spread
from jgcn.graph import Graph
from jgcn.graph.graph import each_relation
from jgcn.graph.row_groups import RowGroups
from jgcn.graph.sparse import Pattern, SparseMatrix
from jgcn.ops import shards
from jgcn.ops.precomputed import Hops
from jgcn.ops.product import resolve
from jgcn.training import hop_data
from jgcn.training.clusters import Clusters
from jgcn.training.cross_fitting import BLOCKS
from jgcn.training.device_data import DeviceData, Subsets
from jgcn.training.objectives.base import Subset, objective_for

_UNEVEN = 1.05  # How much larger than the mean the largest block of P is taken to be.
_HEAVY_TAIL = 0.5  # Degrees that are not known are taken to fall with the root of their rank.


def data_shapes(
    shape: Shape,
    group: DeviceGroup,
    precision: str,
    implementation: str,
    operators: Operators = MERGED,
) -> DeviceData:
    """As `place` gives it on accelerators, for a symmetric graph whose relations are alike."""
    floats, array = _floats(precision), functools.partial(_array, group)
    nodes, count = shape.nodes, len(group.devices)
    implementation = resolve(implementation, group.devices[0].platform)  # Not this machine's.

    def matrix(rows: int, entries: int, *leading: int) -> SparseMatrix:
        indices = array("int32", *leading, entries)
        pattern = Pattern(array("int32", *leading, rows + 1), indices, indices)
        return SparseMatrix(array(floats, *leading, entries), pattern, pattern, indices)

    def subset(*stacked: int, length: int = nodes) -> Subset:
        return _subset(shape, group, precision, length, *stacked)

    held_out = max(shape.split_sizes()[1], 1)
    validation = subset(BLOCKS, length=held_out)._replace(
        nodes=array("int32", shape.splits, held_out)
    )

    def graph(entries: int, is_symmetric: bool) -> Graph:
        operator = matrix(nodes, entries)
        operator = dataclasses.replace(
            operator, symmetric=is_symmetric, implementation=implementation
        )
        if has_row_groups(implementation, group):
            starts = entries * np.linspace(0, 1, nodes + 1) ** _HEAVY_TAIL
            groups = jax.tree.map(
                lambda a: array("int32", len(a)), RowGroups.of(starts.astype(int))
            )
            operator = dataclasses.replace(operator, row_groups=(groups, groups))
        has_columns = operators.with_columns and not is_symmetric
        columns = array(floats, entries, max(shape.edge_features, 1)) if has_columns else None
        return Graph(operator, operator.values, columns=columns)

    def split(whole: SparseMatrix) -> shards.Shards:
        size, loops = shards.block_rows(nodes, count), nodes * whole.symmetric
        entries = math.ceil(_UNEVEN * max(whole.values.shape[0] - loops, 1) / count**2)
        blocks = matrix(size, entries + size, count), matrix(size, entries, count, count - 1)
        order = array("int32", count, size)
        return shards.Shards(order, order, *(shards.Block(b, b.transposed_order) for b in blocks))

    names = ["in", "out", *map(str, range(2, shape.typed_operators))]
    names = names[: shape.operators(operators.relations)]
    relations = {
        name: graph(max((shape.entries - nodes) // len(names), 1), False) for name in names
    }
    data = DeviceData(
        dataclasses.replace(graph(shape.entries, True), relations=relations),
        array(precision, nodes, shape.features),
        Subsets(subset(), subset(), subset(), subset(3), validation),
        places=array("int32", nodes) if shape.is_split_by_time else None,
    )
    data = data if count == 1 else spread(data, split, group)
    return data._replace(later=(data, data)) if shape.is_split_by_time else data


def hop_shapes(shape: Shape, group: DeviceGroup, precision: str, depth: int) -> DeviceData:
    """As `place_hops` gives them."""
    array, sizes = functools.partial(_array, group), hop_data.table_shape(shape, depth)
    lengths = [*(max(size, 1) for size in shape.split_sizes()[:2]), 1]

    def listed(length: int, *stacked: int) -> Subset:
        subset = _subset(shape, group, precision, length, *stacked)
        return subset._replace(nodes=array("int32", shape.splits, length))

    splits = Subsets._make(
        [*map(listed, lengths), listed(sum(lengths), 3), listed(lengths[1], BLOCKS), None, None]
    )
    hops = Hops(array(precision, *sizes), array("int32", sizes[0]))
    return DeviceData(None, hops, splits)  # type: ignore[arg-type]


def cluster_shapes(group: DeviceGroup, data: DeviceData, partitions: int) -> Clusters:
    """As `place_clusters` gives them, for data that may be shapes alone."""
    whole = jax.eval_shape(lambda own: own.unpadded(), data._replace(later=(), places=None))
    whole = whole._replace(graph=_unsharded(whole.graph))
    clusters = Clusters.shapes(whole.graph, whole.features, partitions)
    clusters = dataclasses.replace(clusters, whole=whole if len(group.devices) > 1 else None)
    return jax.tree.map(lambda own: _array(group, own.dtype, *own.shape), clusters)


def _unsharded(graph: Graph) -> Graph:
    operator = shards.without_shards(graph.operator)
    return dataclasses.replace(graph, operator=operator, relations=each_relation(graph, _unsharded))


def _array(group: DeviceGroup, dtype: Any, *sizes: int) -> Any:
    return jax.ShapeDtypeStruct(sizes, dtype, sharding=group.sharding())


def _subset(shape: Shape, group: DeviceGroup, precision: str, length: int, *stacked: int) -> Subset:
    objective, floats = objective_for(shape.task), _floats(precision)
    array, target = functools.partial(_array, group), objective.target_shape(shape.classes)
    labels = array("int32" if objective.has_classes else floats, shape.splits, length, *target)
    scale = None if objective.has_classes else array(floats, shape.splits, len(TargetScale._fields))
    return Subset(None, labels, array("bool", shape.splits, *stacked, length), scale)


def _floats(precision: str) -> str:
    return "float64" if precision == "float64" else "float32"
