"""The files of a catalogue's entry, whether the data folder is local or in a bucket."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from jgcn.common.errors import InputError
from jgcn.common.storage import Store, is_remote
from jgcn.data import bucket, download, folders
from jgcn.data.catalogue import Entry
from jgcn.data.options import PathLike


def is_at_hand(entry: Entry, data_dir: PathLike | None) -> bool:
    location = download.data_location(data_dir)
    if is_remote(location):
        return bucket.find(entry, Store(location)) is not None
    return download.find(entry, location) is not None


def check_unambiguous(name: str, entry: Entry, data_dir: PathLike | None) -> None:
    """Refuses a set's name that is also the path of some other graph."""
    path = Path(name)
    try:
        own = folders.main_file(path) if path.is_dir() else path
    except InputError:
        return
    if not own.exists():
        return
    published = download.find(entry, data_dir)
    if not (published and published.resolve().is_relative_to(path.resolve())):
        raise InputError(
            f"{name} is both a published data set and a graph in the working folder. For yours, "
            f"write --dataset=./{name}. For the published one, rename yours."
        )


@contextlib.contextmanager
def fetched(entry: Entry, data_dir: PathLike | None) -> Iterator[Path]:
    """Gives the local path of the first file, after downloading what is missing."""
    location = download.data_location(data_dir)
    if not is_remote(location):
        yield download.fetch(entry, location)
        return
    with tempfile.TemporaryDirectory(prefix="jgcn-") as scratch:
        yield bucket.fetch(entry, Store(location), Path(scratch))
