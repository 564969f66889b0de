"""`from_pandas`: DataFrames are read as the tables in files are."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from jgcn.common.errors import InputError
from jgcn.common.settings import check_names
from jgcn.data import sources
from jgcn.data.assemble import assemble
from jgcn.data.dataset import Dataset
from jgcn.data.options import Options
from jgcn.data.schema import Role
from jgcn.data.tables import typed, values
from jgcn.data.tables.base import Table


def from_pandas(edges: Any, nodes: Any = None, *, name: str = "graph", **options: Any) -> Dataset:
    """Makes a data set from DataFrames, with the options of `load_dataset`.

    Args:
        edges: a row per edge; or a dict of such tables, keyed like `("user", "rates", "film")`.
        nodes: a row per node, with its id in a column or in the index; or a dict by type.
            `labels` and `features` may be given likewise.

    >>> edges = pd.DataFrame({"source": list("abcde"), "target": list("bcdef")})
    >>> nodes = pd.DataFrame({"id": list("abcdef"), "age": range(6), "team": list("xxxyyy")})
    >>> from_pandas(edges, nodes, label_column="team").class_names
    ('x', 'y')
    """
    check_names(Options, options)
    given = {"edges": edges, "nodes": nodes} | options
    tables: Any = {flag: _tables(flag, given.get(flag)) for flag in sources.FLAGS}
    if not tables["edges"]:
        raise InputError("edges is empty. Give a DataFrame with a row per edge.")
    data = assemble(typed.read, Options(**options | tables), name)
    frames = [own for flag in tables.values() for own in flag.values() if isinstance(own, Table)]
    return _with_types(data, frames)


def _with_types(data: Dataset, tables: list[Table]) -> Dataset:
    """Ids and classes are read as text. This keeps what they were, for tables of predictions."""

    def as_given(texts: Any, *roles: Role) -> np.ndarray | None:
        names = {c.name for table in data.schema for c in table.columns if c.role in roles}
        own = [t.column(k) for t in tables for k, name in enumerate(t.names) if name in names]
        return _originals(texts, own)

    assert data.node_ids is not None
    texts, encoding = data.node_ids[: data.num_predicted], data.encoding
    has_ids = any(column.role == Role.ID for table in data.schema for column in table.columns)
    ids = as_given(texts, Role.ID) if has_ids else None
    ids = as_given(texts, Role.ID, Role.SOURCE, Role.TARGET) if ids is None else ids
    classes = as_given(data.class_names, Role.LABEL) if data.task == "classification" else None
    if classes is not None and classes.dtype.kind in "biuf":
        encoding = {"class_values": classes.tolist()} | encoding
    return dataclasses.replace(data, typed_ids=ids, encoding=encoding)


def _originals(texts: Any, columns: list[pd.Series]) -> np.ndarray | None:
    """The values that were read as these texts. None if some were text, or are not there."""
    own = [pd.Series(c.dropna().unique()) for c in columns if infer_dtype(c) != "string"]
    if not 0 < len(texts) <= sum(map(len, own)):
        return None
    if len({cells.dtype for cells in own}) > 1:
        own = [cells.astype(object) for cells in own]  # As floats, large integers would be rounded.
    else:
        own = [pd.concat(own).drop_duplicates()]
    known = pd.concat(own).set_axis(np.concatenate([*map(values.texts, own)]))
    known = known[~known.index.duplicated()]
    if (places := known.index.get_indexer(pd.Index(texts))).min() < 0:
        return None
    found = known.take(places).infer_objects()
    is_whole = found.dtype.kind == "f" and (found % 1 == 0).all() and abs(found).max() < 2**53
    return found.to_numpy(np.int64 if is_whole else object if found.dtype.kind == "M" else None)


def _tables(flag: str, given: Any) -> dict[str, Any]:
    if given is None:
        return {}
    keyed = sources.by_key(given) if isinstance(given, dict | str) else {"": given}
    return {key: _table(f"{flag}[{key!r}]" if key else flag, own) for key, own in keyed.items()}


def _table(name: str, frame: Any) -> Any:
    """A path stays one."""
    if isinstance(frame, str | Path):
        return frame
    if not isinstance(frame, pd.DataFrame | pd.Series):
        raise InputError(f"{name} is of type {type(frame).__name__}. Give a DataFrame.")
    frame = pd.DataFrame(frame)
    is_unnamed = frame.index.names == [None]
    is_numbered = frame.index.equals(pd.RangeIndex(len(frame)))
    is_copied = set(frame.index.names) <= set(frame.columns)
    if not (is_copied or (is_unnamed and (is_numbered or name.startswith("edges")))):
        frame = frame.reset_index(names=[""] if is_unnamed else None, allow_duplicates=True)
    columns = [_plain(frame.iloc[:, k]) for k in range(frame.shape[1])]
    if not columns:
        raise InputError(f"{name} has no columns. Give it some.")
    return Table(Path(name), pd.concat(columns, axis=1))


def _plain(column: pd.Series) -> pd.Series:
    """Categories and pandas' own types become NumPy's, or objects with None for a missing one."""
    if not isinstance(column.dtype, pd.api.extensions.ExtensionDtype) or column.dtype.kind == "M":
        return column
    cells = column.astype(object)
    return cells.where(column.notna(), None) if column.hasnans else cells.infer_objects()
