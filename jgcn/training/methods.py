"""Training methods that suit any model. Of the labels, they see the training nodes' alone."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jgcn.graph import Graph, SparseMatrix
from jgcn.ops.dropout import DropoutMask
from jgcn.ops.layer import to_dense
from jgcn.ops.precomputed import Precomputed
from jgcn.ops.propagation import propagate, renormalized
from jgcn.training.config import TrainConfig
from jgcn.training.objectives.base import Objective, Subset

_STEPS, _MOST_RESCALING = 50, 1000


def drop_nodes(x: Any, key: jax.Array, rate: jax.Array) -> Any:
    """DropNode: zeroes whole rows of the features, and scales the others up as dropout does."""
    x = x.features if isinstance(x, Precomputed) else x
    mask = DropoutMask(jax.random.key_data(key), rate)
    if isinstance(x, SparseMatrix):  # Each entry draws its row's bits, since a gather is slow.
        return x.with_values(x.values * mask(jnp.ones_like(x.values), x.pattern.rows))
    return x * mask(jnp.ones((x.shape[0], 1), x.dtype))


def consistency_loss(
    objective: Objective,
    config: TrainConfig,
    views: Sequence[jax.Array],
    epoch: jax.Array,
    node_mask: jax.Array | None,
) -> jax.Array:
    """GRAND's term, of the outputs of all nodes, with its weight in this epoch."""
    distances = objective.disagreement(jnp.stack(views), config.consistency_temperature)
    ramp = jnp.minimum((epoch + 1) / jnp.maximum(config.consistency_ramp, 1), 1)
    return config.consistency * ramp.astype(distances.dtype) * distances.mean(where=node_mask)


def known_labels(
    objective: Objective, train: Subset, nodes: int, classes: int, dtype: Any
) -> jax.Array:
    """[nodes, groups, outcomes]: each training node's label as a distribution, and otherwise 0."""
    rows = objective.label_distributions(train.labels, classes).astype(dtype)
    rows = jnp.where(train.present[:, None, None], rows, 0)
    if train.nodes is None:
        return rows
    return jnp.zeros((nodes, *rows.shape[1:]), dtype).at[train.nodes].add(rows)


def with_labels(x: Any, known: jax.Array) -> jax.Array:
    """The features, made dense, and then the columns of `known_labels`."""
    x = to_dense(x, x.dtype)
    return jnp.concatenate([x, known.reshape(len(known), -1).astype(x.dtype)], axis=1)


def hide_labels(
    train: Subset, nodes: int, key: jax.Array, rate: jax.Array
) -> tuple[Subset, Subset]:
    """Divides the training nodes: `rate` of them show their labels, and the others are learned."""
    rows = jnp.arange(nodes) if train.nodes is None else train.nodes
    draws = jax.random.uniform(key, (nodes,), jnp.float32)[rows]
    is_last = draws == draws.max(where=train.present, initial=0)  # The loss needs a node.
    shown = train.present & (draws < rate) & ~is_last
    return train._replace(present=shown), train._replace(present=train.present & ~shown)


def correct_and_smooth(
    objective: Objective, config: TrainConfig, graph: Graph, outputs: jax.Array, known: jax.Array
) -> jax.Array:
    """Huang et al.'s two stages (ICLR 2021), from outputs to outputs. `known` is as above."""
    graph = renormalized(graph, "both", loops=False)
    is_known = known.any(axis=2, keepdims=True)

    def spread(start: jax.Array, alpha: jax.Array, lowest: float) -> jax.Array:
        def step(_: int, h: jax.Array) -> jax.Array:
            return jnp.clip(alpha * propagate(graph, h) + (1 - alpha) * start, lowest, 1)

        return jax.lax.fori_loop(0, _STEPS, step, start)

    found = jax.nn.softmax(objective.logits(outputs))
    if config.correct_alpha is not None:
        errors = jnp.where(is_known, known - found, 0)
        corrections = spread(errors, config.correct_alpha, -1)
        if objective.one_class_per_node:  # Each gets the size of the mean training error.
            scale = abs(errors).sum() / is_known.sum() / abs(corrections).sum(2, keepdims=True)
            corrections *= jnp.where(scale <= _MOST_RESCALING, scale, 1)
        found += corrections
    if config.smooth_alpha is not None:
        found = spread(jnp.where(is_known, known, found), config.smooth_alpha, 0)
    return objective.outputs_of(found)
