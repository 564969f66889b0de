"""How much memory there is."""

import re
from collections.abc import Callable
from typing import TypeVar

import jax

from jgcn.common import capacity
from jgcn.training.device_data import on_host

Result = TypeVar("Result")
USABLE = 0.85
_EXHAUSTED = re.compile(r"RESOURCE_EXHAUSTED|Out of memory")


def budget() -> int:
    """The bytes that training may take on one accelerator, or on the CPU as a whole."""
    statistics = jax.local_devices()[0].memory_stats()
    if statistics and "bytes_limit" in statistics:
        return int(USABLE * (statistics["bytes_limit"] - statistics.get("bytes_in_use", 0)))
    return int(USABLE * capacity.free_bytes())


def is_exhausted(error: Exception) -> bool:
    """XLA has several statuses for it, and JAX several types."""
    return isinstance(error, MemoryError) or bool(_EXHAUSTED.search(str(error)))


def wherever_it_fits(compute: Callable[[], Result]) -> Result:
    """Computes on the CPU what finds no room on the accelerator."""
    try:
        return compute()
    except Exception as error:
        if not is_exhausted(error):
            raise
    with on_host():  # Outside the handler, whose traceback holds the arrays.
        return compute()


def format_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(count / 1e6, 1):.0f} MB"
