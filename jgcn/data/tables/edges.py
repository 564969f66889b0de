"""Reads an edge list in chunks, in time and memory linear in its length."""

import concurrent.futures
import contextlib
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from jgcn.common.errors import InputError
from jgcn.common.wording import listed
from jgcn.data import files
from jgcn.data.options import Options
from jgcn.data.tables import numbering, values
from jgcn.data.tables.base import Table, key
from jgcn.data.tables.layout import is_number

_SOURCES = (
    *("source", "src", "from", "sender", "source_id", "from_id", "FromNodeId", "node1", "id1"),
    *("start_id", "src_id", "vertex1"),
)
_TARGETS = (
    *("target", "dst", "to", "receiver", "target_id", "to_id", "ToNodeId", "node2", "id2"),
    *("end_id", "dest", "destination", "dst_id", "vertex2"),
)
_WEIGHTS = ("weight", "weights")
_ANY_WEIGHT = re.compile(".*weights?|w|wt|strength|sign|count|similarity|correlation")
NAMES = (*_SOURCES, *_TARGETS, *_WEIGHTS, "relation", "interaction", "predicate")


class EdgeList(NamedTuple):
    """Edges by their ends' ids.

    Attributes:
        ends: [edges, 2] of positions in `ids`.
        weights: also those that the user did not ask for, which may have NaN.
        is_guess: whether other columns could have been the ends.
    """

    ids: np.ndarray
    ends: np.ndarray
    weights: np.ndarray | None
    has_header: bool
    is_guess: bool

    @property
    def sure_ids(self) -> np.ndarray:
        """The ids, less those of a first row that may be a header: text that never recurs."""
        if self.has_header or len(self.ends) < 2 or any(map(is_number, self.ids[:2])):
            return self.ids
        return self.ids[2:] if self.ends[1:].min() == 2 == self.ends[0, 1] + 1 else self.ids


def read_edges(table: Table, options: Options, notes: list[str]) -> EdgeList:
    weight = _weight_column(table, options)
    asked = weight if options.weights else None
    columns, is_guess = _end_columns(table, options, asked, notes)
    weight = None if asked is None and weight in columns else weight
    used = (*columns, asked, table.lookup(_WEIGHTS), *table.row_labels)
    if unread := [name for k, name in enumerate(table.names) if k not in used]:
        notes.append(f"Columns of the edges that are not used: {listed(unread)}.")

    codes, spellings, weights = _scan(table, columns, weight, asked is not None)
    ids = np.array(values.cleaned(spellings), object)
    if ids.tolist() != spellings:  # Several spellings may now be one id.
        merged, ids = pd.factorize(ids)
        codes = merged.astype(np.int32)[codes]
    ends = codes.reshape(-1, 2)
    if len(ends) > 1 and (word := _total(ids, ends)):
        notes.append(f"Skipped the row {word!r} at the end of {table.path.name}.")
        ends = ends[:-1]
        ids, weights = ids[: ends.max() + 1], None if weights is None else weights[:-1]
    if not table.has_header and len(ends) > 8:
        ids, ends, weights = _without_first_row(table, ids, ends, weights, notes)
    first = ids[ends[0]] if len(ends) else ["", ""]
    if re.fullmatch(r"[(\[][^)\]]*", first[0]) and re.fullmatch(r"[^(\[]*[)\]],?", first[1]):
        raise InputError(
            f"{table.path} has brackets around its rows. Save it as CSV, without them."
        )
    if is_guess and len(ids) <= 3 and len(table.names) > 4:
        raise InputError(
            f"{table.path} looks like a matrix, but is not square: its first two columns hold only "
            f"{listed(ids)}. Give a row per edge, or name --source_column and --target_column."
        )

    def where(index: int) -> str:
        row, side = divmod(int(np.argmax(ends == index)), 2)
        return table.where(row, columns[side])

    values.check_ids(ids, where)
    if asked is None and weight is not None and weights is not None:
        weights = _unasked(table, weight, weights, len(ids), notes)
    return EdgeList(ids, ends, weights, table.has_header, is_guess)


