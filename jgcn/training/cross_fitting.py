"""Outputs of the validation nodes that owe nothing to the choice of the best epoch.

A score at the best epoch is flattered, since the same nodes chose that epoch. So the validation
nodes are dealt into blocks, and each block keeps its outputs from the epoch that the other blocks
would have chosen.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgcn.training.config import TrainConfig
from jgcn.training.objectives import METRICS
from jgcn.training.objectives.base import Objective, Subset

BLOCKS = 5


class CrossFitted(NamedTuple):
    """A part of a run's state.

    Attributes:
        merits: [BLOCKS]. The best so far on the nodes outside each block. Higher is better.
        outputs: [validation nodes, classes].
    """

    merits: jax.Array
    outputs: jax.Array


def outside_blocks(groups: np.ndarray, length: int) -> np.ndarray:
    """[BLOCKS, length]: for each block, the nodes that are not in it. Groups stay together."""
    distinct, ranks = np.unique(groups, return_inverse=True)
    blocks = np.random.RandomState(0).permutation(len(distinct))[ranks] % BLOCKS
    return np.pad(blocks != np.arange(BLOCKS)[:, None], ((0, 0), (0, length - len(groups))))


def init(validation: Subset, classes: int, dtype: Any) -> CrossFitted:
    outputs = jnp.zeros((len(validation.nodes), classes), dtype)
    return CrossFitted(jnp.full(BLOCKS, -jnp.inf, dtype), outputs)


def update(
    config: TrainConfig,
    objective: Objective,
    state: CrossFitted,
    outputs: jax.Array,
    validation: Subset,
) -> CrossFitted:
    """`validation.present` is from `outside_blocks`."""
    if config.select == "last":
        return state._replace(outputs=outputs)

    def merit(present: jax.Array) -> jax.Array:
        others = validation._replace(present=present)
        if config.select == "valid_loss":
            return -objective.loss(outputs, others)
        return METRICS[config.metric].sign * objective.score(config.metric, outputs, others)

    merits = jax.vmap(merit)(validation.present).astype(state.merits.dtype)
    is_best = ~(merits <= state.merits)  # Where the others have no score, the last epoch stays.
    is_taken = (is_best[:, None] & ~validation.present).any(axis=0)
    return CrossFitted(
        merits=jnp.fmax(merits, state.merits),
        outputs=jnp.where(is_taken[:, None], outputs, state.outputs),
    )
