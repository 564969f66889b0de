"""The result folder: a sweep's only state. `docs/reference/results-folder.md` gives the format."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jgcn.common.errors import InputError
from jgcn.common.storage import Store
from jgcn.results import npz

FORMAT = 1
DESCRIPTION = ("run_id", "model", "model_version", "settings", "data")  # What a planned run has.
OWN_SETTINGS = "own_settings"  # And what it has if settings were given for its model alone.
NAME = "name"  # Or if its row was given one.
PREDICTOR = "predictor.npz"  # What `fit` leaves.
_MARKER = "format.json"
_ZIP_END, _ZIP_END_SIZE = b"PK\x05\x06", 22


def planned_part(record: Mapping[str, Any]) -> dict[str, Any]:
    """What `plan.json` holds of a run."""
    return {
        key: record[key]
        for key in (*DESCRIPTION, OWN_SETTINGS, NAME)
        if key in DESCRIPTION or key in record
    }


def _json(value: Any) -> bytes:
    return (json.dumps(value, indent=1, allow_nan=False) + "\n").encode()


class ResultFolder:
    """Reads and writes a result folder, local or gs://. A file appears whole or not at all."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        """Checks that the folder, if it exists, is ours and not from a later release."""
        self._store = Store(path)
        self.path = self._store.place()
        self.damaged: set[str] = set()  # Files that a reader needed, and had to do without.
        version = (self.read_json(_MARKER) or {}).get("format", FORMAT)
        if not isinstance(version, int) or version > FORMAT:
            raise InputError(
                f"{self.path} has format {version}, and this jgcn reads up to {FORMAT}. "
                "Upgrade jgcn."
            )

    @classmethod
    def in_memory(cls) -> ResultFolder:
        return cls(None)

    @classmethod
    def existing(cls, path: str | os.PathLike[str]) -> ResultFolder:
        folder = cls(path)
        if not folder.exists():
            raise InputError(
                f"{path} is not a result folder. Give the --out of an earlier command."
            )
        return folder

    @property
    def identity(self) -> str:
        """The same for every way of writing the folder's path."""
        return self._store.identity()

    def exists(self) -> bool:
        return self.has(_MARKER)

    def has(self, name: str) -> bool:
        return self._store.has(name)

    def place(self, name: str) -> str:
        """A file's path, to show to the user."""
        return self._store.place(name)

    def names(self, place: str, suffix: str = "") -> list[str]:
        """The files with this ending in the folder `place`, as "place/name". "" is the top."""
        found = (n for n in self._store.names(place) if n.endswith(suffix) and n[:1] != ".")
        return [f"{place}/{name}".lstrip("/") for name in found]

    def subfolder(self, name: str) -> ResultFolder:
        return ResultFolder(self.place(name))

    def create(self) -> None:
        """Makes the folder. It refuses one that holds other files, which it might overwrite."""
        if self.exists():
            self._store.tidy()
            return
        others = [name for name in self.names("") if not name.endswith(".log")]
        if others and not self.exists():
            raise InputError(
                f"{self.path} holds other files, such as {others[0]}. Give a new or empty folder."
            )
        self.write_json(_MARKER, {"format": FORMAT})

    def remove(self, names: Iterable[str]) -> None:
        """Deletes these files, and the folder unless it holds others."""
        for name in (*names, _MARKER):
            self.delete(name)
        self._store.prune()
        if self.names(""):
            self.write_json(_MARKER, {"format": FORMAT})

    def read(self, name: str) -> bytes | None:
        return self._store.read(name)

    def write(self, name: str, content: str | bytes) -> None:
        self._store.write(name, content.encode() if isinstance(content, str) else content)

    def delete(self, name: str) -> None:
        self._store.delete(name)

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, _json(value))

    def update_json(self, name: str, value: Any) -> None:
        """Leaves a file alone that already says this, since a bucket limits writes to a name."""
        if self.read(name) != _json(value):
            self.write_json(name, value)

    def read_json(self, name: str) -> Any:
        """Returns None for a file that is missing or damaged: what it held is made again."""
        try:
            return json.loads(self.read(name) or "")
        except ValueError:
            return None

    def planned_runs(self) -> dict[str, dict[str, Any]] | None:
        """The latest sweep's runs by id, or None if `plan.json` is missing or damaged."""
        try:
            runs = self.read_json("plan.json")["runs"]
            return {run["run_id"]: planned_part(run) for run in runs}
        except (KeyError, TypeError):
            return None

    def write_arrays(self, name: str, arrays: Mapping[str, Any]) -> None:
        self.write(name, npz.content(arrays))

    def read_arrays(self, name: str, prefix: str = "") -> dict[str, np.ndarray] | None:
        """The arrays whose names start so. None if the file is missing or fails its checksums."""
        return npz.arrays(self.read(name) or b"", prefix)

    def save_config(self, text: str, name: str = "config.flags") -> None:
        """Stores the latest command. A different earlier one moves to `history/`."""
        current = self.read(name)
        if current not in (None, text.encode()):
            number = len(self.names("history", ".flags")) + 1
            self.write(f"history/{number:03}-{name}", current or b"")
        self.write(name, text)

    def save_run(self, record: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
        """The record is written last, so a run that has one is complete."""
        if arrays:
            self.write_arrays(f"runs/{record['run_id']}.npz", arrays)
        self.write_json(f"runs/{record['run_id']}.json", record)

    def run(self, run_id: str) -> dict[str, Any] | None:
        """A run's record, or None if the run, or a part of it, is missing."""
        record = self.read_json(f"runs/{run_id}.json")
        if not isinstance(record, dict) or not {*DESCRIPTION, "result"} <= set(record):
            return None
        end = self._store.read(f"runs/{run_id}.npz", last=_ZIP_END_SIZE) or b""
        return (
            record if end.startswith(_ZIP_END) or record["result"]["status"] == "failed" else None
        )

    def run_ids(self) -> list[str]:
        return [n.removeprefix("runs/").removesuffix(".json") for n in self.names("runs", ".json")]

    def arrays(self, run_id: str, group: str) -> dict[str, np.ndarray]:
        """A run's "curves", "gates", "track" or "variables", by name."""
        name = f"runs/{run_id}.npz"
        found = self.read_arrays(name, f"{group}/")
        if found is None:
            raise InputError(f"{self.place(name)} is damaged. Delete it and run the sweep again.")
        return found

    def variables(self, run_id: str) -> dict[str, Any]:
        """Those of a run's selected epoch, as Flax takes them."""
        from flax.traverse_util import unflatten_dict

        return unflatten_dict(self.arrays(run_id, "variables"), sep="/")
