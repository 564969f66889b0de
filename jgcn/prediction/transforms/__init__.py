"""The preprocessing that a learner may ask for. Each is a file here, which defines `TRANSFORM`.

Nothing else needs to know of it: a candidate names it as its `features`. None reads a label.
"""

import importlib
import pkgutil

from jgcn.prediction.transform import Transform

NAMES = tuple(module.name for module in pkgutil.iter_modules(__path__))


def transform(name: str) -> Transform:
    return importlib.import_module(f"{__name__}.{name}").TRANSFORM
