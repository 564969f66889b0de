"""`load_dataset`: from a name or from files to a `Dataset`."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jgcn.data import csbm, formats
from jgcn.data.assemble import assemble
from jgcn.data.catalogue import ENTRIES, Entry
from jgcn.data.dataset import Dataset
from jgcn.data.options import Options, PathLike
from jgcn.data.raw import RawData


def load_dataset(
    name_or_path: PathLike = "csbm",
    data_dir: PathLike | None = None,
    *,
    edges: PathLike | None = None,
    nodes: PathLike | None = None,
    features: PathLike | None = None,
    labels: PathLike | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    source_column: str | None = None,
    target_column: str | None = None,
    weight_column: str | None = None,
    exclude_columns: Sequence[str] = (),
    text_columns: Sequence[str] = (),
    unlabelled_values: Sequence[str] = (),
    synthetic_features: str | None = None,
    symmetrize: str = "max",
    self_loops: bool = True,
    normalization: str = "symmetric",
    scale_features: str = "none",
    normalize_features: bool = False,
    split: str = "auto",
    split_seed: int = 0,
    encoding: Mapping[str, Any] | None = None,
    for_training: bool = True,
    task: str = "auto",
    needs_features: bool = True,
    keep_columns: Sequence[str] = (),
    keep_labels: Sequence[str] = (),
    allow_unmatched: bool = False,
) -> Dataset:
    """Loads a graph with its labels. Its `notes` say what was dropped, merged or assumed.

    The warnings among them are logged too.

    Args:
        name_or_path: a name such as "cora" or "csbm:nodes=1000:phi=0.5", or a file or folder,
            whose format is told from its content.
        data_dir: where named sets are looked for and downloaded to: a folder, or gs://…. By default
            `$JGCN_DATA_DIR`, or else the user's cache folder.
        edges: an edge list, an adjacency matrix or a graph file, in place of `name_or_path`.
        nodes: a table of node ids, labels and feature columns.
        features: more features: `.npy`, sparse `.npz`, JSON of feature indices by id, or a table.
        labels: a table of ids and labels.
        id_column: like the other columns, a name or a position counted from 1. By default the
            columns are found by their usual names.
        label_column: the column of classes, or "a,b,c" for several columns of 0 and 1.
        source_column: the column where edges start.
        target_column: the column where edges end.
        weight_column: the column of edge weights. Without it, edges are unweighted, and a row
            whose weight is 0 or less is no edge. With "none", every row is one.
        exclude_columns: columns that must not become features.
        text_columns: columns of free text, each to become the TF-IDF of its words. "auto"
            takes all that there are.
        unlabelled_values: labels that mean "no label", as a blank one does.
        synthetic_features: "random:WIDTH", "degree", "constant" or "identity".
        symmetrize: as in `Graph.from_edges`.
        self_loops: as in `Graph.from_edges`.
        normalization: as in `Graph.from_edges`.
        scale_features: "none", "standard", "quantile" or "binary", for each feature by itself. Of
            features that are mostly zeros, the columns that are mostly zeros keep them.
        normalize_features: divides each node's features by the sum of their absolute values.
        split: "public", "full", "random:0.6/0.2/0.2", "per_class:20/500/1000", "time:COLUMN",
            "tuned" (tunedGNN's) or the path of an `.npz` of the indices train, valid and test.
            "auto" is the data's own split if it has one, and otherwise a random one.
        split_seed: the seed of a random split.
        encoding: an earlier `Dataset.encoding`. It fixes the columns, categories, scaling, classes
            and the options from `synthetic_features` to `normalize_features`. Labels and splits
            may then be absent.
        for_training: if False, data without features or labels loads too, for a look at it.
        task: "classification", "multilabel" or "regression". "auto" takes fractional numbers for
            regression, and several labels on a node for a multi-label task.
        needs_features: if False, data without features loads, for label propagation.
        keep_columns: features although they seem to be filled in only once the label is known.
            Those of an array are "feature 1", "feature 2" and so on, or together "features".
        keep_labels: classes although they look like marks of a missing label, as "unknown" does,
            or like another class's spelling.
        allow_unmatched: goes on although most ids of one file are not in another.

    Raises:
        InputError: with the file, the place in it, the cause and the fix.

    >>> data = load_dataset("csbm:nodes=200:features=16")
    >>> data.features.shape, data.num_classes, len(data.splits[0].train)
    ((200, 16), 2, 150)
    """
    arguments = dict(locals())
    options = Options(arguments.pop("name_or_path"), **arguments)
    return assemble(_read(options), options, options.name)


def is_at_hand(name: str, data_dir: PathLike | None) -> bool:
    """Whether a named set can be loaded without downloading it."""
    from jgcn.data import named

    return named.is_at_hand(ENTRIES[name], data_dir)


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
