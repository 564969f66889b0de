"""The import path that these two names were released under. They live in `jgcn.ops`."""

from jgcn.ops import active_implementation, propagate

__all__ = ["active_implementation", "propagate"]
