"""Finds a node table's labels: one for each node, or several in any of their usual forms."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from jgcn.common.errors import InputError
from jgcn.common.wording import count, listed
from jgcn.data import limits, spellings
from jgcn.data.labels import missing_marks, natural_order
from jgcn.data.options import Options
from jgcn.data.schema import Role
from jgcn.data.tables import lists, values
from jgcn.data.tables.base import key
from jgcn.data.tables.nodes import LABELS, NodeTable

_OF_FEATURES = re.compile("(node)?(feat(ure)?|attr(ibute)?|embedding|vector|word)s?")


class Labels(NamedTuple):
    """`cells` is [rows] of text or floats, or [rows, tasks] of 0 and 1 (a row of -1 for none)."""

    column: str
    cells: np.ndarray
    tasks: tuple[str, ...] = ()
    separator: str | None = None

    def of_rows(self, rows: np.ndarray) -> np.ndarray:
        """The labels of those rows. Row -1 has none."""
        cells = self.cells[rows]
        cells[rows < 0] = {"O": "", "f": np.nan}.get(cells.dtype.kind, -1)
        return cells


def read_labels(nodes: NodeTable, options: Options, notes: list[str]) -> Labels | None:
    """Also leaves one row of `nodes` for an id that has a row for each of its labels."""
    table, encoding = nodes.table, options.encoding or {}
    asked = options.label_column or encoding.get("label_column")
    columns = (
        _find(nodes, str(asked), required=not encoding)
        if asked
        else []
        if encoding
        else _guess(nodes, options)
    )
    if not columns:
        return None
    name = ",".join(table.names[k] for k in columns)
    for k in columns:
        if nodes.taken.get(k) == Role.ID:
            raise InputError(
                f"{table.path}: column {table.names[k]!r} cannot hold both ids and labels. Name "
                "another with --id_column or --label_column."
            )
        nodes.taken[k] = Role.LABEL
    if not asked:
        where = f"column{'s' * (len(columns) > 1)} {listed([table.names[k] for k in columns])}"
        notes.append(f"The labels are from {where}. --label_column chooses another.")
    if len(columns) > 1 and _are_flags(nodes, columns):
        return Labels(name, _flags(nodes, columns), tuple(table.names[k] for k in columns))

    column = nodes.frame[columns[0]]
    cells = [values.texts(nodes.frame[k]) for k in columns]
    if len(columns) == 1 and (numbers := _as_numbers(nodes, column, options)) is not None:
        return Labels(name, numbers)
    if len(columns) == 1 and options.task == "classification" and "[" not in cells[0][0]:
        return Labels(name, cells[0])
    if options.task == "regression":
        raise InputError("Regression takes one target. Name one --label_column.")
    may_be_several = encoding.get("multilabel", not encoding)
    separator = encoding.get("label_separator") if encoding else _separator(cells[0])
    if options.task == "multilabel" and not (encoding or separator):
        separator = next((mark for mark in ";|," if any(mark in cell for cell in cells[0])), None)
    has_lists = not options.is_version_1 and all(map(lists.is_list, filter(None, cells[0])))
    has_repeats = _repeat_but_for(nodes, columns)
    if len(columns) == 1 and not (
        separator or has_lists or has_repeats or encoding.get("multilabel")
    ):
        return Labels(name, cells[0])
    if has_lists and len(columns) == 1 and (rows := _as_flags(column)) is not None:
        return Labels(name, rows)

    owners, distinct = pd.factorize(nodes.ids)
    marks = missing_marks(str(table.path), set().union(*cells), options, notes)
    pairs = {
        (owner, word)
        for texts in cells
        for owner, cell in zip(owners, texts, strict=True)
        for part in (
            lists.words(cell) if has_lists else cell.split(separator) if separator else [cell]
        )
        if (word := part.strip()) and word not in (*options.unlabelled_values, *marks)
    }
    nodes.keep(np.unique(owners, return_index=True)[1])
    rows = np.array([owner for owner, _ in pairs], int)
    words = np.array([word for _, word in pairs], object)
    several = np.sum(np.bincount(rows) > 1)
    if not (may_be_several and (several or encoding)):
        single = np.full(len(distinct), "", object)
        single[rows] = words
        single[np.flatnonzero(np.bincount(rows) > 1)] = ""
        return Labels(name, single)
    names = sorted(set(words))
    tasks = tuple(names[k] for k in natural_order(names))
    limits.check_dense(
        f"{table.path}: the labels", (len(distinct), len(tasks)), "Choose another --label_column."
    )
    flags = np.full((len(distinct), len(tasks)), -1, np.int32)
    flags[rows] = 0
    flags[rows, pd.Index(tasks, dtype=object).get_indexer(words)] = 1
    if several < 0.02 * len(distinct) and options.task == "auto" and not encoding:
        first = nodes.ids[np.argmax(np.bincount(rows) > 1)]
        raise InputError(
            f"{table.path}: {several:,} of {len(distinct):,} nodes, such as {first!r}, have "
            "several labels. If that is a slip, correct it. If not, add --task=multilabel."
        )
    notes.append(
        f"The task is multi-label: {table.path.name} has {count(several, 'node')} with several."
    )
    return Labels(name, flags, tasks, separator)


def _as_numbers(nodes: NodeTable, column: pd.Series, options: Options) -> np.ndarray | None:
    """The column as floats, if it is a regression target."""
    cells = values.texts(column)
    marks = [cell for cell in set(cells) if cell.lower() in spellings.ALWAYS_MISSING]
    if marks or options.unlabelled_values:
        column = column.mask(np.isin(cells, [*options.unlabelled_values, *marks]))
    is_open = options.task == "auto" and not options.encoding
    if options.task != "regression" and not (is_open and _are_fractions(column)):
        return None
    fix = "If it marks a missing label, give it to --unlabelled_values."
    fix += " If the labels are classes, add --task=classification." * is_open
    return values.finite_numbers(nodes.table, column, fix, may_lack=True)


def _are_fractions(column: pd.Series) -> bool:
    """With commas, `1,2` may be two labels, so there must be a pair that no list would have."""
    if not values.is_numeric(column):
        return False
    cells = set(values.texts(column))
    pairs = [match for cell in cells if (match := re.search(r"(\d+),(\d+)", cell))]
    if any(re.search(r"\.\d*[1-9]|\d[eE]-\d|\d ?%", cell) for cell in cells):
        return True
    is_no_list = any(pair[1] == pair[2] or re.match("0.", pair[2]) for pair in pairs)
    # In lists, what stands before a comma also stands after one.
    long_firsts = {pair[1] for pair in pairs if len(pair[1]) > 1}
    is_no_list |= len(long_firsts) > 5 and all(len(pair[2]) == 1 for pair in pairs)
    return bool(pairs) and (is_no_list or not _separator(np.array([*cells], object)))


def _find(nodes: NodeTable, asked: str, required: bool) -> list[int]:
    table = nodes.table
    names = [asked] if "," not in asked or asked in table.names else asked.split(",")
    if required:
        return [table.find(name, "--label_column") for name in names]
    found = [table.lookup([name]) for name in names]
    return [] if None in found else [k for k in found if k is not None]


def _guess(nodes: NodeTable, options: Options) -> list[int]:
    """Takes the one column with a label's usual name, or else the only ones that could be."""
    table, frame = nodes.table, nodes.frame
    others = {
        key(name)
        for name in (
            *options.exclude_columns,
            *options.text_columns,
            *options.categorical_columns,
            options.split_column or "",
        )
    } - {""}
    others = others if table.has_header or nodes.role != "labels" else set()
    free = [
        k for k, name in enumerate(table.names) if k not in nodes.taken and key(name) not in others
    ]
    free = [k for k in free if nodes.role == "labels" or not _is_no_label(nodes, k)]
    named = [k for k in free if key(table.names[k]) in LABELS[:-1]]
    if nodes.role == "labels" and len(free) > 1 and not named:
        if _are_flags(nodes, free):
            return free
        first, second = (set(values.texts(frame[k])) for k in free[:2])
        is_alike = len(first & second) > len(second) / 2
        is_ragged = (
            "" in second
            and len({all(map(str.isdecimal, own - {""})) for own in (first, second)}) == 1
        )
        if not table.has_header and (is_alike or is_ragged):
            return free  # A row lists its node's labels.
    for candidates in (named, free if len(free) <= 2 else []):
        # Gephi's "Label" is each node's display name.
        cells = {k: values.texts(frame[k]) for k in candidates}
        found = [
            k
            for k in cells
            if _may_be_labels(cells[k]) or (candidates is named and _is_target(frame[k], options))
        ]
        # Beside another column of numbers, the one with fewer values need not be the label.
        rest = [k for k in candidates if k not in found and candidates is not named]
        if len(found) == 1 and not any(values.is_numeric(frame[k]) for k in rest):
            return found
        if found:
            return []
    return free if nodes.role == "labels" and len(free) == 1 and options.for_training else []


