"""A data folder in a bucket. A set is copied to a temporary folder, and read there."""

import logging
from pathlib import Path, PurePosixPath

from jgcn.common.errors import InputError
from jgcn.common.storage import Store
from jgcn.data import download
from jgcn.data.catalogue import Entry

# Each holds several sets, told apart by a file's stem.
_SHARED_FOLDERS = ("planetoid", "npz", "splits")
_logger = logging.getLogger(__name__)


def find(entry: Entry, bucket: Store) -> str | None:
    """Returns the name of the set's first file, if the set is there."""
    own = f"{entry.folder}/{entry.files[0]}"
    if all(bucket.has(f"{entry.folder}/{name}") for name in entry.files):
        return own
    found = (name for pattern in download.other_layouts(entry) for name in bucket.glob(pattern))
    return next((name for name in found if name != own and "/." not in f"/{name}"), None)


def fetch(entry: Entry, bucket: Store, scratch: Path) -> Path:
    """Returns the local path of the set's first file. A set that the bucket lacks is added."""
    first = find(entry, bucket)
    if first is None:
        return _add(entry, bucket, scratch)
    path = PurePosixPath(first)
    if entry.folder in _SHARED_FOLDERS:
        pattern = path.with_suffix(".*")
    else:
        pattern = path.parents[entry.files[0].count("/")] / "**"
    _logger.info("Copying %s from %s.", entry.name, bucket.place())
    tables = [f"{entry.folder}/{name}" for name in entry.files if entry.tables]
    for name in tables or bucket.glob(str(pattern)):
        if not {"..", "", "processed"} & set(name.split("/")):
            bucket.download(name, scratch / name)
    return scratch / first


def _add(entry: Entry, bucket: Store, scratch: Path) -> Path:
    try:
        first = download.fetch(entry, scratch)
    except InputError as error:
        raise InputError(str(error).replace(str(scratch), bucket.place())) from error
    folder = scratch / entry.folder
    names = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    # The files that mark the set as present go last, so no other job reads it half installed.
    for name in sorted(names, key=lambda name: name in entry.files):
        bucket.upload(folder / name, f"{entry.folder}/{name}")
    return first
