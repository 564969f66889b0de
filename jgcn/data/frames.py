"""`from_pandas`: DataFrames are read as the tables in files are."""

from pathlib import Path
from typing import Any

import pandas as pd

from jgcn.common.errors import InputError
from jgcn.common.settings import check_names
from jgcn.data import sources
from jgcn.data.assemble import assemble
from jgcn.data.dataset import Dataset
from jgcn.data.options import Options
from jgcn.data.tables import typed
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
    return assemble(typed.read, Options(**options | tables), name)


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
