"""How much memory there is, and about how much a run needs."""

import contextlib
import ctypes
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import psutil

from jgcn.data.catalogue import Shape

USABLE = 0.85
_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def budget() -> int:
    """The bytes that training may take on one accelerator, or on the CPU as a whole."""
    statistics = jax.local_devices()[0].memory_stats()
    if statistics and "bytes_limit" in statistics:
        return int(USABLE * statistics["bytes_limit"])
    free = psutil.virtual_memory().available
    for path in _LIMIT_FILES:  # Containers and Slurm allow less than the machine has.
        with contextlib.suppress(OSError, ValueError):
            free = min(free, int(Path(path).read_text()) - psutil.Process().memory_info().rss)
    return int(USABLE * free)


def release_freed() -> None:
    """Hands back what loading and compiling have freed, which glibc would otherwise keep."""
    with contextlib.suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)


def run_bytes(
    shape: Shape, settings: Mapping[str, Any], depth: int, remat: bool, shards: int = 1
) -> int:
    """An estimate per shard, from sizes alone. It errs high for models with light layers."""
    item = 8 if settings["precision"] == "float64" else 4
    width = settings["width"]
    stored_per_layer, live = (1 if remat else 2), 10
    activations = shape.nodes * (width * (stored_per_layer * depth + live) + 4 * shape.classes)
    parameters = width * (shape.features + depth * width + shape.classes)
    return item * ((activations + 2 * shape.entries) // shards + 8 * parameters)


def format_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(count / 1e6, 1):.0f} MB"
