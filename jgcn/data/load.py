"""`load_dataset`: from a name or from files to a `Dataset`."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from jgcn.common.errors import InputError
from jgcn.common.settings import check_names, takes_options
from jgcn.data import csbm, formats, sources
from jgcn.data.assemble import assemble
from jgcn.data.catalogue import ENTRIES, Entry
from jgcn.data.dataset import Dataset
from jgcn.data.options import Options, PathLike
from jgcn.data.raw import RawData


@takes_options(Options, but=["dataset", "learn_until", "predicts"])
def load_dataset(
    name_or_path: PathLike = "csbm", data_dir: PathLike | None = None, **options: Any
) -> Dataset:
    """Loads a graph with its labels. Its `notes` say what was dropped, merged or assumed.

    The warnings among them are logged too.

    Args:
        name_or_path: a name such as "cora" or "csbm:nodes=1000:phi=0.5", or a file or folder,
            whose format is told from its content. DataFrames may stand for files of tables.
        data_dir: where named sets are looked for and downloaded to: a folder, or gs://…. By default
            `$JGCN_DATA_DIR`, or else the user's cache folder.
        **options
        encoding: an earlier `Dataset.encoding`. It fixes the columns, categories, scaling, classes
            and the options from `synthetic_features` to `normalize_features`. Labels and splits
            may then be absent.
        for_training: if False, data without features or labels loads too, for a look at it.
        needs_features: if False, data without features loads, for label propagation.

    Raises:
        InputError: with the file, the place in it, the cause and the fix.

    >>> data = load_dataset("csbm:nodes=200:features=16")
    >>> data.features.shape, data.num_classes, len(data.splits[0].train)
    ((200, 16), 2, 150)
    """
    check_names(Options, options)
    if _has_frames(name_or_path) and "edges" not in options:
        if _has_frames(data_dir):
            data_dir, options = None, {"nodes": data_dir} | options
        name_or_path, options = "csbm", options | {"edges": name_or_path}
    if any(_has_frames(options.get(flag)) for flag in sources.FLAGS):
        from jgcn.data.frames import from_pandas

        if _has_frames(name_or_path) or name_or_path != "csbm" or "edges" not in options:
            raise InputError("DataFrames need a table of edges. Give it as edges=, and no name.")
        return from_pandas(**options)
    if not isinstance(name_or_path, str | os.PathLike) or _has_frames(data_dir):
        raise InputError(
            "load_dataset takes a name or a path, or tables as edges= and nodes=. For other "
            "objects, see the converters in jgcn.data."
        )
    checked = Options(name_or_path, data_dir, **options)
    return assemble(_read, checked, checked.name)


def is_at_hand(name: str, data_dir: PathLike | None) -> bool:
    """Whether a named set can be loaded without downloading it."""
    from jgcn.data import named

    return named.is_at_hand(ENTRIES[name], data_dir)


def _has_frames(given: Any) -> bool:
    """Without importing pandas."""
    tables = given.values() if isinstance(given, dict) else [given]
    return any(hasattr(table, "iloc") for table in tables)


def _read(options: Options) -> RawData:
    if options.edges:
        return formats.read_tables(options)
    if recipe := options.csbm:
        return csbm.generate(recipe)
    if entry := options.entry:
        from jgcn.data import named

        named.check_unambiguous(str(options.dataset), entry, options.data_dir)
        with named.fetched(entry, options.data_dir) as path:
            if entry.tables:
                return formats.read_tables(_with_tables(options, entry, path.parent))
            return formats.read_path(path, options)
    return formats.read_path(Path(options.dataset).expanduser(), options)


def _with_tables(options: Options, entry: Entry, folder: Path) -> Options:
    """The options that name the set's files and columns, but for those that the user gave."""
    files = {role: folder / name for role, name in zip(entry.tables, entry.files, strict=True)}
    usual: dict[str, Any] = files | {"label_column": entry.label_column}
    changes = {name: value for name, value in usual.items() if not getattr(options, name)}
    return dataclasses.replace(options, dataset="csbm", **changes)