def _without_first_row(
    table: Table, ids: np.ndarray, ends: np.ndarray, weights: np.ndarray | None, notes: list[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Drops a first row that counts the nodes and edges, or that is pandas' header `0,1`."""
    first = ids[ends[0]].tolist()
    is_counts = first[1] == str(len(ends) - 1) and first[0].isdecimal()
    if not is_counts and first != ["0", "1"]:
        return ids, ends, weights
    codes, kept = pd.factorize(ends[1:].ravel())
    counts_nodes = is_counts and 0 <= int(first[0]) - len(kept) <= len(kept) / 4
    is_above_names = len(kept) == len(ids) - 2 and not is_number(ids[-1])
    if counts_nodes or is_above_names:
        notes.append(f"Took the first row of {table.path.name}, {listed(first)}, as its header.")
        weights = None if weights is None else weights[1:]
        return ids[kept], codes.astype(np.int32).reshape(-1, 2), weights
    sources = pd.to_numeric(ids[ends[:9, 0]], errors="coerce")
    if first == ["0", "1"] and table.path.suffix == ".csv" and (np.diff(sources) < 0).any():
        notes.append(
            f"Warning: the first row of {table.path.name}, 0 and 1, was read as an edge. If it "
            "is pandas' header, delete it."
        )
    return ids, ends, weights


def _total(ids: np.ndarray, ends: np.ndarray) -> str | None:
    """The word on a last row of totals. It is on no other row, and beside a blank or a number."""
    for end, other in (ends[-1], ends[-1, ::-1]):
        is_sum = not ids[other] or is_number(ids[other])
        if ids[end].lower().rstrip(":") in values.TOTALS and is_sum and end > ends[:-1].max():
            return str(ids[end])
    return None


def _weight_column(table: Table, options: Options) -> int | None:
    """The one asked for, or else one that may say that a row is no edge."""
    has_third = not table.has_header and len(table.names) > 2
    if options.weights:
        if has_third and options.weights in _WEIGHTS:
            return 2
        return table.find(options.weights, "--weight_column")
    if has_third:
        usual = 2 if len(table.names) <= 4 else None
    else:
        named = (k for k, name in enumerate(table.names) if _ANY_WEIGHT.fullmatch(key(name)))
        usual = next(named, None) if table.lookup(_WEIGHTS) is None else table.lookup(_WEIGHTS)
    return usual if usual is not None and values.is_numeric(_top(table)[usual]) else None


def _unasked(
    table: Table, column: int, weights: np.ndarray, nodes: int, notes: list[str]
) -> np.ndarray | None:
    """The weights of a column that the user did not name, if that is what it holds."""
    if not (weights < 0).any() and not np.isnan(weights).any():
        notes.append(
            f"Edges are unweighted. To weight them, add --weight_column={table.names[column]}."
        )
    # Without a name, whole numbers from 0 may be times or types, unless most pairs have a row.
    are_numbers = (weights < 0).any() or (np.floor(weights) < weights).any()
    return weights if table.has_header or are_numbers or 4 * len(weights) > nodes**2 else None


def _top(table: Table) -> pd.DataFrame:
    empty = pd.DataFrame(columns=range(len(table.names)))
    return next(table.chunks(()), empty).iloc[:100_000]


def _end_columns(
    table: Table, options: Options, weight: int | None, notes: list[str]
) -> tuple[list[int], bool]:
    ends = [
        table.find(asked, flag) if asked else table.lookup(usual)
        for asked, flag, usual in (
            (options.source_column, "--source_column", _SOURCES),
            (options.target_column, "--target_column", _TARGETS),
        )
    ]
    taken = (*ends, weight, table.lookup(_WEIGHTS))
    spare = [k for k in range(len(table.names)) if k not in (*taken, *table.row_labels)]
    if len(spare) > 2 and key(table.names[spare[0]]) in ("id", "edgeid", "index"):
        del spare[0]
    if len(spare) < ends.count(None) or (ends[0] is not None and ends[0] == ends[1]):
        raise InputError(
            f"{table.path} needs two columns of node ids, for where edges start and end. Part them "
            "by commas, semicolons, tabs or spaces, and name them with --source_column and "
            "--target_column."
        )
    is_guess = None in ends and len(spare) > ends.count(None)
    top = _top(table) if is_guess and ends == [None, None] else None
    other = None if top is None else _other_column(top, spare[:3])
    spare = [k for k in spare if k != other]
    source, target = (spare.pop(0) if end is None else end for end in ends)
    # Without a header, a third column of other numbers than the ids is the usual weight.
    is_usual = top is not None and not table.has_header and other is None and len(spare) < 3
    if is_usual and top is not None:
        is_usual = _overlap(*(set(values.texts(top[k])) for k in (target, spare[0]))) < 0.5
    if is_guess and not is_usual:
        lists = "" if table.has_header else ", or call the file .adjlist if it lists neighbours"
        notes.append(
            f"Warning: edges were taken to run from {table.names[source]!r} to "
            f"{table.names[target]!r}. If they do not, give --source_column and --target_column"
            f"{lists}."
        )
    return [source, target], is_guess


def _overlap(one: set[str], other: set[str]) -> float:
    return len(one & other) / max(len(one | other), 1)


def _other_column(top: pd.DataFrame, columns: list[int]) -> int | None:
    """Of three columns, a type, a time or a number that stands before or between the ends."""
    cells = {k: set(values.texts(top[k])) for k in columns}
    for k in columns[:2]:
        one, other = (cells[j] for j in columns if j != k)
        is_apart, shared = not cells[k] & (one | other), _overlap(one, other)
        is_type = len(cells[k]) < min(len(one), len(other)) and not values.is_numeric(top[k])
        counts = (
            top[k].dtype.kind == "i"
            and (top[k].diff()[1:] == 1).all()
            and len(top) > 1.5 * len(one | other)
        )
        if (is_apart and is_type and shared > 0.2) or (
            k == columns[0] and (is_apart or counts) and shared > 0.5 and len(one) > 10
        ):
            return k
    return None


def _scan(
    table: Table, columns: list[int], weight: int | None, is_asked: bool
) -> tuple[np.ndarray, list, np.ndarray | None]:
    """Returns each end's position among the ids as spelt, those ids, and the weights."""

    def scan(numbers: numbering.ByHash | numbering.ByValue, text_type: str) -> tuple:
        codes, weights = [np.zeros(0, np.int32)], [np.zeros(0)]
        with concurrent.futures.ThreadPoolExecutor(1) as parser:
            chunks = table.chunks(columns, text_type)
            ahead = parser.submit(next, chunks, None)  # Parsing takes about as long as numbering.
            while (frame := ahead.result()) is not None:
                ahead = parser.submit(next, chunks, None)
                codes.append(numbers.add([frame[column].to_numpy() for column in columns]))
                if weight is not None:
                    weights.append((_weights if is_asked else _signs)(table, frame[weight]))
        return (
            np.concatenate(codes),
            numbers.distinct(),
            None if weight is None else np.hstack(weights),
        )

    for text_type in ("S16", "S48"):
        with contextlib.suppress(numbering.Unsuitable):
            return scan(numbering.ByHash(), text_type)
    with files.reading(table.path, TypeError):  # Parquet's lists cannot be ids.
        return scan(numbering.ByValue(), "O")


def _signs(table: Table, column: pd.Series) -> np.ndarray:
    """Weights that are not used need only show their sign, so no cell is refused."""
    if column.dtype.kind not in "biuf":
        column = pd.Series(values.texts(column)).str.normalize("NFKC")
        column = column.str.replace(",", ".").str.replace("−", "-")
    return pd.to_numeric(column, errors="coerce").to_numpy(np.float64)


def _weights(table: Table, column: pd.Series) -> np.ndarray:
    fix = "Give every edge a weight of 0 or more, or leave out --weight_column."
    weights = values.finite_numbers(table, column, fix)
    if (weights < 0).any():
        first = np.argmax(weights < 0)
        where = table.where(column.index[first], column.name)
        raise InputError(f"{where}: the weight {weights[first]:g} is negative. {fix}")
    return weights
