"""Finds a named set in the data folder, or downloads it there.

A job downloads into a folder of its own and then renames whole files into place. Two jobs may
therefore share a data folder without a lock, and a killed job leaves no half file to be read.
"""

import contextlib
import logging
import os
import shutil
import stat
import sys
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import pooch
import requests
import rich.console
import rich.progress

from jgcn.common.errors import InputError
from jgcn.data import files
from jgcn.data.catalogue import Entry
from jgcn.data.checksums import checksum, unconfirmed_checksum
from jgcn.data.options import PathLike

logger = logging.getLogger(__name__)

_RETRIES = 2
_TIMEOUT_SECONDS = 20
_SEARCH_DEPTH = 3  # PyG's Planetoid/Cora/raw/ is the deepest layout.


class _Failure(Exception):
    """A download that did not succeed, with the reason."""


def data_location(data_dir: PathLike | None) -> str:
    return str(data_dir or os.environ.get("JGCN_DATA_DIR") or pooch.os_cache("jgcn"))


def data_folder(data_dir: PathLike | None) -> Path:
    return Path(data_location(data_dir)).expanduser()


def other_layouts(entry: Entry) -> list[str]:
    """Glob patterns for the set's first file, the shallowest first."""
    return ["*/" * depth + end for depth in range(_SEARCH_DEPTH + 1) for end in entry.elsewhere]


def find(entry: Entry, data_dir: PathLike | None) -> Path | None:
    """Returns the path of the set's first file, if the set is there."""
    root = data_folder(data_dir)
    folder = root / entry.folder
    if all((folder / name).is_file() for name in entry.files):
        return folder / entry.files[0]
    for pattern in other_layouts(entry):
        for path in sorted(root.glob(pattern)):
            hidden = any(part.startswith(".") for part in path.relative_to(root).parts)
            if not hidden and path != folder / entry.files[0]:
                return path
    return None


def fetch(entry: Entry, data_dir: PathLike | None) -> Path:
    """Returns the path of the set's first file, after downloading what is missing."""
    if found := find(entry, data_dir):
        return found
    root = data_folder(data_dir)
    folder = root / entry.folder
    missing = [name for name in entry.files if not (folder / name).is_file()]
    is_archive = entry.urls[0].endswith((".zip", ".tgz"))
    urls = {} if is_archive else dict(zip(entry.files, entry.urls, strict=True))
    logger.info("Downloading %s into %s.", entry.name, folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=folder) as scratch:
            if is_archive:
                _download(entry.urls[0], Path(scratch, "archive.zip"))
                _install_archive(Path(scratch, "archive.zip"), folder, entry)
            else:
                for name in missing:
                    _download(urls[name], Path(scratch, name))
                    Path(scratch, name).replace(folder / name)
    except (_Failure, OSError) as error:
        if is_archive:
            fix = f"Unpack {entry.urls[0]} so that {folder} holds {', '.join(missing)} and the rest"
        else:
            wanted = [name for name in missing if not (folder / name).is_file()]
            fix = f"Put these files in {folder}: " + _sources({n: urls[n] for n in wanted})
        raise InputError(
            f"{entry.name} is not in {root}, and downloading it failed ({error}). {fix}; or point "
            "--data_dir at a folder that has the set."
        ) from error
    return folder / entry.files[0]


def _sources(urls: dict[str, str]) -> str:
    groups: dict[str, list[str]] = {}
    for name, url in urls.items():
        groups.setdefault(url.removesuffix("/" + name), []).append(name)
    return "; ".join(f"{', '.join(names)} from {place}" for place, names in groups.items())


