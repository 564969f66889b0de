"""The result folder: a sweep's only state. `docs/results-folder.md` gives the format."""

from __future__ import annotations

import io
import json
import os
import uuid
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jgcn.errors import InputError

FORMAT = 1
_MARKER = "format.json"


class ResultFolder:
    """Reads and writes a result folder. A file appears whole or not at all."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        """Checks that the folder, if it exists, is ours and not from a later release."""
        if "://" in str(path):
            raise InputError(f"{path} is not a local path. Give a folder on a mounted file system.")
        self.path = Path(path).expanduser()
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give a folder for the results.")
        version = (self.read_json(_MARKER) or {}).get("format", FORMAT)
        if not isinstance(version, int) or version > FORMAT:
            raise InputError(
                f"{self.path} has format {version}, and this jgcn reads up to {FORMAT}. "
                "Upgrade jgcn."
            )

    @classmethod
    def existing(cls, path: str | os.PathLike[str]) -> ResultFolder:
        folder = cls(path)
        if not folder.exists():
            raise InputError(
                f"{path} is not a result folder. Give the --out of an earlier command."
            )
        return folder

    def exists(self) -> bool:
        return self.has(_MARKER)

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def names(self, place: str, suffix: str) -> list[str]:
        """The files with this ending in one of the folder's own folders, as "place/name"."""
        return sorted(f"{place}/{path.name}" for path in self.path.glob(f"{place}/[!.]*{suffix}"))

    def subfolder(self, name: str) -> ResultFolder:
        return ResultFolder(self.path / name)

    def create(self) -> None:
        """Makes the folder. It refuses one that holds other files, which it might overwrite."""
        if self.exists():
            return
        others = [path.name for path in self.path.glob("[!.]*") if path.suffix != ".log"]
        if others and not self.exists():
            raise InputError(
                f"{self.path} holds other files, such as {others[0]}. Give a new or empty folder."
            )
        self.write_json(_MARKER, {"format": FORMAT})

    def write(self, name: str, content: str | bytes) -> Path:
        target = self.path / name
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{uuid.uuid4().hex}.partial")
        try:
            with partial.open("wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        except OSError as error:
            raise OSError(
                f"Cannot write {target}: {error.strerror}. Free some space or fix the permissions, "
                "and run the same command again."
            ) from error
        finally:
            partial.unlink(missing_ok=True)
        return target

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value, indent=1, allow_nan=False) + "\n")

    def read_json(self, name: str) -> Any:
        """Returns None for a file that is missing or damaged: what it held is made again."""
        try:
            return json.loads((self.path / name).read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None

    def save_config(self, text: str, name: str = "config.flags") -> None:
        """Stores the latest command. A different earlier one moves to `history/`."""
        current = self.path / name
        if current.exists() and current.read_bytes() != text.encode():
            number = len(list(self.path.glob("history/*.flags"))) + 1
            self.write(f"history/{number:03}-{name}", current.read_bytes())
        self.write(name, text)

    def save_run(self, record: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
        """The record is written last, so a run that has one is complete."""
        if arrays:
            buffer = io.BytesIO()
            np.savez(buffer, **arrays)
            self.write(f"runs/{record['run_id']}.npz", buffer.getvalue())
        self.write_json(f"runs/{record['run_id']}.json", record)

    def run(self, run_id: str) -> dict[str, Any] | None:
        """A run's record, or None if the run, or a part of it, is missing."""
        record = self.read_json(f"runs/{run_id}.json")
        if not isinstance(record, dict) or "result" not in record:
            return None
        whole = zipfile.is_zipfile(self.path / f"runs/{run_id}.npz")
        return record if whole or record["result"]["status"] == "failed" else None

    def run_ids(self) -> list[str]:
        return sorted(path.stem for path in self.path.glob("runs/[!.]*.json"))

    def arrays(self, run_id: str, group: str) -> dict[str, np.ndarray]:
        """A run's "curves", "gates", "track" or "variables", by name."""
        path, prefix = self.path / f"runs/{run_id}.npz", f"{group}/"
        try:
            with np.load(path, allow_pickle=False) as stored:
                return {k.removeprefix(prefix): stored[k] for k in stored if k.startswith(prefix)}
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is damaged. Delete it and run the sweep again.") from error
