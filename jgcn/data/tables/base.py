"""`Table`: named columns from a file, which can say where each value came from."""

import abc
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jgcn.data.raw import listed
from jgcn.data.tables.layout import key
from jgcn.errors import InputError


class Table(abc.ABC):
    """Frames from a table have positions for column labels, and row numbers for an index.

    Attributes:
        names: a name per column; without a header, its position counted from 1.
        has_semicolons: whether they part the fields, which suggests decimal commas.
    """

    path: Path
    names: list[str]
    has_header = True
    has_semicolons = False

    @abc.abstractmethod
    def chunks(self, as_text: Collection[int], text_type: str = "O") -> Iterator[pd.DataFrame]:
        """Yields the rows. Columns in `as_text` keep their spelling; others may become numbers.

        A `text_type` such as "S16" asks for them as bytes cut to that length, which is faster.
        """

    @abc.abstractmethod
    def place(self, row: int) -> str:
        """Names a row in a message."""

    def read(self, as_text: Collection[int]) -> pd.DataFrame:
        """Returns all rows. A column that is text in one chunk keeps its spelling in all."""
        frames = list(self.chunks(as_text))
        is_number = np.array([[dtype.kind in "biuf" for dtype in f.dtypes] for f in frames])
        if mixed := np.flatnonzero(is_number.any(axis=0) & ~is_number.all(axis=0)).tolist():
            frames = list(self.chunks([*as_text, *mixed]))
        return pd.concat(frames)

    @property
    def row_labels(self) -> list[int]:
        """The columns in which pandas saved an index without a name."""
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
