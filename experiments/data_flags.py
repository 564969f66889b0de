"""The flags that say which graph to load, and how. Importing this module is quick."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from absl import flags

from experiments import option_flags, progress
from jgcn.common.settings import declared
from jgcn.data import sources
from jgcn.data.catalogue import Shape
from jgcn.data.options import Options
from jgcn.data.recipes import parse_split
from jgcn.models import registry

if TYPE_CHECKING:
    from jgcn.data import Dataset

NAMES = tuple(declared(Options))


def define(flag_values: flags.FlagValues) -> None:
    option_flags.define(flag_values, Options)


def each_dataset(flag_values: flags.FlagValues) -> Iterator[None]:
    """Sets --dataset to each of its list in turn. A path that exists as it was typed is one."""
    flag = flag_values["dataset"]
    whole = str(flag.value)
    try:
        for flag.value in [whole] if os.path.lexists(whole) else map(str.strip, whole.split(",")):
            yield
    finally:
        flag.value = whole


def check(flag_values: flags.FlagValues) -> None:
    """Raises an `InputError` for a mistake that shows without reading any data."""
    _options(flag_values)


def load(flag_values: flags.FlagValues, **overrides: Any) -> Dataset:
    """Loads the data. `overrides` are further arguments of `load_dataset`, such as `encoding`."""
    from jgcn.data import load_dataset

    arguments = _arguments(flag_values) | overrides
    with progress.waiting("loading the data"):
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
    files: list[Any] = [p for name in sources.FLAGS for p in sources.paths(getattr(options, name))]
    files.append(split.path)
    files += [options.dataset] * (not (options.edges or options.entry))
    if options.csbm or not all(Path(file).expanduser().exists() for file in files if file):
        return None
    is_local = not is_remote(download.data_location(options.data_dir))
    if options.entry and not (is_local and named.is_at_hand(options.entry, options.data_dir)):
        return None
    may_download = split.kind == "tuned"
    return load_for(flag_values, models, split="auto" if may_download else options.split)


def dataset_name(flag_values: flags.FlagValues) -> str:
    """The name that the loaded data will have. It is safe as the name of a folder."""
    return "-".join(_options(flag_values).name for _ in each_dataset(flag_values))[:100]


def known_shape(flag_values: flags.FlagValues) -> Shape | None:
    """The size of a named set, without reading or downloading it."""
    return _options(flag_values).shape


def predicts(flag_values: flags.FlagValues) -> str:
    return _options(flag_values).predicts


def source(flag_values: flags.FlagValues) -> dict[str, Any]:
    """The flags' values, with paths that hold from any folder."""
    found, options = _arguments(flag_values), _options(flag_values)
    found |= {name: sources.absolute(found[name]) for name in sources.FLAGS if found[name]}
    paths = ["data_dir", *["dataset"] * (not (options.entry or options.csbm))]
    paths += ["split"] * bool(parse_split(options.split).path)
    for name in paths:
        if found[name] and Path(found[name]).exists():
            found[name] = str(Path(found[name]).absolute())
    return found


def _arguments(flag_values: flags.FlagValues) -> dict[str, Any]:
    return option_flags.values(flag_values, Options)


def _options(flag_values: flags.FlagValues) -> Options:
    return Options(**_arguments(flag_values))
