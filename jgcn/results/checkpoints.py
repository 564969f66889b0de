"""Runs in progress, as `checkpoints/LINEAGE-EPOCHS.npz`.

Runs that differ in `epochs` alone share a LINEAGE, and resume from each other. A checkpoint is one
run in one file, so it fits any batch and any number of devices, and needs no rename or lock.
"""

import logging
from collections.abc import Collection, Mapping

import numpy as np

from jgcn.results import migrations
from jgcn.results.folder import ResultFolder
from jgcn.training.snapshots import Arrays, Snapshot

VERSION = 2
_logger = logging.getLogger(__name__)


def name(lineage: str, epochs: int) -> str:
    return f"checkpoints/{lineage}-{epochs}.npz"


def drop_earlier(folder: ResultFolder, lineage: str, epochs: int) -> None:
    for found in folder.names("checkpoints", ".npz"):
        start, _, end = found.removesuffix(".npz").rpartition("-")
        if start == f"checkpoints/{lineage}" and end.isdecimal() and int(end) < epochs:
            folder.delete(found)


class Checkpoints:
    """`training` names those that this sweep will write, which only their own runs may read."""

    def __init__(
        self,
        folder: ResultFolder,
        training: Collection[str],
        track: Collection[str],
        track_every: int,
    ) -> None:
        self._folder, self._training = folder, set(training)
        self._track, self._track_every = track, track_every
        self._lineages: dict[str, list[str]] = {}
        for found in folder.names("checkpoints", ".npz"):
            self._lineages.setdefault(found.rpartition("-")[0], []).append(found)

    def save(self, own: str, snapshot: Snapshot) -> None:
        arrays = {f"state/{key}": array for key, array in snapshot.state.items()}
        arrays |= {f"track/{key}": array for key, array in snapshot.series().items()}
        facts = {"version": VERSION, "curves": snapshot.rows, "seconds": snapshot.seconds}
        self._folder.write_arrays(own, arrays | facts)

    def names_for(self, own: str) -> list[str]:
        lineage = self._lineages.get(own.rpartition("-")[0], [])
        return [found for found in lineage if found == own or found not in self._training]

    def furthest(
        self, own: str, epochs: int, shapes: Mapping[str, tuple[int, ...]]
    ) -> Snapshot | None:
        """The furthest that a run has come within `epochs`. `shapes` are those of its state."""
        found = (self._load(candidate, shapes) for candidate in self.names_for(own))
        usable = [snapshot for snapshot in found if snapshot and snapshot.epoch <= epochs]
        return max(usable, key=lambda snapshot: snapshot.epoch, default=None)

    def _load(self, found: str, shapes: Mapping[str, tuple[int, ...]]) -> Snapshot | None:
        arrays = self._folder.read_arrays(found) or {}
        migrations.check_version(self._folder.place(found), arrays, VERSION)
        state = {k.removeprefix("state/"): v for k, v in arrays.items() if k.startswith("state/")}
        state = migrations.checkpoint_state(state, int(arrays.get("version", VERSION)), shapes)
        whole = {key: array.shape for key, array in state.items()} == shapes
        if not whole or not {"curves", "seconds"} <= set(arrays):
            _logger.warning("%s is damaged, so its epochs are repeated.", self._folder.place(found))
            return None
        tracked = self._tracked(arrays, len(arrays["curves"]))
        if tracked is None:
            return None
        return Snapshot(state, arrays["curves"], tracked, float(arrays["seconds"]))

    def _tracked(self, arrays: Arrays, epoch: int) -> dict[int, Arrays] | None:
        """The records that this sweep would have made so far. None if some are lacking."""
        measures = self._track
        if not measures:
            return {}
        places = {int(e): i for i, e in enumerate(arrays.get("track/epoch", np.zeros(0)))}
        due = range(0, epoch, self._track_every)
        if not (set(due) <= set(places) and all(f"track/{m}" in arrays for m in measures)):
            return None
        return {e: {m: arrays[f"track/{m}"][places[e]] for m in measures} for e in due}
