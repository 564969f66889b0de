"""A data set as the arrays that a training program takes as an argument."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgcn.common.errors import InputError
from jgcn.data import Dataset, Split
from jgcn.data.dataset import as_input, groups_of
from jgcn.data.matrices import is_vast
from jgcn.data.relations import MERGED, Operators
from jgcn.data.views import view
from jgcn.graph import Graph
from jgcn.models.registry import takes_sparse_input
from jgcn.ops.rows import hops_to
from jgcn.training import cross_fitting, readouts
from jgcn.training.objectives.base import Subset, objective_for


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Padded:
    """A program's arguments must split evenly over its devices, though its own values need not."""

    array: Any
    axis: int = dataclasses.field(metadata={"static": True})
    length: int = dataclasses.field(metadata={"static": True})


class Subsets(NamedTuple):
    """One split.

    Attributes:
        scored: the three subsets one after another, with `present` of shape [3, n].
        validation: the validation nodes, always as a list. `present` has those outside each block
            of `cross_fitting`.
        train_hops: [all nodes]. How many multiplications by P carry each to a training node. None
            where the subsets are masks over all nodes.
        scored_hops: the same, to any node of the three subsets.
    """

    train: Subset
    valid: Subset
    test: Subset
    scored: Subset
    validation: Subset
    train_hops: Any = None
    scored_hops: Any = None


class DeviceData(NamedTuple):
    """The graph, the model's input, and the subsets, each with a leading axis over the splits.

    Attributes:
        later: under a split by time this is the graph of training, and these are the graphs of
            validation and of the test. The last has the nodes of all three parts.
        places: of the first two graphs. For each node of the last that this one scores, its
            position here; and otherwise -1.
        hops: if the epochs run on precomputed hops, the `DeviceData` that has those.
        clusters: if they run on partitions.
        readout: if the subsets count pairs of nodes, or whole graphs.
    """

    graph: Graph
    features: Any
    splits: Subsets
    later: tuple["DeviceData", ...] = ()
    places: Any = None
    hops: Any = None
    clusters: Any = None
    readout: Any = None

    @property
    def scored(self) -> "DeviceData":
        """The one whose `splits` have all three parts."""
        return self.later[-1] if self.later else self

    @classmethod
    def from_dataset(
        cls,
        dataset: Dataset,
        dtype: Any = jnp.float32,
        allow_sparse: bool = True,
        masks: bool = False,
        operators: Operators = MERGED,
    ) -> "DeviceData":
        """With `masks`, each subset has a row for every node, so that no row is gathered."""
        if not dataset.splits or not all(len(split.train) for split in dataset.splits):
            raise InputError(f"{dataset.name} lacks training nodes. Choose a split.")
        if dataset.is_split_by_time:
            return cls._by_time(dataset, dtype, allow_sparse, masks, operators)
        graph = exact_graph(operators.graph(dataset), dtype)
        if dataset.examples:
            readout, own = readouts.of(dataset, graph)
            x = as_input(dataset, dtype, allow_sparse and dataset.predicts == "link")
            subsets = subsets_of(dataset, own, np.arange(len(dataset.labels)))
            return cls(graph, x, subsets, readout=readout)
        splits = subsets_of(dataset, dataset.splits, np.arange(graph.num_nodes), masks)
        if not masks:
            train, scored = (
                jnp.stack([hops_to(graph, nodes) for nodes in np.asarray(own.nodes)])
                for own in (splits.train, splits.scored)
            )
            splits = splits._replace(train_hops=train, scored_hops=scored)
        return cls(graph, as_input(dataset, dtype, allow_sparse), splits)

    @classmethod
    def _by_time(cls, dataset: Dataset, *options: Any) -> "DeviceData":
        *earlier, last = (view(dataset, part) for part in range(3))
        found = []
        for part, own in enumerate(earlier):
            nodes = np.concatenate([split[part] for split in dataset.splits]).astype(int)
            places = np.full(len(last.nodes), -1, np.int32)
            places[last.places(nodes)] = own.places(nodes)
            found.append(cls.from_dataset(own.data, *options)._replace(places=jnp.asarray(places)))
        return found[0]._replace(later=(found[1], cls.from_dataset(last.data, *options)))

    @classmethod
    def for_platform(cls, dataset: Dataset, dtype: Any, model: Any) -> "DeviceData":
        """Lists of nodes and sparse features save a CPU work. Elsewhere they cost scatters."""
        on_cpu = jax.default_backend() == "cpu"
        sparse = takes_sparse_input(model) and (on_cpu or is_vast(dataset.features))
        return cls.from_dataset(dataset, dtype, sparse, not on_cpu, Operators.of(model))

    def unpadded(self) -> "DeviceData":
        def cut(leaf: Any) -> Any:
            if isinstance(leaf, Padded):
                return jax.lax.slice_in_dim(leaf.array, 0, leaf.length, axis=leaf.axis)
            return leaf

        return jax.tree.map(cut, self, is_leaf=lambda leaf: isinstance(leaf, Padded))

    def split_of(self, seed: jax.Array) -> Subsets:
        """Seed k trains on split k mod n."""
        count = len(self.splits.train.labels)
        return jax.tree.map(lambda part: part[seed % count if count > 1 else 0], self.splits)


