"""The optimisers, with clipping, a schedule, and a decay by each parameter's role."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from jgcn.models.roles import role_of
from jgcn.training import functions
from jgcn.training.config import TrainConfig

_DECAY_OF_ROLE = {
    "input": "input_weight_decay",
    "first_layer": "input_weight_decay",
    "layer": "layer_weight_decay",
}


class Optimizer(NamedTuple):
    """The gradients are clipped, and then get the decay, as in `torch.optim.Adam`.

    AdamW adds the decay to its step instead. The state of a user's optimiser is a dict.
    """

    model: Any
    config: TrainConfig

    def init(self, params: Any) -> Any:
        state = self.descent().init(params)
        return {"own": jax.tree.map(_without_keys, state)} if self._is_own else state

    def update(
        self, gradients: Any, state: Any, params: Any, loss: jax.Array, epoch: jax.Array
    ) -> tuple[Any, Any]:
        """Returns the parameters and the state after a step."""
        config, descent = self.config, self.descent()
        if config.clip_norm is not None:
            gradients, _ = optax.clip_by_global_norm(config.clip_norm).update(gradients, ())
        if self._is_own:
            own = jax.tree.map(_with_keys, state["own"], jax.eval_shape(descent.init, params))
            updates, own = descent.update(gradients, own, params, value=loss)
            new = {"own": jax.tree.map(_without_keys, own)}
        else:
            updates, new = descent.update(gradients, state, params)
        if (share := step_share(config, epoch)) is not None:
            updates = jax.tree.map(lambda update: update * share.astype(update.dtype), updates)
        new = jax.tree.map(lambda own, old: jnp.asarray(own, old.dtype), new, state)
        return optax.apply_updates(params, updates), new

    @property
    def _is_own(self) -> bool:
        return self.config.optimizer not in functions.OPTIMIZERS

    def descent(self) -> Any:
        """As an optax transformation, without the clipping and the schedule."""

        def add_decay(gradients: Any, params: Any) -> Any:
            decays = _decays(self.model, self.config, params)
            return jax.tree.map(lambda g, d, p: g + d * p, gradients, decays, params)

        decay, name, rate = (
            optax.stateless(add_decay),
            self.config.optimizer,
            self.config.learning_rate,
        )
        if self._is_own:
            return optax.chain(
                decay, functions.transformation(functions.find("optimizer", name), rate)
            )
        # On one flat vector the update compiles once, and not once for each array.
        if name == "adamw":
            return optax.chain(optax.flatten(optax.scale_by_adam()), decay, optax.scale(-rate))
        return optax.chain(decay, optax.flatten(getattr(optax, name)(rate)))


def step_share(config: TrainConfig, epoch: jax.Array) -> jax.Array | None:
    """Of the full step size, after so many epochs. None where it is always 1."""
    if config.warmup_epochs is None and config.schedule == "constant":
        return None
    warmup = 0 if config.warmup_epochs is None else config.warmup_epochs
    done = epoch.astype(config.learning_rate.dtype)
    progress = (done - warmup) / jnp.maximum(config.epochs - warmup, 1)
    later = (1 + jnp.cos(jnp.pi * progress)) / 2 if config.schedule == "cosine" else 1
    return jnp.where(epoch < warmup, (done + 1) / jnp.maximum(warmup, 1), later)


def _is_key(array: Any) -> bool:
    return jax.dtypes.issubdtype(jnp.result_type(array), jax.dtypes.prng_key)


def _without_keys(array: Any) -> jax.Array:
    """A checkpoint holds plain numbers."""
    return (
        jax.random.key_data(array) if _is_key(array) else jnp.array(array, jnp.result_type(array))
    )


def _with_keys(array: jax.Array, like: Any) -> jax.Array:
    return jax.random.wrap_key_data(array) if _is_key(like) else array


def penalty(model: Any, config: TrainConfig, params: Any) -> jax.Array:
    """The term of the loss that the decay is the gradient of: Σ decay · ‖θ‖² / 2."""
    decays = _decays(model, config, params)
    terms = jax.tree.map(lambda d, p: d * jnp.sum(p * p) / 2, decays, params)
    return jnp.sum(jnp.asarray(jax.tree.leaves(terms), config.learning_rate.dtype))


def decay_setting(model: Any, name: str) -> str:
    """The setting that gives a top-level module or parameter its decay."""
    return _DECAY_OF_ROLE.get(role_of(model, name) or "", "weight_decay")


def _decays(model: Any, config: TrainConfig, params: Any) -> Any:
    return jax.tree.map_with_path(
        lambda path, _: getattr(config, decay_setting(model, path[0].key)), params
    )
