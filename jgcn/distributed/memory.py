"""How much memory there is."""

import contextlib
from pathlib import Path

import jax
import psutil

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


def format_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(count / 1e6, 1):.0f} MB"
