"""Adam and gradient descent, with coupled L2 per group of parameters."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from jgcn.training.recipe import Hyper, Recipe


def optimizer(recipe: Recipe, hyper: Hyper) -> optax.GradientTransformation:
    """The decay is added to the gradient before Adam, as in `torch.optim.Adam`: not AdamW."""

    def add_decay(gradients: Any, params: Any) -> Any:
        return jax.tree.map(lambda g, d, p: g + d * p, gradients, _decays(params, hyper), params)

    descend = optax.adam if recipe.optimizer == "adam" else optax.sgd
    # On one flat vector the update compiles once, and not once for each array.
    return optax.chain(optax.stateless(add_decay), optax.flatten(descend(hyper.learning_rate)))


def penalty(params: Any, hyper: Hyper) -> jax.Array:
    """The term of the loss that the decay is the gradient of: Σ decay · ‖θ‖² / 2."""
    terms = jax.tree.map(lambda d, p: d * jnp.sum(p * p) / 2, _decays(params, hyper), params)
    return jnp.sum(jnp.stack(jax.tree.leaves(terms)))


def _decays(params: Any, hyper: Hyper) -> Any:
    groups = {
        "stem": hyper.input_weight_decay,
        "first": hyper.input_weight_decay,
        "layers": hyper.layer_weight_decay,
    }
    return jax.tree.map_with_path(
        lambda path, _: groups.get(path[0].key, hyper.weight_decay), params
    )
