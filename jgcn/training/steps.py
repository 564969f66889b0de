"""How an epoch is cut into steps: mini-batches of hops or of whole graphs, or partitions."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jgcn.common.errors import InputError
from jgcn.graph import Graph
from jgcn.graph.subgraph import rows_of
from jgcn.ops.shards import AXIS
from jgcn.training import hop_data, readouts
from jgcn.training.clusters import Clusters
from jgcn.training.config import TrainConfig
from jgcn.training.device_data import DeviceData, Subsets
from jgcn.training.objectives.base import Subset

LEAST_NODES = 8  # Of a partition.


class Batches(NamedTuple):
    """An epoch's, of one size. Each takes one node, at random, of every run of `total` nodes.

    That needs no sort of the nodes, and reads the hops in their order.
    """

    data: DeviceData
    train: Subset
    order: jax.Array
    shifts: jax.Array

    @property
    def total(self) -> int:
        return len(self.order)

    def take(self, number: jax.Array, masks_spares: bool) -> DeviceData:
        firsts = self.total * jnp.arange(len(self.shifts), dtype=jnp.int32)
        own = firsts + (self.order[number] + self.shifts) % self.total
        if mesh := _mesh(self.data):
            own = jax.lax.with_sharding_constraint(own, NamedSharding(mesh, PartitionSpec(AXIS)))
        nodes, labels, present = (rows_of(array, own) for array in self.train[:3])
        data = self.data
        if data.readout:
            graph, x, readout = data.readout.cut_out(*data[:2], nodes, present, self.total)
            data, nodes = DeviceData(graph, x, data.splits, readout=readout), jnp.arange(len(nodes))
        return data._replace(splits=_alone(Subset(nodes, labels, present, self.train.scale)))


class Partitions(NamedTuple):
    """An epoch's. `train` has a row for every node of the whole graph."""

    clusters: Clusters
    nodes: jax.Array
    graph: Graph
    features: Any
    train: Subset

    @property
    def total(self) -> int:
        return len(self.nodes)

    def take(self, number: jax.Array, masks_spares: bool) -> DeviceData:
        """`masks_spares` gives it a `node_mask`, which costs batch norm its kernel."""
        own, mask = self.nodes[number], self.graph.node_mask
        graph, x = self.clusters.cut_out(self.graph, self.features, own)
        if masks_spares or mask is not None:
            mask = own < self.graph.num_nodes if mask is None else rows_of(mask, own)
        labels, present = (rows_of(array, own) for array in self.train[1:3])
        train = self.train._replace(labels=labels, present=present)
        return DeviceData(dataclasses.replace(graph, node_mask=mask), x, _alone(train))


# What they `take` has a part of the training nodes as its only split.
Pieces = Batches | Partitions


def check(
    name: str, model: nn.Module, settings: Mapping[str, Any], nodes: int, shards: int = 1
) -> None:
    """Raises an `InputError` if a run's settings ask for steps that it cannot take."""
    partitions, together = (settings.get(n, 1) for n in ("partitions", "partitions_per_step"))
    if kind := settings.get("predicts"):
        readouts.check_model(name, model, kind)
        if shards > 1:
            raise InputError(
                f"Where {kind}s are predicted, a run takes one device. Leave out graph_shards."
            )
    elif settings.get("batch_size"):
        if partitions > 1:
            raise InputError("batch_size and partitions both cut an epoch into steps. Give one.")
        if reasons := hop_data.couplings(model, settings):
            raise InputError(
                f"batch_size trains on precomputed hops, which {name} cannot: it "
                f"{', and '.join(reasons)}. Give it partitions, as in {name}:partitions=16, or "
                "give batch_size only to the plain dgcn, linear_dgcn, sgc and appnp."
            )
    if partitions > 1 and partitions * LEAST_NODES > nodes:
        raise InputError(
            f"A graph of {nodes:,} nodes cannot be trained in {partitions:,} partitions. Give at "
            f"most partitions={max(nodes // LEAST_NODES, 1)}."
        )
    if partitions % together:
        raise InputError(
            f"partitions={partitions} cannot be taken {together} at a time. Make partitions a "
            "multiple of partitions_per_step."
        )
    if partitions > 1 and together % shards:
        raise InputError(
            f"Each of {shards} devices needs as many of a step's partitions. Give "
            f"partitions_per_step={shards}, or a multiple, or leave out graph_shards."
        )


def pieces(config: TrainConfig, data: DeviceData, key: jax.Array) -> Pieces:
    if config.batch_size:
        return _batches(data, data.split_of(config.seed).train, config.batch_size, key)
    whole = data.clusters.whole or data
    train = _by_node(whole.split_of(config.seed).train, whole.graph.num_nodes)
    clusters = dataclasses.replace(data.clusters, whole=None)
    return Partitions(clusters, clusters.partitions(key), whole.graph, whole.features, train)


def mean_over(
    function: Callable[[jax.Array, Any], Any], numbers: jax.Array, shared: Any, data: DeviceData
) -> Any:
    """Of `function(number, shared)` for a step's pieces. Each device takes an equal share."""
    mesh = _mesh(data)

    def own(numbers: jax.Array, shared: Any) -> Any:
        found = jax.lax.map(lambda number: function(number, shared), numbers)
        means = jax.tree.map(lambda each: each.mean(axis=0), found)
        means = jax.lax.pmean(means, AXIS) if mesh else means
        return jax.tree.map(lambda mean, each: mean.astype(each.dtype), means, found)

    if len(numbers) == 1:
        return function(numbers[0], shared)
    if not mesh:
        return own(numbers, shared)
    specs: Any = {"in_specs": (PartitionSpec(AXIS), PartitionSpec()), "out_specs": PartitionSpec()}
    return jax.shard_map(own, mesh=mesh, check_vma=False, **specs)(numbers, shared)


def _batches(data: DeviceData, train: Subset, most: int, key: jax.Array) -> Batches:
    count = -(-len(train.nodes) // most)
    size, (first_key, second_key) = -(-len(train.nodes) // count), jax.random.split(key)
    order = jnp.argsort(jax.random.bits(first_key, (count,), jnp.uint32)).astype(jnp.int32)
    return Batches(data, train, order, jax.random.randint(second_key, (size,), 0, count, jnp.int32))


def _by_node(train: Subset, nodes: int) -> Subset:
    if train.nodes is None:
        return train
    at = jnp.where(train.present, train.nodes, nodes)
    labels, present = (
        jnp.zeros((nodes, *own.shape[1:]), own.dtype).at[at].set(own, mode="drop")
        for own in (train.labels, train.present)
    )
    return Subset(None, labels, present, train.scale)


def _alone(train: Subset) -> Subsets:
    stacked = jax.tree.map(lambda array: array[None], train)
    return Subsets(stacked, *[None] * 4)  # type: ignore[arg-type]


def _mesh(data: DeviceData) -> Mesh | None:
    return getattr(data.graph.operator, "mesh", None)
