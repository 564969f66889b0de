"""The flags that say which graph to load, and how. Importing this module is quick."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from absl import flags

from jgcn.data.catalogue import ENTRIES, Shape
from jgcn.data.options import Options
from jgcn.data.recipes import parse_split
from jgcn.models import registry

if TYPE_CHECKING:
    from jgcn.data import Dataset

_HELP = {
    "dataset": "A file or folder, csbm (with options as in csbm:nodes=1000:phi=0.5:seed=1), or one "
    f"of: {', '.join(ENTRIES)}.",
    "data_dir": "Where named sets are looked for, then downloaded to. By default $JGCN_DATA_DIR, "
    "or else your cache folder.",
    "edges": "Your own edge list, adjacency matrix or graph file, in place of --dataset.",
    "nodes": "A table with a row per node: its id, its label and its feature columns.",
    "features": "Node features: .npy, sparse .npz, JSON of feature indices by id, or a table.",
    "labels": "A table of node ids and labels, if these are not in --nodes.",
    "id_column": "The column of node ids: a name, or a position counted from 1. For a table "
    "without ids, row_from_0 or row_from_1.",
    "label_column": "The column of classes or values, or a,b,c for several columns of 0 and 1.",
    "task": "classification, multilabel, regression, or auto: regression if the labels are "
    "fractional numbers, and multilabel if a node has several.",
    "source_column": "The column of --edges where edges start.",
    "target_column": "The column of --edges where edges end.",
    "weight_column": "The column of --edges that holds weights. Without it, edges are unweighted, "
    "and a row whose weight is 0 or less is no edge. With none, every row is one.",
    "exclude_columns": "Columns that must not become features.",
    "text_columns": "Columns of free text, each to become the TF-IDF of its words; or auto.",
    "keep_columns": "Features although they seem to be filled in only once the label is known.",
    "unlabelled_values": "Labels that mean 'no label', as a blank one does.",
    "keep_labels": "Labels that are classes, although they look like blanks or misspellings.",
    "allow_unmatched": "Go on although most ids of one file are not in another.",
    "synthetic_features": "Features for a graph without any: random:WIDTH, degree, constant or "
    "identity.",
    "symmetrize": "How the two directions of an edge are joined: max, sum, or none to keep them.",
    "self_loops": "Give a loop to each node that has none.",
    "normalization": "How edge weights become P: symmetric, random_walk or none.",
    "scale_features": "How each feature is rescaled: none, standard (mean 0, standard deviation "
    "1), quantile (by rank) or binary (1 where it is not 0).",
    "normalize_features": "Divide each node's features by the sum of their absolute values.",
    "split": "public (the data's own), full (Planetoid with all spare nodes in training), "
    "random:0.6/0.2/0.2, per_class:20/500/1000, time:COLUMN, tuned (tunedGNN's), an .npz of the "
    "node indices train, valid and test, or auto: public, or else random. The test part may be 0.",
    "split_seed": "The seed of a random split.",
}

NAMES = tuple(_HELP)
_logger = logging.getLogger("jgcn.commands")


def define(flag_values: flags.FlagValues) -> None:
    definers: dict[type, Any] = {
        bool: flags.DEFINE_bool,
        int: flags.DEFINE_integer,
        tuple: flags.DEFINE_list,
    }
    for name, text in _HELP.items():
        default = getattr(Options, name)
        define_flag = definers.get(type(default), flags.DEFINE_string)
        define_flag(name, [] if default == () else default, text, flag_values=flag_values)


def check(flag_values: flags.FlagValues) -> None:
    """Raises an `InputError` for a mistake that shows without reading any data."""
    _options(flag_values)


def load(flag_values: flags.FlagValues, **overrides: Any) -> Dataset:
    """Loads the data. `overrides` are further arguments of `load_dataset`, such as `encoding`."""
    from jgcn.data import load_dataset

    arguments = _arguments(flag_values) | overrides
    return load_dataset(arguments.pop("dataset"), **arguments)


def load_for(flag_values: flags.FlagValues, models: Iterable[str], **overrides: Any) -> Dataset:
    """Loads the data that these models are to be trained on. Some need no features."""
    needed = not all(registry.takes_labels(registry.model_class(name)) for name in set(models))
    return load(flag_values, needs_features=needed, **overrides)


def load_if_at_hand(flag_values: flags.FlagValues, models: Iterable[str]) -> Dataset | None:
    """Loads it for its sizes, if it has files and all of them are on this machine."""
    from jgcn.common.storage import is_remote
    from jgcn.data import download, named

    options, split = _options(flag_values), parse_split(flag_values.split)
    files = [options.edges, options.nodes, options.features, options.labels, split.path]
    files += [options.dataset] * (not (options.edges or options.entry))
    if options.csbm or not all(Path(file).expanduser().exists() for file in files if file):
        return None
    is_local = not is_remote(download.data_location(options.data_dir))
    if options.entry and not (is_local and named.is_at_hand(options.entry, options.data_dir)):
        return None
    may_download = split.kind == "tuned"
    return load_for(flag_values, models, split="auto" if may_download else options.split)


def show_notes(dataset: Dataset) -> None:
    """Loading has logged the warnings."""
    for note in dataset.notes:
        if not note.startswith("Warning:"):
            _logger.info("%s", note)


def dataset_name(flag_values: flags.FlagValues) -> str:
    """The name that the loaded data will have. It is safe as the name of a folder."""
    return _options(flag_values).name


def known_shape(flag_values: flags.FlagValues) -> Shape | None:
    """The size of a named set, without reading or downloading it."""
    return _options(flag_values).shape


def source(flag_values: flags.FlagValues) -> dict[str, Any]:
    """The flags' values, with paths that hold from any folder."""
    found, options = _arguments(flag_values), _options(flag_values)
    paths = ["data_dir", "edges", "nodes", "features", "labels"]
    paths += ["dataset"] * (not (options.entry or options.csbm))
    paths += ["split"] * bool(parse_split(options.split).path)
    for name in paths:
        if found[name] and Path(found[name]).exists():
            found[name] = str(Path(found[name]).absolute())
    return found


def _arguments(flag_values: flags.FlagValues) -> dict[str, Any]:
    return {name: flag_values[name].value for name in NAMES}


def _options(flag_values: flags.FlagValues) -> Options:
    return Options(**_arguments(flag_values))
