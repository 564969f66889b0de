"""What follows from a data set's edges alone, made once and kept for as long as they are."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from jgcn.data.dataset import Dataset
from jgcn.data.edge_table import EdgeTable

Value = TypeVar("Value")
_known: weakref.WeakKeyDictionary[EdgeTable, dict[Hashable, Any]] = weakref.WeakKeyDictionary()


def once(data: Dataset, name: Hashable, make: Callable[[], Value]) -> Value:
    """What `make` returns must not hold the edges, and is not to be changed."""
    known, key = _known.setdefault(data.edges, {}), (name, data.graph.num_nodes)
    if key not in known:
        known[key] = make()
    return known[key]
