"""Model names. Nothing is imported until a class is asked for, so names are checked at once."""

from __future__ import annotations

import dataclasses
import hashlib
import importlib
import inspect
import marshal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from jgcn.errors import InputError, check_choice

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
}
_registered: dict[str, type[nn.Module]] = {}


def register_model(name: str, model: type[nn.Module]) -> None:
    """Gives a model a name by which sweeps in this process can ask for it.

    A model is a Linen module with the fields `depth`, `width` and `num_classes`, called as
    `(graph, x, train)`. One that can be imported needs no name: say `package.module.Class`.
    """
    if name.lower() in BUILT_IN or not name.isidentifier():
        raise InputError(f"Cannot register {name!r}. Choose an identifier that jgcn does not use.")
    _check_fields(name, model)
    _registered[name] = model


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
    _check_fields(name, model)
    return model


def model_version(name: str) -> str:
    """A built-in model's version, or a hash of a user's code: an edited layer is a new model."""
    model = model_class(name)
    digest = hashlib.sha256()
    own = [
        c for c in model.__mro__ if c.__module__.split(".")[0] not in ("jgcn", "flax", "builtins")
    ]
    if not own:
        return str(model.version)  # type: ignore[attr-defined]
    for path in sorted({path for cls in own for path in _source_files(cls.__module__)}):
        digest.update(path.read_bytes())
    for cls in own:
        if not _source_files(cls.__module__):  # Defined in a notebook or at the prompt.
            digest.update(
                repr([(f.name, f.default) for f in dataclasses.fields(cls)][:-2]).encode()
            )
            for member in vars(cls).values():
                if inspect.isfunction(member):
                    digest.update(marshal.dumps(inspect.unwrap(member).__code__))
    return f"{getattr(model, 'version', 0)}-{digest.hexdigest()[:12]}"


def _source_files(module_name: str) -> set[Path]:
    """A module's file, and those in or below its folder that it imports, however indirectly."""
    root = _file_of(module_name)
    if root is None:
        return set()
    package = module_name.split(".")[0]
    installed = "site-packages" in root.parts
    found, waiting = {root}, [module_name]
    while waiting:
        for value in list(vars(sys.modules[waiting.pop()]).values()):
            name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
            path = _file_of(name) if isinstance(name, str) else None
            if name is None or path is None or path in found or name.split(".")[0] == "jgcn":
                continue
            beside = path.is_relative_to(root.parent) and "site-packages" not in path.parts
            if name.split(".")[0] == package or (beside and not installed):
                found.add(path)
                waiting.append(name)
    return found


def _file_of(module_name: str) -> Path | None:
    file = getattr(sys.modules.get(module_name), "__file__", None)
    return Path(file) if file and Path(file).is_file() else None


def _check_fields(name: str, model: object) -> None:
    import flax.linen as nn

    is_module = isinstance(model, type) and issubclass(model, nn.Module)
    fields = getattr(model, "__dataclass_fields__", {}) if is_module else {}
    if not {"depth", "width", "num_classes"} <= set(fields):
        raise InputError(
            f"{name} is not a model. Make it a Flax Linen module with the fields depth, width and "
            "num_classes, called as (graph, x, train)."
        )