def _download(url: str, target: Path) -> None:
    name, folder = target.name, target.parent
    source = pooch.Pooch(folder, "", {name: checksum(url)}, {name: url}, retry_if_failed=_RETRIES)
    try:
        with _progress(url.rpartition("/")[2]) as bar:
            source.fetch(
                name, downloader=pooch.HTTPDownloader(bar, 2**18, timeout=_TIMEOUT_SECONDS)
            )
    except requests.HTTPError as error:
        raise _Failure(
            f"the server answered {getattr(error.response, 'status_code', '')}"
        ) from error
    except requests.RequestException as error:
        raise _Failure("the connection could not be made, or broke off") from error
    except ValueError as error:
        raise _Failure("the file's checksum is wrong") from error
    target.chmod(folder.parent.stat().st_mode & 0o666)  # pooch lets only the owner read it.
    if (others := unconfirmed_checksum(url)) and others != pooch.file_hash(str(target)):
        logger.warning(
            "%s differs from other people's copies of it, and is used all the same. If scores look "
            "wrong, delete it and download it again.",
            url,
        )


class _Bar:
    """The part of tqdm's interface that pooch drives, shown by rich or as plain log lines."""

    def __init__(self, name: str, display: rich.progress.Progress) -> None:
        self.total = 0
        self._name, self._display, self._task = name, display, display.add_task(name)
        self._done, self._logged_at = 0, time.monotonic()

    def update(self, size: int) -> None:
        self._done = min(self._done + size, self.total or sys.maxsize)
        self._display.update(self._task, completed=self._done, total=self.total or None)
        if self._display.disable and time.monotonic() > self._logged_at + 10:
            self._logged_at = time.monotonic()
            logger.info("%s: %.0f of %.0f MB.", self._name, self._done / 1e6, self.total / 1e6)

    def reset(self) -> None:
        self._done = 0

    def close(self) -> None:
        logger.info("Downloaded %s.", self._name)


@contextlib.contextmanager
def _progress(name: str) -> Iterator[_Bar]:
    console = rich.console.Console(stderr=True)
    columns = (*rich.progress.Progress.get_default_columns(), rich.progress.DownloadColumn())
    display = rich.progress.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    )
    with contextlib.nullcontext() if display.disable else display:
        yield _Bar(name, display)


def _install_archive(archive: Path, folder: Path, entry: Entry) -> None:
    unpacked = archive.with_suffix("")
    try:
        with files.reading(Path(entry.urls[0].rpartition("/")[2]), RuntimeError, tarfile.TarError):
            if entry.urls[0].endswith(".tgz"):
                _extract_named(archive, unpacked, entry.files)
            else:
                _extract(archive, unpacked)
    except InputError as error:
        raise _Failure(str(error)) from error
    tops = [unpacked, *sorted(unpacked.glob("*"))]
    top = next((t for t in tops if all((t / name).is_file() for name in entry.files)), None)
    if top is None:
        raise _Failure("the archive lacks the set's files")
    # The files that mark the set as present go last, so no other job reads it half installed.
    names = [path.relative_to(top) for path in top.rglob("*") if path.is_file()]
    for name in sorted(names, key=lambda name: name.as_posix() in entry.files):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).replace(folder / name)


def _extract_named(archive: Path, target: Path, names: tuple[str, ...]) -> None:
    """Takes the plain files of these names from a tar archive, and follows none of its paths."""
    target.mkdir()
    with files.open_file(archive) as file, tarfile.open(fileobj=file, mode="r|") as contents:
        for member in contents:
            name = member.name.rpartition("/")[2]
            if name in names and member.isreg() and (source := contents.extractfile(member)):
                files.check_unpacked(name, archive.stat().st_size, member.size)
                (target / name).write_bytes(source.read())


def _extract(archive: Path, target: Path) -> None:
    with zipfile.ZipFile(archive) as contents:
        for member in contents.infolist():
            name = PureWindowsPath(member.filename)  # Splits at both kinds of slash.
            if name.anchor or ".." in name.parts or stat.S_ISLNK(member.external_attr >> 16):
                raise _Failure(f"the archive's {member.filename!r} points outside its folder")
            files.check_unpacked(member.filename, member.compress_size, member.file_size)
        size = sum(member.file_size for member in contents.infolist())
        if size > shutil.disk_usage(archive.parent).free:
            raise _Failure(f"the disk has no room for {size / 1e9:,.1f} GB")
        contents.extractall(target)
