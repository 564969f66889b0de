"""A data set as the hops of its training and validation nodes, on which an epoch needs no graph."""

import math
import shutil
import tempfile
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jgcn.common.cache import cache_dir
from jgcn.common.errors import InputError
from jgcn.data import Dataset, Split
from jgcn.data.catalogue import Shape
from jgcn.data.matrices import aligned
from jgcn.data.views import view
from jgcn.models import registry
from jgcn.ops import hops
from jgcn.ops.precomputed import Hops
from jgcn.training.config import NEEDS_GRAPH
from jgcn.training.device_data import DeviceData, exact_graph, subsets_of


def couplings(model: nn.Module, settings: Mapping[str, Any]) -> list[str]:
    """What keeps a run from training on hops. Nothing does if this is empty."""
    if not registry.has_hop_form(type(model)):
        return ["is not linear up to its last propagation"]
    methods = [name for name, off in NEEDS_GRAPH.items() if settings.get(name, off) != off]
    return [f"has {name}" for name in (*model.couplings(), *methods)]


def table_shape(shape: Shape, depth: int) -> tuple[int, int, int]:
    """Or a little more, where splits share nodes."""
    rows = shape.splits * sum(shape.split_sizes()[:2])
    return min(rows, shape.nodes * (1 + shape.is_split_by_time)), depth + 1, shape.features + 1


def table_bytes(shape: Shape, depth: int, precision: str) -> int:
    return math.prod(table_shape(shape, depth)) * jax.numpy.dtype(precision).itemsize


def hop_data(dataset: Dataset, depth: int, dtype: Any, is_mapped: bool = False) -> DeviceData:
    """Its subsets count the table's rows, and lack the test nodes. It has no graph.

    Under a split by time, each part's rows are of the graph as that part saw it. A table that
    `is_mapped` is a file without a name, which goes when the table does.
    """
    parts = [np.concatenate([own[k] for own in dataset.splits]).astype(int) for k in range(2)]
    parts = [*map(np.unique, parts if dataset.is_split_by_time else [np.concatenate(parts)])]
    firsts = np.cumsum([0, *map(len, parts)])
    sizes = int(firsts[-1]), depth + 1, dataset.features.shape[1] + 1
    table, places = _mapped(sizes, dtype) if is_mapped else aligned(sizes, dtype), []
    for k, nodes in enumerate(parts):
        if len(nodes):
            seen = view(dataset, k)
            places.append(seen.places(nodes))
            graph = exact_graph(seen.data.graph, dtype)
            hops.fill(table[firsts[k] : firsts[k + 1]], graph, seen.data.features, places[-1])

    def rows(nodes: np.ndarray, k: int) -> np.ndarray:
        return firsts[k] + np.searchsorted(parts[k], nodes)

    last = len(parts) - 1
    splits = [Split(rows(s.train, 0), rows(s.valid, last), s.test[:0]) for s in dataset.splits]
    features = Hops(jax.device_put(table), jax.device_put(np.concatenate(places)))
    subsets = subsets_of(dataset, splits, np.concatenate(parts))
    return DeviceData(None, features, subsets)  # type: ignore[arg-type]


def _mapped(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    folder, size = cache_dir(), math.prod(shape) * np.dtype(dtype).itemsize
    folder.mkdir(parents=True, exist_ok=True)
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"The hops take {size / 1e9:,.1f} GB, and the disk of {folder} has {free / 1e9:,.1f} "
            "GB free. Set JGCN_CACHE_DIR to a folder on a larger disk, or lower the depth."
        )
    with tempfile.TemporaryFile(dir=folder) as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))
