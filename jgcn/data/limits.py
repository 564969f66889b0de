"""Sizes that are refused before anything is allocated."""

import math
from collections.abc import Sequence

from jgcn.common.capacity import max_bytes
from jgcn.common.errors import InputError
from jgcn.graph.sparse import MAX_INDEX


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


def check_width(what: str, width: int) -> None:
    """Sparse features cost nothing per cell, but a model has weights for each column."""
    fix = "Number the features from 0, without large gaps."
    check_bytes(f"{what} have {width:,} columns, and weights for them", 256 * int(width), fix)
    if width >= MAX_INDEX:
        raise InputError(f"{what} have {width:,} columns, too many for 32-bit indices. {fix}")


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
