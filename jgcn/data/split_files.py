"""A split in an `.npz` file, as the arrays of node indices `train`, `valid` and `test`."""

from pathlib import Path

import numpy as np

from jgcn.common.errors import InputError
from jgcn.common.wording import listed
from jgcn.data import catalogue
from jgcn.data.arrays import Archive
from jgcn.data.dataset import Split
from jgcn.data.options import PathLike


def read(path: PathLike) -> Split:
    """`test` may be absent. Any other array is refused, since it may be a misspelt part."""
    archive = Archive(Path(path).expanduser())
    if not {"train", "valid"} <= set(archive.keys) <= set(Split._fields):
        raise InputError(
            f"{path} holds {listed(archive.keys) or 'no arrays'}. Save a split as the node indices "
            "train, valid and, if there are any, test."
        )
    return Split(*(archive[p] if p in archive else np.zeros(0, int) for p in Split._fields))


def tuned(name: str, data_dir: PathLike | None) -> Split:
    """The split that the data folder has for the set of this name, or else tunedGNN's."""
    from jgcn.data import download, named

    entry = catalogue.tuned_split(name)
    if not entry.urls and not named.is_at_hand(entry, data_dir):
        place = f"{download.data_location(data_dir)}/{entry.folder}/{entry.files[0]}"
        raise InputError(
            f"--split=tuned is published for the Amazon and Coauthor sets only, and there is no "
            f"{place}. Put a split there, or choose another --split."
        )
    with named.fetched(entry, data_dir) as path:
        return read(path)
