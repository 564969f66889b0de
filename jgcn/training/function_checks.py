"""Tries a user's optimiser and loss before any training, and hashes what they compute.

Source files would miss constants, closures and optax's own objects, and a few sample values would
miss a schedule's later steps. So the hash is of the traced program, which another JAX may change.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jgcn.common.errors import InputError
from jgcn.data import Dataset
from jgcn.data.relations import graph_for
from jgcn.training import functions, probe
from jgcn.training.device_data import on_host
from jgcn.training.objectives.base import objective_for

CODE = "training_code"  # The setting that holds the hash.
_ROWS = 64
_FORMS = {
    "optimizer": "Give an optax transformation, or a function from the learning rate to one.",
    "loss": "Give a function of (outputs, labels) that returns a loss per node, or their mean.",
}


def with_names(settings: Mapping[str, Any], dataset: Dataset) -> dict[str, Any]:
    return functions.with_names(settings, lambda setting, given: _digest(setting, given, dataset))


def code(settings: Mapping[str, Any], model: Any, dataset: Dataset) -> str:
    """Where it `is_needed`. The model counts, since an optimiser may single parameters out."""
    names = {setting: settings.get(setting) for setting in _FORMS}
    params = _params_of(model, dataset)
    digests = [
        _digest(setting, functions.find(setting, name), dataset, params)
        for setting, name in names.items()
        if name and (setting == "loss" or name not in functions.OPTIMIZERS)
    ]
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()[:12]


def is_needed(settings: Mapping[str, Any]) -> bool:
    """Also refuses a class weight that the user's loss would drop."""
    if settings.get("loss") and settings["class_weight"] != "none":
        raise InputError("class_weight weighs jgcn's own loss. Leave it out, and weigh in yours.")
    return bool(settings.get("loss")) or settings["optimizer"] not in functions.OPTIMIZERS


def _params_of(model: Any, dataset: Dataset) -> Any:
    """Their shapes, or None if the model fails, which training then reports."""
    x = jax.ShapeDtypeStruct(dataset.features.shape, np.float32)
    try:
        return probe.variable_shapes(model, graph_for(dataset, model), x).get("params")
    except Exception:
        return None


def _digest(setting: str, given: Any, dataset: Dataset, params: Any = None) -> str:
    try:
        with on_host():
            traced = _loss(given, dataset) if setting == "loss" else _optimizer(given, params)
    except InputError:
        raise
    except Exception as error:  # A user's function can fail in any way.
        if setting == "optimizer" and params is None and functions.is_optax(given):
            return f"{id(given):x}"[::-1]  # It needs a model's own parameters. This only names it.
        cause = next(iter(str(error).strip().splitlines()), "").rstrip(".")
        raise InputError(
            f"The {setting} {getattr(given, '__name__', 'that was given')} fails: "
            f"{type(error).__name__}: {cause}. {_FORMS[setting]}"
        ) from error
    if any(kind in str(traced) for kind in ("pure_callback", "io_callback")):
        raise InputError(
            f"The {setting} calls back into Python, so an edit to it could not be noticed. Write "
            "it in JAX."
        )
    return probe.digest_of(traced)


def _optimizer(given: Any, params: Any) -> Any:
    def step(params: Any, gradients: Any, rate: jax.Array, loss: jax.Array) -> Any:
        own = optax.with_extra_args_support(functions.transformation(given, rate))
        return own.update(gradients, own.init(params), params, value=loss)

    scalar = jax.ShapeDtypeStruct((), np.float32)
    params = params or {"layer": {"kernel": jax.ShapeDtypeStruct((8, 8), np.float32)}}
    return jax.make_jaxpr(step)(params, params, scalar, scalar)


def _loss(function: Any, dataset: Dataset) -> Any:
    objective, rng = objective_for(dataset.task), np.random.default_rng(0)
    known = rng.choice(dataset.labels[dataset.is_labelled], _ROWS)
    labels = objective.targets(known, objective.target_scale(known))
    outputs = rng.normal(size=(_ROWS, dataset.num_classes)).astype(np.float32)
    outputs, mask = objective.for_own_loss(outputs), np.ones(_ROWS, bool)

    def loss(outputs: jax.Array, labels: jax.Array, mask: jax.Array) -> jax.Array:
        return functions.mean_loss(function, outputs, labels, mask)

    if not functions.takes_mask(function):
        both = jax.jit(lambda z, y, mask: (jnp.mean(function(z, y)), loss(z, y, mask)))
        whole, by_node = both(outputs, labels, mask)
        if not np.isclose(whole, by_node, rtol=1e-3, equal_nan=True):
            raise InputError(
                "The loss is no mean of each node's own. Return such a mean, or take a third "
                "argument `mask`, which marks the rows that count."
            )
    return jax.make_jaxpr(jax.value_and_grad(loss))(outputs, labels, mask)