def _is_no_label(nodes: NodeTable, position: int) -> bool:
    """Whether its name makes it features; or, as a `y` beside a like `x`, a coordinate."""
    table, frame = nodes.table, nodes.frame
    if (name := key(table.names[position])) != "y":
        return bool(_OF_FEATURES.fullmatch(name))
    x = table.lookup(["x"])
    return x is not None and values.is_numeric(frame[x]) and _are_fractions(frame[position])


def _is_target(column: pd.Series, options: Options) -> bool:
    return values.is_numeric(column) if options.task == "regression" else _are_fractions(column)


def _may_be_labels(cells: np.ndarray) -> bool:
    if not cells.any() or not values.is_mostly_distinct(cells):
        return bool(cells.any())
    words = [word.strip(" []'") for cell in cells for word in re.split("[;|,]", cell)]
    return len(words) > len(cells) and not values.is_mostly_distinct(np.array(words, object))


def _separator(cells: np.ndarray) -> str | None:
    """What parts labels in a cell. They must recur: "Science, Technology" may be one class."""
    distinct = set(cells) - {""}
    for separator in ";|, ":
        parts = [[part.strip() for part in cell.split(separator)] for cell in distinct]
        words = {word for row in parts for word in row}
        if max(map(len, parts), default=0) < 2 or len(words) == sum(map(len, parts)):
            continue
        if separator == " " and not all(map(str.isdecimal, words)):
            continue
        is_hierarchy = not {row[0] for row in parts} & {word for row in parts for word in row[1:]}
        is_plain = separator in ";|" and (
            not is_hierarchy or len(words & distinct) > len(words) / 2
        )
        if is_plain or words <= distinct or (len(words) < len(distinct) and not is_hierarchy):
            return separator
    return None


