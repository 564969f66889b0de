"""A folder of files, on a disk, in a bucket or in memory. Readers never see a part of a file.

A bucket has no rename and no lock, so neither is offered. A file is written in one step.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jgcn.common.errors import InputError

_ABANDONED_SECONDS = 3600


def is_remote(location: object) -> bool:
    return "://" in str(location)


def open_store(location: str | os.PathLike[str]) -> Disk | Bucket:
    return Bucket(str(location)) if is_remote(location) else Disk(Path(location).expanduser())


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


class Disk:
    """A folder on a local or a shared file system."""

    def __init__(self, root: Path) -> None:
        if root.exists() and not root.is_dir():
            raise InputError(f"{root} is a file. Give a folder for the results.")
        self.root = root

    def place(self, name: str = "") -> str:
        return str(self.root / name)

    def identity(self) -> str:
        return str(self.root.resolve())

    def has(self, name: str) -> bool:
        return (self.root / name).exists()

    def names(self, folder: str = "") -> list[str]:
        return sorted(path.name for path in (self.root / folder).glob("*"))

    def read(self, name: str, last: int | None = None) -> bytes | None:
        """A file, or its last so many bytes. None if it is missing."""
        try:
            with (self.root / name).open("rb") as file:
                file.seek(max(file.seek(0, os.SEEK_END) - last, 0) if last else 0)
                return file.read()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, name: str, content: bytes) -> None:
        replace_file(self.root / name, content)

    def delete(self, name: str) -> None:
        (self.root / name).unlink(missing_ok=True)

    def tidy(self) -> None:
        """Removes what killed jobs were writing. A recent file may be a living job's."""
        for partial in self.root.glob("*/.*.partial"):
            with contextlib.suppress(OSError):
                if partial.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    partial.unlink()

    def prune(self) -> None:
        """Removes the folders that are empty, and then itself if it is."""
        for folder in (*self.root.glob("*/"), self.root):
            with contextlib.suppress(OSError):
                folder.rmdir()


class Memory:
    """Files that last as long as this object does."""

    def __init__(self) -> None:
        self._files: dict[str, bytes] = {}

    def place(self, name: str = "") -> str:
        return f"<memory>/{name}".rstrip("/")

    def identity(self) -> str:
        return f"<memory {id(self)}>"

    def has(self, name: str) -> bool:
        return name in self._files

    def names(self, folder: str = "") -> list[str]:
        prefix = f"{folder}/".lstrip("/")
        inside = (
            name.removeprefix(prefix) for name in list(self._files) if name.startswith(prefix)
        )
        return sorted({name.partition("/")[0] for name in inside})

    def read(self, name: str, last: int | None = None) -> bytes | None:
        content = self._files.get(name)
        return content[-last:] if content and last else content

    def write(self, name: str, content: bytes) -> None:
        self._files[name] = content

    def delete(self, name: str) -> None:
        self._files.pop(name, None)

    def tidy(self) -> None:
        """A write cannot be cut short."""

    def prune(self) -> None:
        """It has no folders."""


class Bucket:
    """A prefix in an object store, reached through fsspec. An object appears whole."""

    def __init__(self, url: str) -> None:
        import fsspec

        self._url = url.rstrip("/")
        protocol, _, self._root = self._url.partition("://")
        if protocol != "gs" or not self._root:
            raise InputError(f"Cannot use {url}. Give a local folder, or gs://BUCKET/FOLDER.")
        try:
            with self._reaching(""):  # Without a cache of listings, since other jobs write too.
                self._files: Any = fsspec.filesystem(protocol, use_listings_cache=False)
        except ImportError as error:
            raise InputError(f"{url} needs gcsfs. Install jgcn with the extra `gcs`.") from error

    def place(self, name: str = "") -> str:
        return f"{self._url}/{name}".rstrip("/")

    def identity(self) -> str:
        return self._url

    def has(self, name: str) -> bool:
        with self._reaching(name) as key:
            return self._files.exists(key)

    def names(self, folder: str = "") -> list[str]:
        with self._reaching(folder) as key, contextlib.suppress(FileNotFoundError):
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
        with self._reaching(name) as key, contextlib.suppress(FileNotFoundError):
            start = -last if last else None
            return self._files.cat_file(key, start=start)[start:]  # A server may ignore a range.
        return None

    def write(self, name: str, content: bytes) -> None:
        with self._reaching(name) as key:
            self._files.pipe_file(key, content)

    def download(self, name: str, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with self._reaching(name) as key:
            self._files.get_file(key, str(target))

    def upload(self, source: Path, name: str) -> None:
        with self._reaching(name) as key:
            self._files.put_file(str(source), key)

    def delete(self, name: str) -> None:
        with self._reaching(name) as key, contextlib.suppress(FileNotFoundError):
            self._files.rm_file(key)

    def tidy(self) -> None:
        """A write that is cut short leaves nothing behind."""

    def prune(self) -> None:
        """It has no folders."""

    @contextlib.contextmanager
    def _reaching(self, name: str) -> Iterator[str]:
        try:
            yield f"{self._root}/{name}".rstrip("/")
        except ImportError:
            raise
        except Exception as error:  # The client's errors have no common class.
            cause = next(iter(str(error).splitlines()), type(error).__name__)
            raise OSError(
                f"Cannot reach {self.place(name)}: {cause}. Check that the bucket exists and that "
                "your credentials may use it, and run the same command again."
            ) from error
