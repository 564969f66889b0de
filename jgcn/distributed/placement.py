"""Puts a data set on a group of devices."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Sharding

from jgcn.data import Dataset
from jgcn.data.relations import MERGED, Operators
from jgcn.data.views import view
from jgcn.distributed.devices import DeviceGroup
from jgcn.graph import Graph
from jgcn.graph.graph import each_relation
from jgcn.graph.sparse import SparseMatrix, with_row_groups
from jgcn.ops import shards
from jgcn.training import hop_data
from jgcn.training.clusters import Clusters
from jgcn.training.device_data import DeviceData, Padded, Subsets, on_host
from jgcn.training.objectives.base import Subset


def place(
    dataset: Dataset,
    group: DeviceGroup,
    precision: str,
    implementation: str,
    sparse: bool,
    operators: Operators = MERGED,
) -> DeviceData:
    """Lists of nodes save a CPU work. Elsewhere they would cost scatters."""

    def prepared(graph: Graph) -> Graph:
        operator = dataclasses.replace(graph.operator, implementation=implementation)
        if has_row_groups(implementation, group):
            operator = with_row_groups(operator)
        return dataclasses.replace(
            graph, operator=operator, relations=each_relation(graph, prepared)
        )

    def placed(data: DeviceData) -> DeviceData:
        with on_host():
            own = data._replace(graph=prepared(data.graph), later=())
        if len(group.devices) == 1:
            own = jax.device_put(own, group.devices[0])
        else:
            own = spread(own, lambda matrix: shards.split(matrix, len(group.devices)), group)
        return own._replace(later=tuple(map(placed, data.later)))

    with on_host():
        masks = not group.is_single_cpu
        data = DeviceData.from_dataset(dataset, precision, sparse, masks, operators)
    return placed(data)


def place_hops(
    dataset: Dataset, group: DeviceGroup, precision: str, depth: int, is_mapped: bool
) -> DeviceData:
    """Every device has them all."""
    with on_host():
        return _copied(hop_data.hop_data(dataset, depth, precision, is_mapped), group)


def place_clusters(
    dataset: Dataset, group: DeviceGroup, data: DeviceData, operators: Operators, partitions: int
) -> Clusters:
    """For `data` as `place` gave it. Devices that share its graph each get a whole one too."""
    if len(group.devices) == 1:
        return _copied(Clusters.of(data.graph, data.features, partitions), group)
    with on_host():
        dtype, learned_on = data.features.array.dtype, view(dataset, 0).data
        whole = DeviceData.from_dataset(learned_on, dtype, False, True, operators)
    clusters = Clusters.of(whole.graph, whole.features, partitions)
    return _copied(dataclasses.replace(clusters, whole=whole), group)


def _copied(tree: Any, group: DeviceGroup) -> Any:
    if len(group.devices) == 1:
        return jax.device_put(tree, group.devices[0])
    return jax.tree.map(lambda array: _put(array, 0, 1, group.sharding()), tree)


def has_row_groups(implementation: str, group: DeviceGroup) -> bool:
    """Shards need equal shapes, which their row groups would not have."""
    return implementation in ("gather", "deterministic") and len(group.devices) == 1


def spread(
    data: DeviceData, split: Callable[[SparseMatrix], shards.Shards], group: DeviceGroup
) -> DeviceData:
    placed: dict[int, tuple[Any, Padded]] = {}  # Holding each array keeps its id its own.

    def along(axis: int, tree: Any) -> Any:
        def one(array: Any) -> Padded:
            if id(array) not in placed:  # A symmetric pattern is its own transpose.
                at = axis % array.ndim
                own = _put(array, at, len(group.devices), group.sharding(at))
                placed[id(array)] = array, Padded(own, at, array.shape[at])
            return placed[id(array)][1]

        return jax.tree.map(one, tree)

    def sharded(whole: Graph) -> Graph:
        graph, parts = along(0, (dataclasses.replace(whole, relations={}), split(whole.operator)))
        operator = shards.ShardedMatrix(**vars(graph.operator), shards=parts, mesh=group.mesh)
        return dataclasses.replace(
            graph, operator=operator, relations=each_relation(whole, sharded)
        )

    subsets = (
        Subset(None, along(1, s.labels), *along(-1, (s.present, s.scale))) for s in data.splits[:4]
    )
    # The state holds these nodes' outputs, and every device has all of the state.
    validation = jax.tree.map(lambda a: _put(a, 0, 1, group.sharding()), data.splits.validation)
    return DeviceData(
        sharded(data.graph),
        along(0, data.features),
        Subsets._make([*subsets, validation, None, None]),
        places=along(0, data.places),
    )


def _put(array: Any, axis: int, count: int, sharding: Sharding) -> Any:
    padding = [(0, -size % count if i == axis else 0) for i, size in enumerate(array.shape)]
    shape = tuple(size + more for size, (_, more) in zip(array.shape, padding, strict=True))
    if isinstance(array, jax.ShapeDtypeStruct):
        return jax.ShapeDtypeStruct(shape, array.dtype, sharding=sharding)
    whole = np.pad(np.asarray(array), padding)
    return jax.make_array_from_callback(shape, sharding, whole.__getitem__)
