"""A run as it stands between two epochs, on the host and apart from its batch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jgcn.training.trainer import CURVES, State

Arrays = dict[str, np.ndarray]


class Snapshot(NamedTuple):
    """All that is needed to carry a run on, or to score it.

    Attributes:
        state: the trainer's `State`, as `named` gives it.
        rows: [epochs, 5]. The `CURVES` so far.
        tracked: the per-layer measures, by epoch.
        seconds: the run's share of its batches' training time.
    """

    state: Arrays
    rows: np.ndarray
    tracked: dict[int, Arrays]
    seconds: float

    @property
    def epoch(self) -> int:
        return len(self.rows)

    def curves(self) -> Arrays:
        return dict(zip(CURVES, self.rows.T, strict=True))

    def series(self) -> Arrays:
        """`epoch`, and each tracked measure as [records, layers]."""
        if not self.tracked:
            return {}
        stacked = jax.tree.map(lambda *values: np.stack(values), *self.tracked.values())
        return {"epoch": np.array(list(self.tracked)), **stacked}

    def group(self, prefix: str) -> Arrays:
        return {k.removeprefix(prefix): v for k, v in self.state.items() if k.startswith(prefix)}

    def cropped(self, shapes: Mapping[str, tuple[int, ...]]) -> Snapshot:
        """Without the layers that pad the run to its batch's depth."""
        return self._replace(state={k: v[_corner(shapes[k])] for k, v in self.state.items()})


def named(state: State) -> Arrays:
    """Names each array by its path. The optimiser's flat vectors take the parameters' shapes."""
    leaves, _ = jax.tree.flatten_with_path(_unflattened(state))
    return {_name(path): np.asarray(leaf) for path, leaf in leaves}


def restored(fresh: State, arrays: Arrays) -> State:
    """The inverse of `named`. Layers that pad the run keep their values from `fresh`."""

    def fill(path: Any, leaf: Any) -> np.ndarray:
        stored, filled = arrays[_name(path)], np.array(leaf)
        filled[_corner(stored.shape)] = stored
        return filled

    def flatten(path: Any, old: Any) -> np.ndarray:
        parts = jax.tree.leaves(state.moments[path[-1].name])
        return np.concatenate([np.ravel(old)[:0], *map(np.ravel, parts)]).reshape(np.shape(old))

    state = jax.tree.map_with_path(fill, _unflattened(fresh))
    return state._replace(moments=jax.tree.map_with_path(flatten, fresh.moments))


def _unflattened(state: State) -> State:
    params, structure = jax.tree.flatten(state.variables["params"])
    ends = np.cumsum([leaf.size for leaf in params])

    def like_params(vector: np.ndarray) -> Any:
        parts = zip(np.split(vector, ends.astype(int)), params, strict=False)
        return jax.tree.unflatten(structure, [part.reshape(leaf.shape) for part, leaf in parts])

    leaves: Any = jax.tree.leaves_with_path(state.moments)
    moments = {path[-1].name: like_params(v) if np.ndim(v) else v for path, v in leaves}
    return state._replace(moments=moments)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _corner(shape: tuple[int, ...]) -> Any:
    return *map(slice, shape), ...
