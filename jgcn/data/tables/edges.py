"""Reads an edge list in chunks, in time and memory linear in its length."""

import concurrent.futures
import contextlib
import re

import numpy as np
import pandas as pd

from jgcn.common.errors import InputError
from jgcn.common.wording import listed
from jgcn.data import files
from jgcn.data.notes import Caution
from jgcn.data.options import Options
from jgcn.data.schema import Role
from jgcn.data.tables import edge_facts, late_headers, numbering, values
from jgcn.data.tables.base import Table, key
from jgcn.data.tables.edge_list import EdgeList
from jgcn.data.tables.layout import is_number

SOURCES = (
    *("source", "src", "from", "sender", "source_id", "from_id", "FromNodeId", "node1", "id1"),
    *("start_id", "src_id", "vertex1"),
)
TARGETS = (
    *("target", "dst", "to", "receiver", "target_id", "to_id", "ToNodeId", "node2", "id2"),
    *("end_id", "dest", "destination", "dst_id", "vertex2"),
)
_WEIGHTS = ("weight", "weights")
_ANY_WEIGHT = re.compile(".*weights?|w|wt|strength|sign|count|similarity|correlation")
NAMES = (*SOURCES, *TARGETS, *_WEIGHTS, "relation", "interaction", "predicate")


def read_edges(table: Table, options: Options, notes: list[str]) -> EdgeList:
    weight = _weight_column(table, options)
    asked = weight if options.weights else None
    columns, is_guess = _end_columns(table, options, asked, notes)
    weight = None if asked is None and weight in columns else weight
    roles = dict.fromkeys(table.row_labels, Role.ROW_NUMBER)
    roles |= {} if asked is None else {asked: Role.WEIGHT}
    roles |= {columns[0]: Role.SOURCE, columns[1]: Role.TARGET}

    codes, spellings, weights, others = _scan(table, columns, weight, asked is not None)
    ids = np.array(values.cleaned(spellings), object)
    if ids.tolist() != spellings:  # Several spellings may now be one id.
        merged, ids = pd.factorize(ids)
        codes = merged.astype(np.int32)[codes]
    schemas = (table.schema("edges", roles, otherwise=Role.OF_EDGES),)
    by_position = {str(k): column for k, column in others.items()}
    edges = EdgeList(
        ids, codes.reshape(-1, 2), weights, by_position, schemas, table.is_header_open, is_guess
    )
    if len(edges.ends) > 1 and (word := _total(edges.ids, edges.ends)):
        notes.append(f"Skipped the row {word!r} at the end of {table.path.name}.")
        edges = edges.take(slice(-1))
    edges = late_headers.below_counts_or_numbers(edges, table.path, notes)
    _check_ends(table, edges, columns)
    edges = _with_facts(table, edges, roles, options, notes)
    if asked is None and weight is not None and edges.weights is not None:
        return edges._replace(weights=_unasked(table, weight, edges.weights, len(edges.ids), notes))
    return edges


def _with_facts(
    table: Table, edges: EdgeList, roles: dict[int, Role], options: Options, notes: list[str]
) -> EdgeList:
    """Its columns are named by their positions so far."""
    facts = edge_facts.read(table, {int(k): c for k, c in edges.columns.items()}, options, notes)
    schema = table.schema("edges", facts.roles | roles, otherwise=Role.OF_EDGES)
    return edges._replace(
        columns=facts.columns,
        schemas=(schema._replace(has_header=edges.schemas[0].has_header),),
        types=facts.types,
        times=facts.times,
        end_types=facts.end_types,
        is_undirected=facts.is_undirected,
    )


def _check_ends(table: Table, edges: EdgeList, columns: list[int]) -> None:
    ids, ends, is_guess = edges.ids, edges.ends, edges.is_guess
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
    if is_guess and table.has_header and len(table.names) > 4 and _is_no_graph(edges):
        raise InputError(
            f"{table.path}: no two of its columns look like the ends of edges. Give a column to "
            "each end, and name them with --source_column and --target_column."
        )

    def where(index: int) -> str:
        row, side = divmod(int(np.argmax(ends == index)), 2)
        return table.where(row, columns[side])

    values.check_ids(ids, where)


def _is_no_graph(edges: EdgeList) -> bool:
    """Whether each end is one value throughout, or else a new one on every row."""
    rows = len(edges.ends)
    sizes = [np.count_nonzero(np.bincount(side)) for side in edges.ends.T]
    return rows > 2 and set(sizes) <= {1, rows} and sum(sizes) == len(edges.ids)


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
    names = table.names
    ends = [
        table.find(asked, flag) if asked else table.lookup([*filter(neo4j.search, names), *usual])
        for asked, flag, usual, neo4j in (
            (options.source_column, "--source_column", SOURCES, re.compile(":START_ID")),
            (options.target_column, "--target_column", TARGETS, re.compile(":END_ID")),
        )
    ]
    taken = (*ends, weight, table.lookup(_WEIGHTS))
    spare = [k for k in range(len(table.names)) if k not in (*taken, *table.row_labels)]
    if len(spare) > 2 and key(table.names[spare[0]]) in ("id", "edgeid", "index"):
        del spare[0]
    if len(spare) < ends.count(None) or (ends[0] is not None and ends[0] == ends[1]):
        raise InputError(
            f"{table.path} needs two columns of node ids, for where edges start and end. Part them "
            "by commas, semicolons, tabs or spaces, or give --delimiter; and name them with "
            "--source_column and --target_column."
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
            Caution.of(
                f"edges were taken to run from {table.names[source]!r} to "
                f"{table.names[target]!r}. If they do not, give --source_column and --target_column"
                f"{lists}."
            )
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
) -> tuple[np.ndarray, list, np.ndarray | None, dict[int, np.ndarray]]:
    """Returns each end's position among the ids as spelt, those ids, the weights and the rest."""
    others = [k for k in range(len(table.names)) if k not in (*columns, *table.row_labels)]

    def scan(numbers: numbering.ByHash | numbering.ByValue, text_type: str) -> tuple:
        codes, weights = [np.zeros(0, np.int32)], [np.zeros(0)]
        rest: dict[int, list[np.ndarray]] = {k: [] for k in others}
        with concurrent.futures.ThreadPoolExecutor(1) as parser:
            chunks = table.chunks(columns, text_type)
            ahead = parser.submit(next, chunks, None)  # Parsing takes about as long as numbering.
            while (frame := ahead.result()) is not None:
                ahead = parser.submit(next, chunks, None)
                codes.append(numbers.add([frame[column].to_numpy() for column in columns]))
                for k, parts in rest.items():
                    parts.append(frame[k].to_numpy())
                if weight is not None:
                    weights.append((_weights if is_asked else _signs)(table, frame[weight]))
        return (
            np.concatenate(codes),
            numbers.distinct(),
            None if weight is None else np.hstack(weights),
            {k: np.concatenate(parts) for k, parts in rest.items() if parts},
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
