"""Graphs for node classification: named sets, your own files, and objects already in Python.

Names load on first use, so that checking a command's flags does not import JAX.
"""

from typing import TYPE_CHECKING

from jgcn.lazy import lazy_exports

if TYPE_CHECKING:
    from jgcn.data.convert import from_arrays as from_arrays
    from jgcn.data.convert import from_networkx as from_networkx
    from jgcn.data.convert import from_ogb as from_ogb
    from jgcn.data.convert import from_pyg as from_pyg
    from jgcn.data.convert import from_scipy as from_scipy
    from jgcn.data.dataset import UNLABELLED as UNLABELLED
    from jgcn.data.dataset import Dataset as Dataset
    from jgcn.data.dataset import Split as Split
    from jgcn.data.facts import describe as describe
    from jgcn.data.load import load_dataset as load_dataset

_HOMES = {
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
__all__ = list(_HOMES)
__getattr__, __dir__ = lazy_exports(__name__, _HOMES)
