"""Model names. Nothing is imported until a class is asked for, so names are checked at once."""

from __future__ import annotations

import dataclasses
import functools
import importlib
import sys
from typing import TYPE_CHECKING, Any

from jgcn.common.errors import InputError, check_choice

if TYPE_CHECKING:
    import flax.linen as nn

BUILT_IN = {
    "gcn": "jgcn.models.gcn.GCN",
    "resgcn": "jgcn.models.resgcn.ResGCN",
    "appnp": "jgcn.models.appnp.APPNP",
    "gcnii": "jgcn.models.gcnii.GCNII",
    "dgcn": "jgcn.models.dgcn.DGCN",
    "linear_dgcn": "jgcn.models.dgcn.LinearDGCN",
    "sgc": "jgcn.models.sgc.SGC",
    "jknet": "jgcn.models.jknet.JKNet",
    "dagnn": "jgcn.models.dagnn.DAGNN",
    "mlp": "jgcn.models.mlp.MLP",
    "sage": "jgcn.models.sage.SAGE",
    "gat": "jgcn.models.gat.GAT",
    "grand": "jgcn.models.grand.GRAND",
    "label_propagation": "jgcn.models.label_propagation.LabelPropagation",
    "gin": "jgcn.models.gin.GIN",
}
TITLES = {name: path.rpartition(".")[2] for name, path in BUILT_IN.items()} | {
    "linear_dgcn": "linear DGCN",
    "sage": "GraphSAGE",
    "label_propagation": "label propagation",
}
# Padding costs these next to nothing once its layers are skipped. The others precompute or fuse
# their hops at a fixed depth, read every layer's state, or have layers as wide as the features.
_CHEAP_TO_PAD = ("gcn", "resgcn", "appnp", "gcnii", "dgcn", "mlp", "sage", "gat")
_HAVE_HOP_FORM = ("dgcn", "linear_dgcn", "sgc", "appnp")
# Fields that a sweep fills in itself.
_FILLED_IN = (
    *("depth", "num_classes", "remat", "active_depth", "dtype", "param_dtype", "parent", "name"),
)
_registered: dict[str, type[nn.Module]] = {}


def register_model(name: str, model: type[nn.Module]) -> None:
    """Gives a model a name by which sweeps in this process can ask for it.

    A model is a Linen module with the fields `depth`, `width` and `num_classes`, called as
    `(graph, x, train)`, or an NNX class as `from_nnx` takes it. One that can be imported needs no
    name: say `package.module.Class`.
    """
    if name.lower() in BUILT_IN or not name.isidentifier():
        raise InputError(f"Cannot register {name!r}. Choose an identifier that jgcn does not use.")
    _registered[name] = _checked(name, model)


def canonical_name(name: str) -> str:
    """Returns the name that results use, or suggests the nearest one."""
    if name in _registered or "." in name:
        return name
    if name.lower() not in BUILT_IN:
        check_choice("model", name, [*BUILT_IN, *_registered])
    return name.lower()


def model_class(name: str) -> type[nn.Module]:
    """Returns the class of a built-in or registered name, or of `package.module.Class`."""
    name = canonical_name(name)
    if name in _registered:
        return _registered[name]
    module, _, attribute = BUILT_IN.get(name, name).rpartition(".")
    try:
        model = getattr(importlib.import_module(module), attribute)
    except Exception as error:  # A user's module can fail in any way.
        raise InputError(
            f"Cannot import the model {name!r}: {type(error).__name__}: {error}. Write it as "
            "package.module.Class, with the module in this folder or on PYTHONPATH."
        ) from error
    return _checked(name, model)


def is_at_hand(name: str) -> bool:
    """Whether `model_class` would import none of a user's code."""
    return name in BUILT_IN or name in _registered or name.rpartition(".")[0] in sys.modules


def name_of(model: type[nn.Module]) -> str:
    """The name that a class has in a sweep. One that cannot be imported is registered under it."""
    model = _checked(repr(model), model)
    source = getattr(model, "nnx_class", model)
    path = f"{source.__module__}.{source.__qualname__}"
    known = {place: name for name, place in BUILT_IN.items()}
    if path in known:
        return known[path]
    if names := [name for name, other in _registered.items() if other is model]:
        return names[0]
    if getattr(sys.modules.get(source.__module__), source.__qualname__, None) is source:
        _registered.pop(path, None)
    else:
        _registered[path] = model
    return path


def is_cheap_to_pad(name: str) -> bool:
    return name in _CHEAP_TO_PAD


def has_hop_form(model: type) -> bool:
    """Whether it has a `from_hops`. A subclass has none, since it may change `forward`."""
    return f"{model.__module__}.{model.__qualname__}" in map(BUILT_IN.get, _HAVE_HOP_FORM)


def is_built_in(model: type) -> bool:
    return f"{model.__module__}.{model.__qualname__}" in BUILT_IN.values()


def model_fields(model: Any) -> dict[str, Any]:
    """A model's fields that a sweep can set, with their defaults."""
    return dict(_settable_fields(model))


@functools.lru_cache  # Planning asks several times for each run.
def _settable_fields(model: Any) -> dict[str, Any]:
    simple = (bool, int, float, str, type(None), type(dataclasses.MISSING))
    return {
        field.name: field.default
        for field in dataclasses.fields(model)
        if field.name not in _FILLED_IN
        and isinstance(field.default, simple)
        and field.default_factory is dataclasses.MISSING
    }


def takes_sparse_input(model: object) -> bool:
    """Whether a model, or its class, says that `x` may be a `SparseMatrix`."""
    return getattr(model, "sparse_input", False) is True


def takes_labels(model: object) -> bool:
    """Whether a model, or its class, says that `x` must be the training labels."""
    return getattr(model, "takes_labels", False) is True


def training_defaults(model: object) -> dict[str, Any]:
    """The training settings that a model, or its class, has other defaults for."""
    return dict(getattr(model, "training_defaults", {}))


def _checked(name: str, model: Any) -> type[nn.Module]:
    """The class, or for an NNX one its Linen form."""
    import flax.linen as nn

    nnx = sys.modules.get("flax.nnx")
    if nnx and isinstance(model, type) and issubclass(model, nnx.Module):
        from jgcn.models.nnx_bridge import from_nnx

        return from_nnx(model)
    is_module = isinstance(model, type) and issubclass(model, nn.Module)
    fields = getattr(model, "__dataclass_fields__", {}) if is_module else {}
    if not {"depth", "width", "num_classes"} <= set(fields):
        raise InputError(
            f"{name} is not a model. Make it a Flax Linen module with the fields depth, width and "
            "num_classes, called as (graph, x, train); or give an NNX module's class."
        )
    return model
