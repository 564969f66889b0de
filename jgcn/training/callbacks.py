"""What a user's callback sees of a run as it trains."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from flax.traverse_util import unflatten_dict

from jgcn.common.errors import InputError
from jgcn.training import functions
from jgcn.training.snapshots import Snapshot


@dataclasses.dataclass(frozen=True)
class Chunk:
    """The epochs of one run since the callback last saw it: about three seconds' worth.

    Attributes:
        run_id: as in `runs.csv`. None from `train`.
        dataset: its name.
        model: its name.
        settings: the run's, with its `depth` and `seed`.
        epochs: their numbers, counted from 1. A resumed run goes on from its checkpoint.
        curves: a value for each of those, named as in `TrainedRun.curves`.
        is_last: whether the run has ended.
    """

    run_id: str | None
    dataset: str
    model: str
    settings: Mapping[str, Any]
    epochs: range
    curves: Mapping[str, np.ndarray]
    is_last: bool
    _snapshot: Snapshot = dataclasses.field(repr=False)

    @functools.cached_property
    def variables(self) -> dict[str, Any]:
        """The model's, after the last of these epochs."""
        return unflatten_dict(self._snapshot.group("variables/"), sep="/")


Callback = Callable[[Chunk], object]


def checked(given: Any) -> Callback | None:
    found = functions.find("callback", given) if isinstance(given, str) else given
    if found is not None and not callable(found):
        raise InputError(f"callback is {type(found).__name__}. Give a function of one chunk.")
    return found


def chunk(
    names: tuple[str | None, str, str],
    settings: Mapping[str, Any],
    snapshot: Snapshot,
    seen: int,
    is_last: bool,
) -> Chunk:
    """`names` are the first three fields. `seen` epochs are left out."""
    curves = {name: values[seen:] for name, values in snapshot.curves().items()}
    epochs = range(seen + 1, snapshot.epoch + 1)
    return Chunk(*names, dict(settings), epochs, curves, bool(is_last), snapshot)
