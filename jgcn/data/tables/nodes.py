"""`NodeTable`: a table with a row per node, and the columns in it that have a special job."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from jgcn.common.errors import InputError
from jgcn.common.wording import count
from jgcn.data import split_columns
from jgcn.data.dataset import Split
from jgcn.data.notes import Caution
from jgcn.data.options import Options, PathLike
from jgcn.data.schema import Role, TableSchema
from jgcn.data.tables import dates, ids, late_headers, stacked, values
from jgcn.data.tables.base import Table, key
from jgcn.data.tables.table import open_table

LABELS = ("label", "class", "target", "y", "labels", "category")
_GRAPHS = ("graph_id", "graph", "graph_index")
_MOST_COLUMNS = 200  # Among which a time is looked for.


def open_nodes(
    source: PathLike | Table, role: str, options: Options, notes: list[str], **hints: bool
) -> Table:
    """A table that is open already stays as it is."""
    if isinstance(source, Table):
        return source
    names = (options.id_column, options.label_column, *ids.NAMES, *LABELS, "split", "name")
    return open_table(Path(source).expanduser(), role, options, names, notes, **hints)


class NodeTable:
    """Each method that finds a special column also adds it to `taken`, so it is no feature.

    Attributes:
        role: "nodes", "labels" or "features", as the flags have it, or "graph" for a graph file's.
        ids: [rows] of text. `identify` finds them.
        id_column: where they are from, as --id_column would say it.
        by_number: as `RawData.by_number`, if its rows follow the node table.
        taken: the role of each special column, by position.
        learned_on: the rows that decide how its columns are encoded.
        is_of_graphs: whether it is a table of labels with a row per graph.
        split_column: the one that the user has named as the split, if this table has it.
    """

    id_column: str
    by_number: np.ndarray | None = None
    split_column: int | None = None
    learned_on: np.ndarray | slice = slice(None)
    taken: dict[int, Role]

    def __init__(
        self,
        source: PathLike | Table,
        role: str,
        options: Options,
        graph_ids: set[str],
        notes: list[str],
        is_of_graph: bool = False,
    ) -> None:
        """A table that `is_of_graph` is from a graph's file, and begins with its ids."""
        self.role, self._options, self._notes = role, options, notes
        self._stored = (options.encoding or {}).get("id_columns", {}).get(role)
        self._is_given, table = is_of_graph, open_nodes(source, role, options, notes)
        self._graph_names = [options.graph_column] if options.graph_column else [*_GRAPHS]
        column = table.lookup(self._graph_names) if options.predicts == "graph" else None
        has_no_other = column is not None and table.lookup(ids.NAMES) in (None, column)
        self.is_of_graphs = role == "labels" and has_no_other
        if column is not None and self.is_of_graphs:
            self._options = options.changed(id_column=table.names[column])
        if isinstance(source, Table) or self.is_of_graphs:
            self._read(table)
            return
        if role == "labels" and (pairs := stacked.memberships(table, graph_ids)):
            notes.append(f"Read each row of {table.path.name} as a label, followed by its nodes.")
            table = pairs
        self._read(table)
        if late_headers.names_no_node(self.table, self.frame[self._likely[0]], graph_ids):
            self._read(open_nodes(source, role, options, [], leans_to_header=True))
            if self.table.has_header:
                notes.append(f"Took the first row of {table.path.name} as its header.")

    def _read(self, table: Table) -> None:
        self.table, asked = table, self._options.id_column
        # One table may call its ids otherwise than another does.
        roles = [role for role in ("nodes", "labels", "features") if getattr(self._options, role)]
        self._is_asked = (
            bool(asked)
            and not self._is_given
            and (self.role == roles[0] or table.lookup([str(asked)]) is not None)
        )
        if self._is_given:
            self._likely = [0]
        elif self._is_asked and asked not in ids.BY_ROW:
            self._likely = [table.find(str(asked), "--id_column")]
        else:
            self._likely = ids.likely_columns(table, self._stored)
        self.frame = table.read(self._text_columns(self._likely))
        has_sizes = late_headers.gives_sizes(self.frame, len(table.names))
        if has_sizes and self._options.header is not False:
            self.frame = self.frame.iloc[1:]

    def _text_columns(self, id_columns: list[int]) -> list[int]:
        """Columns that may hold ids, labels or categories, where `007` is not `7`."""
        names, encoding = self.table.names, self._options.encoding or {}
        steps = [step for plan in encoding.get("columns", {}).values() for step in plan]
        asked = self._options.label_column or encoding.get("label_column")
        wanted = {key(str(name)) for name in (asked, *LABELS, *self._graph_names)}
        wanted |= {key(step["name"]) for step in steps if "categories" in step}
        wanted |= {key(name) for name in self._options.categorical_columns}
        spelt = {*id_columns, *self.table.padded_columns()}
        return [
            k
            for k, name in enumerate(names)
            if len(names) <= 4 or k in spelt or key(name) in wanted or str(k + 1) in wanted
        ]

    @property
    def ids(self) -> np.ndarray:
        return self._index.to_numpy()

    @ids.setter
    def ids(self, cells: np.ndarray) -> None:
        self._index = pd.Index(cells, dtype=object)  # It hashes them once for all questions.

    @property
    def likely_ids(self) -> np.ndarray:
        return (
            values.texts(self.frame[self._likely[0]])
            if len(self.table.names) > 1
            else np.zeros(0, object)
        )

    def identify(self, graph_ids: set[str], first: int | None, order: np.ndarray | None) -> None:
        """Finds `ids`, and drops rows without one.

        Args:
            first: the first row's number, if that is known.
            order: the node table's ids, which a file of as many rows and no ids follows.
        """
        table, asked = self.table, self._options.id_column
        self.taken = dict.fromkeys(table.row_labels, Role.ROW_NUMBER)
        reading: ids.Reading
        if self._is_given or self._is_asked:
            reading = str(asked) if self._is_asked and asked in ids.BY_ROW else self._likely[0]
        elif re.search(r"_node_(labels|attributes)\.txt", table.path.name):  # As in a TU folder.
            reading = ids.BY_ROW[1]
            self._notes.append(f"Row k of {table.path.name} is node k, counted from 1.")
        elif order is not None and len(self.frame) == len(order) and self._lacks_ids(order):
            reading = ids.BY_ROW[0]
        else:
            hint = asked if asked in ids.BY_ROW else self._stored
            first = ids.BY_ROW.index(hint) if hint in ids.BY_ROW else first
            may_repeat = self.role != "nodes" and 1 < len(table.names) <= 3
            reading = ids.choose(
                table,
                self.frame,
                self._likely,
                graph_ids,
                first,
                may_repeat,
                self._options.allow_unmatched,
                self._notes,
            )
        if isinstance(reading, str):
            self.id_column = reading
            self._number_rows(ids.BY_ROW.index(reading), graph_ids)
            if order is not None and len(order) == len(self.ids) and not self._is_asked:
                self.by_number = ids.note_order(table.path, order, self._notes)
                self.ids = order
            return
        if reading not in self._likely:
            self.frame = table.read(self._text_columns([reading]))
        self.id_column, self.taken[reading] = table.names[reading], Role.ID
        self.ids = values.texts(self.frame[reading])
        self._drop_footer(graph_ids)
        # One NA may be Namibia.
        lacking, repeated = self.ids == "", self.repeated()
        lacking[repeated] = [cell.lower() in values.MISSING for cell in self.ids[repeated]]
        if lacking.any() and not lacking.all():
            self._notes.append(
                Caution.of(
                    f"dropped {count(lacking.sum(), 'row')} without an id in "
                    f"{table.path.name}, "
                    f"the first on {table.place(self.frame.index[np.argmax(lacking)])}."
                )
            )
            self.keep(np.flatnonzero(~lacking))
        values.check_ids(self.ids, lambda row: table.where(self.frame.index[row], reading))

    def _lacks_ids(self, known: np.ndarray) -> bool:
        if self.table.lookup(ids.NAMES) is not None:
            return False
        found = (
            set(values.texts(self.frame[k])).intersection(known) for k in self.frame.columns[:30]
        )
        return all(len(own) < len(known) / 2 for own in found) and (
            len(self.table.names) != 2 or self.role != "labels"
        )

    def _drop_footer(self, graph_ids: set[str]) -> None:
        """Drops a last row of totals, and lines of remarks below the table."""
        while len(self.ids) > 1 and self.ids[-1] not in graph_ids and not self._is_given:
            first, *rest = [cell for cell in values.texts(self.frame.iloc[-1]) if cell] or [""]
            is_remark = not rest and self.frame.shape[1] > 2 and re.search(r" |^\W+$", first)
            if not is_remark and first.lower().rstrip(":") not in values.TOTALS:
                return
            self._notes.append(
                f"Skipped the row {first[:60]!r} at the end of {self.table.path.name}."
            )
            self.keep(np.arange(len(self.ids) - 1))

    def _number_rows(self, first: int, graph_ids: set[str]) -> None:
        ends, width = ids.span(graph_ids), len(self.table.names)
        needed = ends[1] + 1 - first if ends else 0
        if late_headers.numbers_columns(self.table, self.frame, needed):
            self._notes.append(f"Took the first row of {self.table.path.name} as pandas' header.")
            self.frame = self.frame.iloc[1:]
        elif len(self.frame) < needed or (width == 1 and len(self.frame) != needed):
            numbers = self.table.row_numbers()
            if blank := numbers[-1] + 1 - len(numbers):
                self._notes.append(
                    f"Counted {count(blank, 'blank line')} of {self.table.path.name} as nodes."
                )
                self.frame = self.frame.reindex(
                    pd.Index(numbers).get_indexer(range(numbers[-1] + 1))
                )
        self.ids = ids.numbered(len(self.frame), first)

    def keep(self, rows: np.ndarray) -> None:
        self.frame, self.ids = self.frame.iloc[rows], self.ids[rows]

    def repeated(self) -> np.ndarray:
        """Marks the rows that share their id with another."""
        is_unique = self._index.is_unique
        return np.zeros(len(self._index), bool) if is_unique else self._index.duplicated(False)

    def rows_of(self, wanted: pd.Index) -> np.ndarray:
        """The row of each id, or -1. `check_repeats` must have passed."""
        return self._index.get_indexer(wanted)

    def check_repeats(self) -> None:
        if not self._index.is_unique:
            row = np.argmax(self._index.duplicated())
            earlier, later = self.frame.index[[np.argmax(self.ids == self.ids[row]), row]]
            own = ", and an id that no other graph has" * (self._options.predicts == "graph")
            raise InputError(
                f"{self.table.path}, {self.table.place(later)}, column {self.id_column!r}: the id "
                f"{self.ids[row]!r} is already on {self.table.place(earlier)}. Give each node one "
                f"row{own}, or name the column of ids with --id_column."
            )

    def graph_ids(self) -> np.ndarray | None:
        """Where whole graphs are predicted, the one that each row is in."""
        if self._options.predicts != "graph":
            return None
        column = self.table.lookup(self._graph_names)
        column = (
            self.table.find(self._graph_names[0], "--graph_column") if column is None else column
        )
        self.taken[column], cells = Role.GRAPH, values.texts(self.frame[column])
        if not cells.all():
            where = self.table.where(self.frame.index[np.argmax(cells == "")], column)
            raise InputError(f"{where}: the node's graph is missing. Fill it in.")
        return cells

    def split(self) -> Split | None:
        """Reads a column of parts, or columns like `train_mask`, as row numbers."""
        encoding = self._options.encoding or {}
        trained_on = {
            step["name"] for plan in encoding.get("columns", {}).values() for step in plan
        }
        table, frame = self.table, self.frame
        free = [k for k in frame if k not in self.taken and table.names[k] not in trained_on]

        def cells(position: int) -> np.ndarray:
            return values.texts(frame[free[position]])

        def may_name_parts(position: int) -> bool:
            column = frame[free[position]].iloc[:: 1 + len(frame) // 2000]
            return column.dtype.kind == "O" and split_columns.has_parts(values.texts(column))

        def where(row: int, position: int) -> str:
            return table.where(frame.index[row], free[position])

        found = None
        if self.split_column is not None:
            free = [self.split_column]
            found = split_columns.named(table.names[self.split_column], cells, where)
        elif not self._options.split_column:
            found = split_columns.find([table.names[k] for k in free], cells, may_name_parts, where)
        if found is None:
            return None
        self.taken |= {free[position]: Role.SPLIT for position in found.columns}
        return found.read() if self._options.split in ("auto", "public") else None

    def schema(self) -> TableSchema:
        return self.table.schema(self.role, self.taken, otherwise=Role.LEFT_OUT)

    def times(self, name: str) -> np.ndarray | None:
        if (column := self.table.lookup([name])) is None:
            return None
        self.taken[column] = Role.TIME
        return dates.times(self.table, self.frame[column])

    def usual_times(self) -> np.ndarray | None:
        """Those of a column that says when each node came, if every row has one."""
        free = {k: self.frame[k] for k in self.frame.columns[:_MOST_COLUMNS] if k not in self.taken}
        if not self.table.has_header or (column := dates.time_column(self.table, free)) is None:
            return None
        try:
            times = dates.times(self.table, self.frame[column])
        except InputError:  # The column is left out, and named.
            return None
        return None if np.isnan(times).any() else times