def _repeat_but_for(nodes: NodeTable, columns: list[int]) -> bool:
    """Whether ids repeat, on rows that differ in nothing but their labels."""
    if not (repeats := nodes.repeated()).any():
        return False
    others = [k for k in nodes.frame if k not in (*columns, *nodes.table.row_labels)]
    rows = set(zip(*(values.texts(nodes.frame[k][repeats]) for k in others), strict=True))
    return len(rows) == len(set(nodes.ids[repeats]))


def _are_flags(nodes: NodeTable, columns: list[int]) -> bool:
    words = {"0", "1", "true", "false", *values.MISSING}
    return all(cell.lower() in words for k in columns for cell in set(values.texts(nodes.frame[k])))


def _flags(nodes: NodeTable, columns: list[int]) -> np.ndarray:
    flags = np.stack([values.numbers(nodes.table, nodes.frame[k], "") for k in columns], axis=1)
    missing = np.isnan(flags)
    if (partly := missing & ~missing.all(axis=1, keepdims=True)).any() and (flags == 0).any():
        row, column = np.argwhere(partly)[0]
        raise InputError(
            f"{nodes.table.where(nodes.frame.index[row], columns[column])}: the label is missing. "
            "Write 0 or 1, or leave all of the node's labels blank."
        )
    return np.where(missing.all(axis=1, keepdims=True), -1, np.nan_to_num(flags)).astype(np.int32)


def _as_flags(column: pd.Series) -> np.ndarray | None:
    """Reads lists that are vectors of 0 and 1."""
    if not lists.hold_numbers(column):
        return None
    rows = [
        lists.words(cell.replace(" ", ",") if isinstance(cell, str) else cell) for cell in column
    ]
    width = max(map(len, rows))
    rows = [row if any(row) else ["-1"] * width for row in rows]
    if width < 2 or any(len(row) != width for row in rows):
        return None
    flags = pd.DataFrame(rows).apply(pd.to_numeric, errors="coerce").to_numpy()
    return flags.astype(np.int32) if np.isin(flags, (-1, 0, 1)).all() else None
