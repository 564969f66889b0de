"""From a model's outputs for the nodes to those for pairs of nodes, or for whole graphs."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgcn.common.errors import InputError
from jgcn.data import Dataset, Split
from jgcn.data.examples import Graphs, Pairs
from jgcn.graph import Graph
from jgcn.graph.subgraph import WHOLE, rows_of, subgraph
from jgcn.models import registry
from jgcn.training.config import METHODS, TrainConfig

OFFSET = "readout_offset"  # A parameter beside the model's, since a sum has no constant term.
_GRAPHS_PER_STEP = 64
_OF_NODES = ("label_input", "correct_alpha", "smooth_alpha", "partitions")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class DotProduct:
    """A pair's log-odds are the dot product of its nodes' outputs.

    Attributes:
        ends: [pairs, 2], the smaller node first.
        edges: those of training, likewise, and in ascending order.
    """

    ends: jax.Array
    edges: jax.Array

    def __call__(self, outputs: jax.Array, pairs: jax.Array, config: TrainConfig) -> jax.Array:
        first, second = self.ends[pairs].T
        odds = jnp.sum(outputs[first] * outputs[second], axis=1)
        return jnp.stack([jnp.zeros_like(odds), odds], axis=1)

    def redrawn(
        self, pairs: jax.Array, labels: jax.Array, nodes: int, key: jax.Array
    ) -> DotProduct:
        """Of these pairs, with new negatives. Where a draw is no negative, the old one stays."""
        drawn = jax.random.randint(key, (2, len(pairs)), 0, nodes, jnp.int32)
        first, second = drawn.min(axis=0), drawn.max(axis=0)
        is_new = (labels == 0) & (first != second) & ~self._is_edge(first, second)
        ends = jnp.where(is_new[:, None], jnp.stack([first, second], axis=1), self.ends[pairs])
        return DotProduct(ends, self.edges)

    def _is_edge(self, first: jax.Array, second: jax.Array) -> jax.Array:
        """By bisection, since one number for a pair may not fit 32 bits."""
        count, levels = len(self.edges), len(self.edges).bit_length()

        def halve(level: jax.Array, places: jax.Array) -> jax.Array:
            tried = jnp.minimum(places + (1 << (levels - 1 - level)), count - 1).astype(jnp.int32)
            one, other = self.edges[tried].T
            return jnp.where((one < first) | ((one == first) & (other <= second)), tried, places)

        one, other = self.edges[jax.lax.fori_loop(0, levels, halve, jnp.zeros_like(first))].T
        return (one == first) & (other == second)


@dataclasses.dataclass(frozen=True)
class _Sizes:
    """Of each split's training graphs, in their order: the nodes, and each operator's entries.

    They are bytes, so that a program's static shapes may follow from them.
    """

    names: tuple[str, ...]
    splits: int
    content: bytes = dataclasses.field(repr=False)

    def most(self, steps: int) -> tuple[int, dict[str, int]]:
        """Of a step that takes one graph from each run of `steps` graphs."""
        sizes = np.frombuffer(self.content, np.int32).reshape(self.splits, -1, 1 + len(self.names))
        starts = np.arange(0, sizes.shape[1], steps)
        nodes, *entries = (
            np.maximum.reduceat(sizes, starts, axis=1).sum(axis=1).max(axis=0).tolist()
        )
        return nodes, {name: max(own, 1) for name, own in zip(self.names, entries, strict=True)}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Pooling:
    """A graph's outputs are the mean or the sum of its nodes'.

    Attributes:
        members: [nodes], each one's graph. A spare node has the number of graphs.
        starts: [graphs + 1]. A graph has the nodes `order[starts[k] : starts[k + 1]]`.
    """

    members: jax.Array
    starts: jax.Array
    order: Any = None
    sizes: Any = dataclasses.field(default=None, metadata={"static": True})

    def __call__(self, outputs: jax.Array, graphs: jax.Array, config: TrainConfig) -> jax.Array:
        sizes = jnp.diff(self.starts)
        sums = jax.ops.segment_sum(outputs, self.members, len(sizes))
        if config.readout == "mean":
            sums /= jnp.maximum(sizes, 1).astype(sums.dtype)[:, None]
        return sums[graphs]

    def cut_out(
        self, graph: Graph, x: jax.Array, graphs: jax.Array, present: jax.Array, steps: int
    ) -> tuple[Graph, jax.Array, Pooling]:
        """These graphs, numbered from 0, and spare nodes up to a static size."""
        (count, capacities), sizes = self.sizes.most(steps), jnp.diff(self.starts)[graphs] * present
        starts = jnp.cumulative_sum(sizes, dtype=jnp.int32, include_initial=True)
        places = jnp.arange(count + 1, dtype=jnp.int32)
        members = jnp.cumsum(jnp.zeros_like(places).at[starts[1:]].add(1), dtype=jnp.int32)
        shifts = (self.starts[graphs] - starts[:-1]).at[members].get(mode="clip")
        is_real = places < starts[-1]
        nodes = jnp.where(is_real, self.order.at[places + shifts].get(mode="clip"), graph.num_nodes)
        own = dataclasses.replace(subgraph(graph, nodes, capacities), node_mask=is_real)
        return own, rows_of(x, nodes), Pooling(members, starts)


Readout = DotProduct | Pooling


def of(dataset: Dataset, graph: Graph) -> tuple[Readout, Sequence[Split]]:
    """Also returns the splits. Training graphs are sorted by size, so that all steps are alike."""
    examples, splits = dataset.examples, dataset.splits
    if isinstance(examples, Pairs):
        train = splits[0].train
        edges = np.unique(examples.ends[train[dataset.labels[train] == 1]], axis=0)
        return DotProduct(*jax.device_put((examples.ends, edges))), splits
    assert isinstance(examples, Graphs)
    members, operators = examples.members, {WHOLE: graph, **graph.relations}
    degrees = (np.diff(own.operator.pattern.starts) for own in operators.values())
    sizes = np.stack([np.bincount(members, own) for own in (None, *degrees)], 1).astype(np.int32)
    splits = tuple(
        own._replace(train=own.train[np.argsort(-sizes[own.train, 0], kind="stable")])
        for own in splits
    )
    of_train = np.zeros((len(splits), max(len(own.train) for own in splits), sizes.shape[1]), "i4")
    for rows, own in zip(of_train, splits, strict=True):
        rows[: len(own.train)] = sizes[own.train]
    starts = np.cumsum([0, *sizes[:, 0]], dtype=np.int32)
    order = jax.device_put(np.argsort(members, kind="stable").astype(np.int32))
    static = _Sizes(tuple(operators), len(splits), of_train.tobytes())
    return Pooling(jax.device_put(members), jax.device_put(starts), order, static), splits


def checked(settings: Mapping[str, Any], dataset: Dataset) -> dict[str, Any]:
    """With what the data `predicts`, and the size of a batch of graphs, if all else suits it."""
    found, kind = {k: v for k, v in settings.items() if k != "predicts"}, dataset.predicts
    refused = [*_OF_NODES * (kind != "node"), *["readout"] * (kind != "graph")]
    refused += ["batch_size"] * (kind == "link")
    for name in (name for name in refused if found.get(name, METHODS[name]) != METHODS[name]):
        raise InputError(f"{name} does not apply where {kind}s are predicted. Leave it out.")
    if kind == "graph":
        found["batch_size"] = found.get("batch_size") or _GRAPHS_PER_STEP
    return found if kind == "node" else found | {"predicts": kind}


def check_model(name: str, model: Any, kind: str) -> None:
    if registry.takes_labels(model):
        raise InputError(
            f"{name} spreads the nodes' labels, and cannot predict {kind}s. Leave it out."
        )
    if kind == "graph" and getattr(model, "pair_norm", "none") != "none":
        raise InputError("PairNorm would mix the graphs of a batch. Give norm=batch or norm=layer.")
