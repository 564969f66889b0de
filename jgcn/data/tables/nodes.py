"""`NodeTable`: a table with a row per node, and the columns in it that have a special job."""

from pathlib import Path

import numpy as np
import pandas as pd

from jgcn.data.dataset import Split
from jgcn.data.options import Options
from jgcn.data.tables import values
from jgcn.data.tables.layout import is_number, key
from jgcn.data.tables.table import open_table
from jgcn.errors import InputError

_IDS = ("id", "node_id", "node", "vertex", "vertex_id")
_LABELS = ("label", "class", "target", "y", "labels", "category")
_TOTALS = ("total", "totals", "grand total", "sum")
_PARTS = {
    "train": ("train", "training"),
    "valid": ("valid", "val", "validation", "dev"),
    "test": ("test", "testing"),
}


class NodeTable:
    """Each method that finds a special column also adds it to `taken`, so it is no feature.

    Attributes:
        ids: [rows] of text, without repeats.
        taken: the job of each special column, by position.
    """

    frame: pd.DataFrame

    def __init__(
        self, path: Path, options: Options, notes: list[str], graph_ids: np.ndarray
    ) -> None:
        self._options, self._notes = options, notes
        names = (options.id_column, options.label_column, *_IDS, *_LABELS, "split", "name")
        self.table = table = open_table(path, names, notes)
        column = self._read(graph_ids)
        first = values.texts(self.frame[column].iloc[:1])[0]
        if not table.has_header and not is_number(first) and first not in graph_ids:
            # All cells are text, so only the graph can tell that the first row names no node.
            self.table = table = open_table(path, names, [], has_header=True)
            column = self._read(graph_ids)
            if table.has_header:
                notes.append(f"Took the first row of {path.name} as its header.")

        self.taken = dict.fromkeys(table.row_labels, "a row number") | {column: "the ids"}
        self.ids = values.texts(self.frame[column])
        if self.ids[-1].lower() in _TOTALS and self.ids[-1] not in graph_ids and len(self.ids) > 1:
            notes.append(f"Skipped the row {self.ids[-1]!r} at the end of {path.name}.")
            self.frame = self.frame.iloc[:-1]
            self.ids = values.texts(self.frame[column])
        values.check_ids(self.ids, lambda row: table.where(row, column))
        if (repeats := pd.Index(self.ids, dtype=object).duplicated()).any():
            row = np.argmax(repeats)
            raise InputError(
                f"{table.where(row, column)}: the id {self.ids[row]!r} is already on "
                f"{table.place(int(np.argmax(self.ids == self.ids[row])))}. Give each node one "
                "row, or name the column of ids with --id_column."
            )

    def _read(self, graph_ids: np.ndarray) -> int:
        """Fills `frame`, and returns the column of ids."""
        candidates = self._id_candidates()
        self.frame = self.table.read(self._text_columns(candidates))
        if len(candidates) == 1:
            return candidates[0]
        known = set(graph_ids)
        found = [len(known.intersection(values.texts(self.frame[k]))) for k in candidates]
        return candidates[int(np.argmax(found))]

    def _id_candidates(self) -> list[int]:
        asked, table = self._options.id_column, self.table
        # A label file may call its ids otherwise than the node table does.
        is_second = self._options.nodes and Path(self._options.nodes).expanduser() != table.path
        if asked and not (is_second and table.lookup([asked]) is None):
            return [table.find(asked, "--id_column")]
        if (usual := table.lookup(_IDS)) is not None:
            return [usual]
        first = [k for k in range(len(table.names)) if k not in table.row_labels][:1]
        named = [k for k, name in enumerate(table.names) if key(name) == "name"]
        return list(dict.fromkeys([*table.row_labels, *first, *named]))

    def _text_columns(self, ids: list[int]) -> list[int]:
        """Columns that may hold ids, labels or categories, where `007` is not `7`."""
        names, encoding = self.table.names, self._options.encoding or {}
        steps = [step for plan in encoding.get("columns", {}).values() for step in plan]
        asked = self._options.label_column or encoding.get("label_column")
        wanted = {key(str(name)) for name in (asked, *_LABELS)}
        wanted |= {key(step["name"]) for step in steps if "categories" in step}
        return [
            k
            for k, name in enumerate(names)
            if len(names) <= 4 or k in ids or key(name) in wanted or str(k + 1) in wanted
        ]

    def labels(self, asked: str | None, required: bool) -> tuple[str, np.ndarray] | None:
        """Returns the name and the cells of the label column, if there is one."""
        if not asked:
            column = self._guess_labels()
        elif required or asked.isdecimal() and self.table.has_header is False:
            column = self.table.find(asked, "--label_column")
        else:
            column = self.table.lookup([asked])
        if column is None:
            return None
        if self.taken.get(column) == "the ids":
            raise InputError(
                f"{self.table.path}: column {self.table.names[column]!r} cannot hold both ids and "
                "labels. Name another with --id_column or --label_column."
            )
        self.taken[column] = "the labels"
        return self.table.names[column], values.texts(self.frame[column])

    def _guess_labels(self) -> int | None:
        """Takes the one column with a label's usual name, or else the only one that could be."""
        excluded = {key(name) for name in self._options.exclude_columns}
        free = [
            k
            for k, name in enumerate(self.table.names)
            if k not in self.taken and key(name) not in excluded
        ]
        named = [k for k in free if key(self.table.names[k]) in _LABELS[:-1]]
        for candidates in (named, free if len(free) <= 2 else []):
            # Gephi's "Label" is each node's display name.
            cells = {k: values.texts(self.frame[k]) for k in candidates}
            found = [k for k in cells if cells[k].any() and not values.is_mostly_distinct(cells[k])]
            # Beside another column of numbers, the one with fewer values need not be the label.
            rest = [k for k in candidates if k not in found and candidates is not named]
            if len(found) == 1 and not any(values.is_numeric(self.frame[k]) for k in rest):
                self._notes.append(
                    f"The labels are from column {self.table.names[found[0]]!r}. "
                    "--label_column chooses another."
                )
                return found[0]
            if found:
                return None
        return None

    def split(self) -> Split | None:
        """Reads a `split` column, or three columns like `train_mask`, as row numbers."""
        is_used = self._options.split in ("auto", "public")
        if (column := self.table.lookup(["split"])) is not None:
            self.taken[column] = "the split"
            return self._split_by_name(column) if is_used else None
        found = [
            self.table.lookup(
                [form.format(word) for word in words for form in ("{}_mask", "is_{}", "{}")]
            )
            for words in _PARTS.values()
        ]
        if found[0] is None or found[2] is None:
            return None
        parts = []
        for column in found:
            if column is None:
                parts.append(np.zeros(0, int))
                continue
            self.taken[column] = "the split"
            mask = values.numbers(self.table, self.frame[column], "Write 0 or 1, or true or false.")
            parts.append(np.flatnonzero(mask > 0))
        return Split(*parts)

    def _split_by_name(self, column: int) -> Split:
        cells = pd.Series(values.texts(self.frame[column]), dtype=object).str.lower()
        masks = [cells.isin(words).to_numpy() for words in _PARTS.values()]
        unknown = ~np.any(masks, axis=0) & ~cells.isin(values.MISSING).to_numpy()
        if unknown.any():
            row = np.argmax(unknown)
            raise InputError(
                f"{self.table.where(row, column)}: {cells[row]!r} is no part of a split. Write "
                "train, valid or test, or leave it blank; or ignore the column with --split=random."
            )
        return Split(*map(np.flatnonzero, masks))

    def times(self, name: str) -> np.ndarray | None:
        if (column := self.table.lookup([name])) is None:
            return None
        self.taken[column] = "the split's time"
        return values.times(self.table, self.frame[column])
