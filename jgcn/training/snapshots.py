"""A run as it stands between two epochs, on the host and apart from its batch."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from jgcn.training.trainer import CURVES, Scores, TrainState

Arrays = dict[str, np.ndarray]
# What checkpoints of version 1 call the fields of `TrainState` and of its parts.
_STORED_NAMES = {
    "opt_state": "moments",
    "best": "kept",
    "scores": "record",
    "early_stopping": "watch",
    "best_score": "score",
    "best_loss": "loss",
    "patience_count": "stale",
}


class Snapshot(NamedTuple):
    """All that is needed to resume a run, or to score it.

    Attributes:
        state: the trainer's `TrainState`, as `named` gives it.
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

    def best_variables(self) -> dict[str, Any]:
        """The variables of the selected epoch."""
        return {"params": {}, **unflatten_dict(self.group("kept/variables/"), sep="/")}

    def result(self, metric: str) -> dict[str, Any]:
        """Plain JSON values. A diverged run has no scores, so that no mean takes them in."""
        state, curves = self.state, self.curves()
        best, diverged = Scores(*state["kept/record"]), bool(state["diverged"])
        scores = {
            "train_score": best.train_score,
            "valid_score": best.valid_score,
            "test_score": best.test_score,
            "train_loss": best.train_loss,
            "valid_loss": best.valid_loss,
            "final_train_loss": curves["train_loss"][-1],
            "final_valid_loss": curves["valid_loss"][-1],
            "cut": best.threshold,
            "predicted_classes": best.classes,
        }
        return {
            "status": "diverged" if diverged else "done",
            "epochs": self.epoch,
            "best_epoch": int(state["kept/epoch"]),
            "parameters": sum(array.size for array in self.group("variables/params/").values()),
            "metric": metric,
            **{name: None if diverged else _number(value) for name, value in scores.items()},
            "seconds": round(self.seconds, 3),
            "tracked": sorted(set(self.series()) - {"epoch"}),
        }

    def cropped(self, shapes: Mapping[str, tuple[int, ...]]) -> Snapshot:
        """Without the layers that pad the run to its batch's depth."""
        return self._replace(state={k: v[_corner(shapes[k])] for k, v in self.state.items()})


def named(state: TrainState) -> Arrays:
    """Names each array by its path. The optimiser's flat vectors take the parameters' shapes."""
    leaves, _ = jax.tree.flatten_with_path(_unflattened(state))
    return {_name(path): np.asarray(leaf) for path, leaf in leaves}


def restored(fresh: TrainState, arrays: Arrays) -> TrainState:
    """The inverse of `named`. Layers that pad the run keep their values from `fresh`."""

    def fill(path: Any, leaf: Any) -> np.ndarray:
        stored, filled = arrays[_name(path)], np.array(leaf)
        filled[_corner(stored.shape)] = stored
        return filled

    def flatten(path: Any, old: Any) -> np.ndarray:
        parts = jax.tree.leaves(state.opt_state[path[-1].name])
        return np.concatenate([np.ravel(old)[:0], *map(np.ravel, parts)]).reshape(np.shape(old))

    state = jax.tree.map_with_path(fill, _unflattened(fresh))
    if isinstance(fresh.opt_state, dict):
        return state
    return state._replace(opt_state=jax.tree.map_with_path(flatten, fresh.opt_state))


def _unflattened(state: TrainState) -> TrainState:
    if isinstance(state.opt_state, dict):  # A user's optimiser has no flat vectors.
        return state
    params, structure = jax.tree.flatten(state.variables["params"])
    ends = np.cumsum([leaf.size for leaf in params])

    def like_params(vector: np.ndarray) -> Any:
        parts = zip(np.split(vector, ends.astype(int)), params, strict=False)
        return jax.tree.unflatten(structure, [part.reshape(leaf.shape) for part, leaf in parts])

    leaves: Any = jax.tree.leaves_with_path(state.opt_state)
    opt_state = {path[-1].name: like_params(v) if np.ndim(v) else v for path, v in leaves}
    return state._replace(opt_state=opt_state)


def _name(path: Any) -> str:
    names = [jax.tree_util.keystr((key,), simple=True) for key in path]
    for i, key in enumerate(path[:2]):  # Deeper keys, and those of dictionaries, are the model's.
        if isinstance(key, jax.tree_util.GetAttrKey):
            names[i] = _STORED_NAMES.get(key.name, key.name)
    return "/".join(names)


def _number(value: Any) -> float | None:
    """The shortest decimal that gives the same float back: 0.814, not 0.8140000104904175."""
    return float(str(value)) if math.isfinite(value) else None


def _corner(shape: tuple[int, ...]) -> Any:
    return *map(slice, shape), ...
