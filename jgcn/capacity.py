"""How much memory one array may take."""

import functools
from pathlib import Path

import psutil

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
