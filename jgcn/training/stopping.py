"""Which epoch is kept, and when a run stops early."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jgcn.training.recipe import Recipe


class Watch(NamedTuple):
    """What early stopping remembers.

    Attributes:
        score: the best validation score so far.
        loss: the lowest validation loss so far.
        stale: the epochs since the last gain.
        window: [patience] or [0]. The latest validation losses, for the window rules.
    """

    score: jax.Array
    loss: jax.Array
    stale: jax.Array
    window: jax.Array


def start(recipe: Recipe, dtype: Any) -> Watch:
    length = recipe.patience if recipe.stop_rule.startswith("window") else 0
    worst = jnp.full((), jnp.inf, dtype)
    return Watch(-worst, worst, jnp.int32(0), jnp.full(length, jnp.inf, dtype))


def update(
    recipe: Recipe, watch: Watch, score: jax.Array, loss: jax.Array, penalty: jax.Array
) -> tuple[Watch, jax.Array, jax.Array]:
    """Returns the new watch, whether to keep this epoch, and whether patience has run out.

    Of epochs that tie, the first is kept.
    """
    higher, lower = score > watch.score, loss < watch.loss
    keep = {"valid_score": higher, "valid_loss": lower, "last": jnp.bool(True)}[recipe.select]
    gain = higher if recipe.select == "valid_score" else lower
    stale = jnp.where(higher | lower if recipe.stop_rule == "either" else gain, 0, watch.stale + 1)
    window, give_up = watch.window, (stale >= recipe.patience) & (recipe.patience > 0)
    if len(window):
        watched = loss + penalty if recipe.stop_rule == "window_l2" else loss
        window, give_up = jnp.append(window[1:], watched), watched > window.mean()
    return (
        Watch(jnp.fmax(score, watch.score), jnp.fmin(loss, watch.loss), stale, window),
        keep,
        give_up,
    )
