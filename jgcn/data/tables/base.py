"""`Table`: named columns from a file, which can say where each value came from."""

import functools
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jgcn.common.errors import InputError
from jgcn.common.wording import listed
from jgcn.data.schema import ColumnSchema, Role, TableSchema, TextFormat

CHUNK_CELLS = 2**21


def key(name: str) -> str:
    """A column's name without case, padding and punctuation."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\W_]", "", folded) or folded.strip()


class Table:
    """A table in memory. Its frames have positions for column labels, and row numbers for an index.

    Attributes:
        names: a name per column; without a header, its position counted from 1.
        is_header_open: whether the first row is data only as far as this file shows, so that
            other files may still show it to be a header.
        text: how it was cut into cells, if it is delimited text.
    """

    text: TextFormat | None = None

    def __init__(self, path: Path, frame: pd.DataFrame, has_header: bool = True) -> None:
        self.path, self.has_header, self.is_header_open = path, has_header, not has_header
        self.names = [
            str(name).strip() if has_header else str(k + 1) for k, name in enumerate(frame)
        ]
        self._frame = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)

    @property
    def has_semicolons(self) -> bool:
        """Whether they part the fields, which suggests decimal commas."""
        return self.text is not None and self.text.delimiter == ";"

    def schema(self, part: str, roles: Mapping[int, Role], otherwise: Role) -> TableSchema:
        """`roles` are by position."""
        columns = (ColumnSchema(name, roles.get(k, otherwise)) for k, name in enumerate(self.names))
        return TableSchema(self.path.name, part, self.has_header, self.text, tuple(columns))

    def padded_columns(self) -> list[int]:
        """Those that `chunks` would give as numbers, though some are written with a 0 in front."""
        return []

    def chunks(self, as_text: Collection[int], text_type: str = "O") -> Iterator[pd.DataFrame]:
        """Yields the rows. Columns in `as_text` keep their spelling; others may become numbers.

        A `text_type` such as "S16" asks for them as bytes cut to that length, which is faster.
        """
        step = max(4096, CHUNK_CELLS // len(self.names))
        return (self._frame.iloc[k : k + step] for k in range(0, len(self._frame), step))

    def column(self, position: int) -> pd.Series:
        """Of a table in memory."""
        return self._frame[position]

    def place(self, row: int) -> str:
        """Names a row in a message."""
        return f"row {row + 1}"

    def row_numbers(self) -> np.ndarray:
        """Each row's number from 0, if blank lines count as rows."""
        return np.arange(len(self._frame))

    def read(self, as_text: Collection[int]) -> pd.DataFrame:
        """Returns all rows. A column that is text in one chunk keeps its spelling in all."""
        if not (frames := list(self.chunks(as_text))):
            raise InputError(f"{self.path} has no rows. Save it again in full.")
        is_number = np.array([[dtype.kind in "biuf" for dtype in f.dtypes] for f in frames])
        if mixed := np.flatnonzero(is_number.any(axis=0) & ~is_number.all(axis=0)).tolist():
            frames = list(self.chunks([*as_text, *mixed]))
        return pd.concat(frames)

    @functools.cached_property
    def row_labels(self) -> list[int]:
        """The columns in which pandas or R saved an index without a name."""
        return [k for k, name in enumerate(self.names) if key(name) in ("", "unnamed0")]

    def where(self, row: int | np.integer, column: int) -> str:
        return f"{self.path}, {self.place(int(row))}, column {self.names[column]!r}"

    def lookup(self, names: Sequence[str]) -> int | None:
        """Returns the position of the first of `names` that the table has."""
        for name in names:
            found = [k for k, own in enumerate(self.names) if own == name.strip()]
            found = found or [k for k, own in enumerate(self.names) if key(own) == key(name)]
            if len(found) > 1:
                raise InputError(
                    f"{self.path} has {len(found)} columns called {name!r}. Rename one."
                )
            if found:
                return found[0]
        return None

    def find(self, name: str, flag: str) -> int:
        """Returns the position of a column that the user gave by name or by number."""
        name = str(name)
        position = self.lookup([name])
        if position is None and name in map(str, range(1, len(self.names) + 1)):
            position = int(name) - 1
        if position is None:
            raise InputError(
                f"{self.path} has no column {name!r}. Give {flag} one of {listed(self.names, 30)}."
            )
        return position
