"""How an epoch is cut into steps: mini-batches of precomputed hops, or partitions of the graph."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jgcn.common.errors import InputError
from jgcn.graph.subgraph import rows_of
from jgcn.ops.shards import AXIS
from jgcn.training import hop_data
from jgcn.training.config import TrainConfig
from jgcn.training.device_data import DeviceData, Subsets
from jgcn.training.objectives.base import Subset

LEAST_NODES = 8  # Of a partition.


class Pieces(NamedTuple):
    """An epoch's. Each has a part of the training nodes, as the only split of a `DeviceData`."""

    total: int
    take: Callable[[jax.Array], DeviceData]


def check(
    name: str, model: nn.Module, settings: Mapping[str, Any], nodes: int, shards: int = 1
) -> None:
    """Raises an `InputError` if a run's settings ask for steps that it cannot take."""
    partitions, together = (settings.get(n, 1) for n in ("partitions", "partitions_per_step"))
    if settings.get("batch_size"):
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


def pieces(config: TrainConfig, data: DeviceData, key: jax.Array, masks_spares: bool) -> Pieces:
    """`masks_spares` gives a partition a `node_mask`, which costs batch norm its kernel."""
    train = data.split_of(config.seed).train
    if config.batch_size:
        return _batches(data, train, config.batch_size, key)
    whole = data.clusters.whole or data
    train, nodes = whole.split_of(config.seed).train, data.clusters.partitions(key)
    labels, present = _by_node(train, whole.graph.num_nodes)

    def take(number: jax.Array) -> DeviceData:
        own, mask = nodes[number], whole.graph.node_mask
        graph, x = data.clusters.cut_out(whole.graph, whole.features, own)
        if masks_spares or mask is not None:
            mask = own < whole.graph.num_nodes if mask is None else rows_of(mask, own)
        subset = Subset(None, rows_of(labels, own), rows_of(present, own), train.scale)
        return DeviceData(dataclasses.replace(graph, node_mask=mask), x, _alone(subset))

    return Pieces(len(nodes), take)


def mean_over(function: Callable[[jax.Array], Any], numbers: jax.Array, data: DeviceData) -> Any:
    """Of the function's results for a step's pieces. Each device takes an equal share of them."""

    def own(numbers: jax.Array) -> Any:
        found = jax.lax.map(function, numbers)
        means = jax.tree.map(lambda each: each.mean(axis=0), found)
        means = jax.lax.pmean(means, AXIS) if is_spread else means
        return jax.tree.map(lambda mean, each: mean.astype(each.dtype), means, found)

    if len(numbers) == 1:
        return function(numbers[0])
    if not (is_spread := (mesh := _mesh(data)) is not None):
        return own(numbers)
    specs: Any = {"in_specs": PartitionSpec(AXIS), "out_specs": PartitionSpec()}
    return jax.shard_map(own, mesh=mesh, check_vma=False, **specs)(numbers)


def _batches(data: DeviceData, train: Subset, most: int, key: jax.Array) -> Pieces:
    """Of one size. Each takes one node, at random, of every run of as many as there are batches.

    That needs no sort of the nodes, and reads the hops in their order.
    """
    length = len(train.nodes)
    count = -(-length // most)
    size, (first_key, second_key) = -(-length // count), jax.random.split(key)
    order = jnp.argsort(jax.random.bits(first_key, (count,), jnp.uint32)).astype(jnp.int32)
    shifts = jax.random.randint(second_key, (size,), 0, count, jnp.int32)

    def take(number: jax.Array) -> DeviceData:
        own = count * jnp.arange(size, dtype=jnp.int32) + (order[number] + shifts) % count
        if mesh := _mesh(data):
            own = jax.lax.with_sharding_constraint(own, NamedSharding(mesh, PartitionSpec(AXIS)))
        nodes, labels, present = (rows_of(array, own) for array in train[:3])
        return data._replace(splits=_alone(Subset(nodes, labels, present, train.scale)))

    return Pieces(count, take)


def _by_node(train: Subset, nodes: int) -> tuple[jax.Array, jax.Array]:
    """The labels, and which nodes have one, with a row for every node."""
    if train.nodes is None:
        return train.labels, train.present
    at = jnp.where(train.present, train.nodes, nodes)
    labels, present = (
        jnp.zeros((nodes, *own.shape[1:]), own.dtype).at[at].set(own, mode="drop")
        for own in (train.labels, train.present)
    )
    return labels, present


def _alone(train: Subset) -> Subsets:
    stacked = jax.tree.map(lambda array: array[None], train)
    return Subsets(stacked, *[None] * 4)  # type: ignore[arg-type]


def _mesh(data: DeviceData) -> Mesh | None:
    return getattr(data.graph.operator, "mesh", None)
