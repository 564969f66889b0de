"""The values of `norm`. Each is a file in this folder, named as the value is.

The file defines a `jgcn.models.layers.norm.Norm` and names it `NORM`. Nothing else needs to know
of it: the flag, every model, `Block` and the tests find it here.
"""

import importlib
import pkgutil
from typing import Any

NORMS = ("none", *(module.name for module in pkgutil.iter_modules(__path__)))


def norm_class(name: str) -> Any:
    """None for "none"."""
    return None if name == "none" else importlib.import_module(f"{__name__}.{name}").NORM
