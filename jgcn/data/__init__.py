"""Graphs for node classification: named sets, your own files, and objects already in Python.

Names load on first use, so that checking a command's flags does not import JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jgcn.data.convert import from_arrays, from_networkx, from_ogb, from_pyg, from_scipy
    from jgcn.data.dataset import UNLABELLED, Dataset, Split
    from jgcn.data.facts import describe
    from jgcn.data.load import load_dataset

_MODULES = {
    "UNLABELLED": "dataset",
    "Dataset": "dataset",
    "Split": "dataset",
    "describe": "facts",
    "from_arrays": "convert",
    "from_networkx": "convert",
    "from_ogb": "convert",
    "from_pyg": "convert",
    "from_scipy": "convert",
    "load_dataset": "load",
}

__all__ = [
    "UNLABELLED",
    "Dataset",
    "Split",
    "describe",
    "from_arrays",
    "from_networkx",
    "from_ogb",
    "from_pyg",
    "from_scipy",
    "load_dataset",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
