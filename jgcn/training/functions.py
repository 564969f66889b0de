"""A user's optimiser and loss. A run's settings hold their names, and a hash of what they compute.

Names are checked without importing JAX.
"""

from __future__ import annotations

import importlib
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from jgcn.common.errors import InputError, check_choice

if TYPE_CHECKING:
    import jax

OPTIMIZERS = ("adam", "adamw", "sgd")
SETTINGS = ("optimizer", "loss")
_given: dict[str, Any] = {}  # Objects that cannot be imported, by the names that they were given.


def check_name(setting: str, name: str | None) -> None:
    if name in _given or "." in (name or "") or (name is None and setting != "optimizer"):
        return
    if setting == "optimizer":
        check_choice("optimizer (nor a module.function)", name, OPTIMIZERS)
    else:
        raise InputError(f"Cannot find {setting}={name}. Write it as module.function.")


def find(setting: str, name: str) -> Any:
    if name in _given:
        return _given[name]
    check_name(setting, name)
    module, _, attribute = name.rpartition(".")
    try:
        return getattr(importlib.import_module(module), attribute)
    except Exception as error:  # A user's module can fail in any way.
        raise InputError(
            f"Cannot import {setting}={name}: {type(error).__name__}: {error}. Write it as "
            "module.function, with the module in this folder or on PYTHONPATH."
        ) from error


def with_names(settings: Mapping[str, Any], digest: Callable[[str, Any], str]) -> dict[str, Any]:
    """A name in place of each function or optax transformation, alone or in a list."""

    def name(setting: str, given: Any) -> Any:
        if isinstance(given, Iterable) and not isinstance(given, str) and not is_optax(given):
            return [name(setting, one) for one in given]
        if not (callable(given) or is_optax(given)):
            return given
        module, own = getattr(given, "__module__", ""), getattr(given, "__name__", setting)
        if getattr(sys.modules.get(module), own, None) is given:
            return f"{module}.{own}"
        found = re.sub(r"\W", "", own) + "-" + digest(setting, given)[:6]
        _given[found] = given
        return found

    return {k: name(k, value) if k in SETTINGS else value for k, value in settings.items()}


def is_optax(given: Any) -> bool:
    return hasattr(given, "init") and hasattr(given, "update")


def is_fixed(optimizer: str) -> bool:
    """Whether it takes no learning rate."""
    return optimizer not in OPTIMIZERS and is_optax(find("optimizer", optimizer))


def transformation(given: Any, learning_rate: Any) -> Any:
    found = given if is_optax(given) else given(learning_rate)
    if not is_optax(found):
        raise TypeError(f"it returns {type(found).__name__}, and no optax transformation")
    return found


def mean_loss(function: Any, outputs: jax.Array, labels: jax.Array, mask: jax.Array) -> jax.Array:
    """Over the rows of the mask. Unless the function takes that, it gets each row alone."""
    import jax
    import jax.numpy as jnp

    if takes_mask(function):
        return jnp.reshape(function(outputs, labels, mask=mask), ()).astype(outputs.dtype)
    each = jax.vmap(lambda own, label: jnp.mean(function(own[None], label[None])))(outputs, labels)
    return jnp.mean(each, where=mask).astype(outputs.dtype)


def takes_mask(function: Any) -> bool:
    return "mask" in inspect.signature(function).parameters
