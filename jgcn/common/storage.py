"""A folder of files, on a disk, in a bucket or in memory. Readers never see a part of a file.

A bucket has no rename and no lock, so neither is offered. A file is written in one step.
"""

from __future__ import annotations

import contextlib
import math
import os
import shutil
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jgcn.common.errors import InputError

_ABANDONED_SECONDS = 3600
_ABSENT = (FileNotFoundError, NotADirectoryError)
_SECONDS_PER_WRITE = 1.1  # Cloud Storage allows one write a second to an object's name.
_turns: dict[str, float] = {}  # When each name was last written, or is about to be.
_TURNS_LOCK = threading.Lock()


def is_remote(location: object) -> bool:
    return "://" in str(location)


def replace_file(target: Path, content: bytes) -> None:
    """Writes under another name, and then renames. A failure leaves the old file as it was."""
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise OSError(
            f"Cannot write {target}: {error.strerror}. Free some space or fix the permissions, "
            "and run the same command again."
        ) from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _wait_for_turn(key: str) -> None:
    with _TURNS_LOCK:
        now = time.monotonic()
        _turns[key] = turn = max(_turns.get(key, -math.inf) + _SECONDS_PER_WRITE, now)
    time.sleep(turn - now)


class Store:
    """Files under a local path or a gs:// address. Without either, they last as long as it does."""

    def __init__(self, location: str | os.PathLike[str] | None = None) -> None:
        import fsspec

        self._local: Path | None = None
        self._files: Any
        if location is None:
            self._files = fsspec.filesystem("memory", global_store=False, skip_instance_cache=True)
            self._place, self._root = "<memory>", f"/{uuid.uuid4().hex}"
        elif is_remote(location):
            self._place = str(location).rstrip("/")
            protocol, _, self._root = self._place.partition("://")
            if protocol != "gs" or not self._root:
                raise InputError(
                    f"Cannot use {location}. Give a local folder, or gs://BUCKET/FOLDER."
                )
            try:
                with self._reaching(""):  # Without a cache of listings, since other jobs write too.
                    self._files = fsspec.filesystem(protocol, use_listings_cache=False)
            except ImportError as error:
                fix = "Install jgcn with the extra `gcs`."
                raise InputError(f"{location} needs gcsfs. {fix}") from error
        else:
            self._local = Path(location).expanduser()
            if self._local.exists() and not self._local.is_dir():
                raise InputError(f"{self._local} is a file. Give a folder for the results.")
            self._files, self._root = fsspec.filesystem("file"), self._local.resolve().as_posix()
            self._place = str(self._local)

    def place(self, name: str = "") -> str:
        """A file's path, to show to the user."""
        return str(self._local / name) if self._local else f"{self._place}/{name}".rstrip("/")

    def identity(self) -> str:
        """The same for every way of writing the location."""
        return self._root

    def has(self, name: str) -> bool:
        with self._reaching(name) as key:
            return self._files.exists(key)

    def is_folder(self, name: str) -> bool:
        with self._reaching(name) as key:
            return self._files.isdir(key)

    def names(self, folder: str = "") -> list[str]:
        with self._reaching(folder) as key, contextlib.suppress(*_ABSENT):
            found = (path.rstrip("/") for path in self._files.ls(key, detail=False))
            return sorted(path.rpartition("/")[2] for path in found if path != key)
        return []

    def glob(self, pattern: str) -> list[str]:
        """The files that match, by their names below the root."""
        with self._reaching(pattern) as key:
            found = self._files.glob(key, detail=True)
        files = (path for path, facts in found.items() if facts["type"] == "file")
        return sorted(path.removeprefix(f"{self._root}/") for path in files if path[-1] != "/")

    def read(self, name: str, last: int | None = None) -> bytes | None:
        """A file, or its last so many bytes. None if it is missing."""
        with self._reaching(name) as key, contextlib.suppress(*_ABSENT):
            start = -last if last else None
            return self._files.cat_file(key, start=start)[start:]  # A server may ignore a range.
        return None

    def write(self, name: str, content: bytes) -> None:
        if self._local:
            replace_file(self._local / name, content)
            return
        with self._reaching(name) as key:  # An object appears whole.
            if is_remote(self._place):
                _wait_for_turn(key)
            self._files.pipe_file(key, content)

    def download(self, name: str, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with self._reaching(name) as key:
            self._files.get_file(key, str(target))

    def upload(self, source: Path, name: str) -> None:
        with self._reaching(name) as key:
            self._files.put_file(str(source), key)

    def delete(self, name: str) -> None:
        with self._reaching(name) as key, contextlib.suppress(*_ABSENT):
            self._files.rm_file(key)

    def tidy(self) -> None:
        """Removes what killed jobs were writing to a disk. A recent file may be a living job's."""
        for partial in self._local.glob("*/.*.partial") if self._local else ():
            with contextlib.suppress(OSError):
                if partial.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    partial.unlink()

    def prune(self) -> None:
        """Removes a disk's folders that are empty, and then the root if it is."""
        for folder in (*self._local.glob("*/"), self._local) if self._local else ():
            with contextlib.suppress(OSError):
                folder.rmdir()

    @contextlib.contextmanager
    def _reaching(self, name: str) -> Iterator[str]:
        try:
            yield f"{self._root}/{name}".rstrip("/")
        except Exception as error:  # A bucket's errors have no common class.
            if isinstance(error, ImportError) or not is_remote(self._place):
                raise
            cause = next(iter(str(error).splitlines()), type(error).__name__)
            raise OSError(
                f"Cannot reach {self.place(name)}: {cause}. Check that the bucket exists and that "
                "your credentials may use it, and run the same command again."
            ) from error


def file_in_store(path: object) -> tuple[Store, str]:
    """The folder of a local or gs:// path, and its name there."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A path is needed, got {type(path).__name__}. Give a file's name.")
    if is_remote(path):
        folder, _, name = str(path).rstrip("/").rpartition("/")
        return (Store(folder), name) if is_remote(folder) else (Store(str(path)), "")
    own = Path(path).expanduser().resolve()
    return Store(own.parent), own.name
