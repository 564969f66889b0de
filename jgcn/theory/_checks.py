"""Checks of arguments. Shapes are always checked, and values unless they are being traced."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jgcn.common.errors import InputError


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def require(holds: Callable[[np.ndarray], Any], rule: str, **arguments: Any) -> None:
    """Raises "<name> must be <rule>" for the first argument with an entry that breaks the rule."""
    for name, given in arguments.items():
        if not is_traced(given):
            values = np.asarray(given).ravel()
            bad = values[~holds(values)]
            if bad.size:
                raise InputError(f"{name} must be {rule}, got {bad[0]}.")


def require_positive(**arguments: Any) -> None:
    require(lambda v: v > 0, "positive", **arguments)


def require_fraction(**arguments: Any) -> None:
    require(lambda v: (v >= 0) & (v <= 1), "from 0 to 1", **arguments)


def checked_labels(labels: ArrayLike, num_nodes: int) -> jax.Array:
    """Returns [nodes] class indices."""
    labels = jnp.asarray(labels)
    if labels.shape != (num_nodes,) or labels.dtype.kind not in "iub":
        raise InputError(
            f"labels must be one class index per node, of shape ({num_nodes},), got "
            f"{labels.dtype} of shape {labels.shape}. Of a multi-label task, pass one column."
        )
    return labels.astype(jnp.int32)


def checked_indices(name: str, nodes: ArrayLike, num_nodes: int) -> jax.Array:
    """Returns a vector of at least one node index."""
    indices = jnp.asarray(nodes)
    if indices.ndim != 1 or not indices.size or indices.dtype.kind not in "iu":
        raise InputError(
            f"{name} must be a vector of at least one node index, got {indices.dtype} of shape "
            f"{indices.shape}."
        )
    require(lambda v: (v >= 0) & (v < num_nodes), f"from 0 to {num_nodes - 1}", **{name: nodes})
    return indices


def visible_labels(labels: ArrayLike, nodes: ArrayLike, num_nodes: int) -> jax.Array:
    """Returns [nodes] class indices, with -1 outside `nodes`: indices, or a boolean mask."""
    chosen = jnp.asarray(nodes)
    if chosen.dtype != bool or chosen.shape != (num_nodes,):
        chosen = jnp.zeros(num_nodes, bool).at[checked_indices("nodes", nodes, num_nodes)].set(True)
    return jnp.where(chosen, checked_labels(labels, num_nodes), -1)
