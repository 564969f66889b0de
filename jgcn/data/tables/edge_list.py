"""The rows of an edge list as they were read, before its ids are matched with the other files'."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from jgcn.data.schema import TableSchema


class EdgeList(NamedTuple):
    """Edges by their ends' ids.

    Attributes:
        ends: [edges, 2] of positions in `ids`.
        weights: also those that the user did not ask for, which may have NaN.
        columns: all but the ends, by name.
        schemas: of the files.
        is_header_open: as a `Table` has it.
        is_guess: whether other columns could have been the ends.
        types: [edges] of text.
        times: [edges].
        end_types: [edges, 2] of text, the nodes' types.
        is_undirected: whether a column says so of every row.
    """

    ids: np.ndarray
    ends: np.ndarray
    weights: np.ndarray | None = None
    columns: dict[str, np.ndarray] = {}
    schemas: tuple[TableSchema, ...] = ()
    is_header_open: bool = False
    is_guess: bool = False
    types: np.ndarray | None = None
    times: np.ndarray | None = None
    end_types: np.ndarray | None = None
    is_undirected: bool = False

    @classmethod
    def naming(cls, ids: np.ndarray) -> Self:
        """One that has these ids, and no rows."""
        return cls(ids, np.zeros((0, 2), np.int32))

    def take(self, rows: slice) -> Self:
        """These rows, and the ids that they name."""
        codes, kept = pd.factorize(self.ends[rows].ravel())
        by_row = {name: getattr(self, name) for name in ("weights", "types", "times", "end_types")}
        taken: dict[str, Any] = {k: v[rows] for k, v in by_row.items() if v is not None}
        return self._replace(
            ids=self.ids[kept],
            ends=codes.astype(np.int32).reshape(-1, 2),
            columns={name: column[rows] for name, column in self.columns.items()},
            **taken,
        )
