"""Reads hidden states and kernels out of any model, ours or a user's."""

import re
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict

from jgcn.common.errors import InputError
from jgcn.graph import Graph
from jgcn.models.roles import role_of

_PLACES = {"first_layer": -1, "last_layer": 1}


def hidden_states(
    model: nn.Module, variables: Mapping[str, Any], graph: Graph, x: Any
) -> jax.Array | list[jax.Array]:
    """Returns what a model sows as `hidden` in evaluation mode, H¹ to Hᴸ.

    The result is [depth, nodes, width], or a list where the widths differ.
    """
    _, sown = model.apply(variables, graph, x, False, mutable=["intermediates"])
    found = _in_layer_order(sown.get("intermediates", {}), model)
    states = [
        state
        for path, values in found
        if path[-1] == "hidden"
        for value in values
        for state in (value if value.ndim == 3 else [value])  # `nn.scan` stacks what it sows.
    ]
    if not states:
        raise InputError(
            f"{type(model).__name__} shows no hidden states. After each layer, call "
            "self.sow('intermediates', 'hidden', h)."
        )
    return jnp.stack(states) if len({state.shape for state in states}) == 1 else states


def layer_kernels(params: Mapping[str, Any], model: nn.Module | None = None) -> list[jax.Array]:
    """Returns the kernels Wₗ of the graph layers in order, from parameters or their gradients.

    Those are all leaves named `kernel`, but for those in the roles input and head: by the model's
    `parameter_roles`, or else the modules named stem, head and gate.
    """
    return [
        kernel
        for path, value in _in_layer_order(params, model)
        if path[-1] == "kernel" and role_of(model, path[0]) not in ("input", "head")
        for kernel in (value if value.ndim == 3 else [value])
    ]


def _in_layer_order(tree: Mapping[str, Any], model: object) -> list[tuple[tuple[str, ...], Any]]:
    """Sorts by name, with numbers by value, so that Dense_10 follows Dense_9."""

    def order(item: tuple[tuple[str, ...], Any]) -> tuple[int, str]:
        name = re.sub(r"\d+", lambda digits: digits[0].zfill(9), "/".join(item[0]))
        return _PLACES.get(role_of(model, item[0][0]) or "", 0), name

    return sorted(flatten_dict(dict(tree)).items(), key=order)
