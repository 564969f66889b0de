"""Sizes that are refused before anything is allocated."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path

import psutil

from jgcn.errors import InputError
from jgcn.sparse import MAX_INDEX

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def max_bytes() -> int:
    """The most that one array or unpacked file may take: half of the memory we may use."""
    memory = psutil.virtual_memory().total
    for file in _CONTAINER_LIMITS:
        try:
            memory = min(memory, int(Path(file).read_text()))
        except (OSError, ValueError):
            continue
    return memory // 2


def check_bytes(what: str, size: int, fix: str) -> None:
    if size > max_bytes():
        raise InputError(
            f"{what} would take {size / 1e9:,.1f} GB, and the limit is half of this machine's "
            f"memory, {max_bytes() / 1e9:,.1f} GB. {fix}"
        )


def check_dense(what: str, shape: Sequence[int], fix: str = "Use fewer features.") -> None:
    """Checks the size of a float32 array."""
    sizes = [int(size) for size in shape]
    check_bytes(f"{what} of {' × '.join(f'{s:,}' for s in sizes)}", 4 * math.prod(sizes), fix)


def check_graph(source: object, nodes: int, edges: int) -> None:
    if nodes < 1:
        raise InputError(f"{source} has no nodes. Check that it is the right file, and complete.")
    if nodes + 2 * edges >= MAX_INDEX:
        raise InputError(
            f"{source} has {nodes:,} nodes and {edges:,} edges, too many for 32-bit indices. "
            f"Keep nodes + 2 × edges below {MAX_INDEX:,}."
        )
    size = 40 * (nodes + edges)
    check_bytes(f"{source}: {nodes:,} nodes and {edges:,} edges", size, "Use a smaller graph.")
