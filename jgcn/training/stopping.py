"""Which epoch is the best, and when a run stops early."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jgcn.training.config import TrainConfig
from jgcn.training.objectives import METRICS


class EarlyStopping(NamedTuple):
    """What early stopping remembers.

    Attributes:
        best_score: the best validation score so far, negated if lower is better.
        best_loss: the lowest validation loss so far.
        patience_count: the epochs since the last gain.
        window: [patience] or [0]. The latest validation losses, for the window rules.
    """

    best_score: jax.Array
    best_loss: jax.Array
    patience_count: jax.Array
    window: jax.Array


def init(config: TrainConfig, dtype: Any) -> EarlyStopping:
    length = config.patience if config.stop_rule.startswith("window") else 0
    worst = jnp.full((), jnp.inf, dtype)
    return EarlyStopping(-worst, worst, jnp.int32(0), jnp.full(length, jnp.inf, dtype))


def update(
    config: TrainConfig, state: EarlyStopping, score: jax.Array, loss: jax.Array, penalty: jax.Array
) -> tuple[EarlyStopping, jax.Array, jax.Array]:
    """Returns the new state, whether this epoch is the best, and whether patience has run out.

    Of epochs that tie, the first is the best.
    """
    score = METRICS[config.metric].sign * score
    better, lower = score > state.best_score, loss < state.best_loss
    is_best = {"valid_score": better, "valid_loss": lower, "last": jnp.bool(True)}[config.select]
    gain = better if config.select == "valid_score" else lower
    gain = better | lower if config.stop_rule == "either" else gain
    count = jnp.where(gain, 0, state.patience_count + 1)
    window, should_stop = state.window, (count >= config.patience) & (config.patience > 0)
    if len(window):
        watched = loss + penalty if config.stop_rule == "window_l2" else loss
        window, should_stop = jnp.append(window[1:], watched), watched > window.mean()
    bests = jnp.fmax(score, state.best_score), jnp.fmin(loss, state.best_loss)
    return EarlyStopping(*bests, count, window), is_best, should_stop
