"""A model's version as its source files give it. Run ids hold it, so the recipe never changes."""

import dataclasses
import hashlib
import inspect
import marshal
import sys
from pathlib import Path

from jgcn.models.registry import model_class


def source_version(name: str) -> str:
    """A built-in model's version, or a hash of a user's code: an edited layer is a new model."""
    model = getattr(linen := model_class(name), "nnx_class", linen)
    digest = hashlib.sha256()
    own = [
        c for c in model.__mro__ if c.__module__.split(".")[0] not in ("jgcn", "flax", "builtins")
    ]
    if not own:
        return str(model.version)  # type: ignore[union-attr]
    for path in sorted({path for cls in own for path in _source_files(cls.__module__)}):
        digest.update(path.read_bytes())
    for cls in own:
        if not _source_files(cls.__module__):  # Defined in a notebook or at the prompt.
            fields = dataclasses.fields(cls if model is linen else linen)
            digest.update(repr([(f.name, f.default) for f in fields][:-2]).encode())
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
