"""Adam and gradient descent, with coupled L2 by each parameter's role."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from jgcn.models.roles import role_of
from jgcn.training.config import TrainConfig

_DECAY_OF_ROLE = {
    "input": "input_weight_decay",
    "first_layer": "input_weight_decay",
    "layer": "layer_weight_decay",
}


def optimizer(model: Any, config: TrainConfig) -> optax.GradientTransformation:
    """The decay is added to the gradient before Adam, as in `torch.optim.Adam`: not AdamW."""

    def add_decay(gradients: Any, params: Any) -> Any:
        decays = _decays(model, config, params)
        return jax.tree.map(lambda g, d, p: g + d * p, gradients, decays, params)

    descend = optax.adam if config.optimizer == "adam" else optax.sgd
    # On one flat vector the update compiles once, and not once for each array.
    return optax.chain(optax.stateless(add_decay), optax.flatten(descend(config.learning_rate)))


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
