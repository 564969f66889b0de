"""The rows of an edge list as they were read, before its ids are matched with the other files'."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jgcn.data.schema import TableSchema


class EdgeList(NamedTuple):
    """Edges by their ends' ids.

    Attributes:
        ends: [edges, 2] of positions in `ids`.
        weights: also those that the user did not ask for, which may have NaN.
        columns: all but the ends, by name.
        is_header_open: as a `Table` has it.
        is_guess: whether other columns could have been the ends.
    """

    ids: np.ndarray
    ends: np.ndarray
    weights: np.ndarray | None
    columns: dict[str, np.ndarray]
    schema: TableSchema
    is_header_open: bool
    is_guess: bool

    def take(self, rows: slice) -> "EdgeList":
        """These rows, and the ids that they name."""
        codes, kept = pd.factorize(self.ends[rows].ravel())
        return self._replace(
            ids=self.ids[kept],
            ends=codes.astype(np.int32).reshape(-1, 2),
            weights=None if self.weights is None else self.weights[rows],
            columns={name: column[rows] for name, column in self.columns.items()},
        )