def exact_graph(graph: Graph, dtype: Any) -> Graph:
    """In float64 P is made again, if it was loaded in 32-bit mode, which rounded it."""
    if jnp.dtype(dtype) != np.float64 or graph.operator.dtype == np.float64:
        return graph
    edges = graph.senders, graph.receivers, graph.num_nodes, graph.weights
    exact = Graph.from_edges(*edges, "none", False, graph.normalization, node_mask=graph.node_mask)
    return dataclasses.replace(exact, relations=graph.relations)


def subsets_of(
    dataset: Dataset, splits: Sequence[Split], nodes: np.ndarray, masks: bool = False
) -> Subsets:
    """Stacked over `splits`, which give positions among these `nodes` of the data."""
    objective, labels, found = objective_for(dataset.task), dataset.labels[nodes], []
    lengths = np.max([[max(len(part), 1) for part in split] for split in splits], 0)
    for split in splits:
        scale = objective.target_scale(labels[split.train])
        targets, vector = objective.targets(labels, scale), scale and np.array(scale)
        groups = groups_of(dataset, nodes[split.valid.astype(int)])
        validation = _padded(split.valid, lengths[1], split, targets)._replace(
            present=cross_fitting.outside_blocks(groups, lengths[1])
        )
        own = _masks(targets, split) if masks else _lists(targets, split, lengths)
        found.append(Subsets(*(subset._replace(scale=vector) for subset in (*own, validation))))
    return jax.device_put(jax.tree.map(lambda *arrays: np.stack(arrays), *found))


def on_host() -> contextlib.AbstractContextManager:
    """Keeps new arrays off the accelerators, which a whole graph may not fit."""
    try:
        return jax.default_device(jax.local_devices(backend="cpu")[0])
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out.
        return contextlib.nullcontext()


def _padded(nodes: np.ndarray, length: int, split: Split, targets: Any) -> Subset:
    padded = np.append(nodes, np.full(length - len(nodes), split.train[0])).astype(np.int32)
    return Subset(padded, targets[padded], np.arange(length) < len(nodes))


def _lists(targets: Any, split: Split, lengths: np.ndarray) -> list[Subset]:
    """The three parts, and all of them."""
    parts = [_padded(nodes, n, split, targets) for nodes, n in zip(split, lengths, strict=True)]
    nodes, present = (np.concatenate([part[k] for part in parts]) for k in (0, 2))
    present = present & (np.repeat(range(3), lengths) == np.arange(3)[:, None])
    return [*parts, Subset(nodes, targets[nodes], present)]


def _masks(targets: Any, split: Split) -> list[Subset]:
    present = np.stack([np.bincount(nodes, minlength=len(targets)) > 0 for nodes in split])
    return [Subset(None, targets, rows) for rows in (*present, present)]
