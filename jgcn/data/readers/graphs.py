"""Opens a graph in any format as a table of edges and, where it has them, a table of nodes."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.common.wording import listed
from jgcn.data import files, limits, text
from jgcn.data.notes import Caution
from jgcn.data.options import Options
from jgcn.data.raw import dense
from jgcn.data.readers import matrix_files
from jgcn.data.tables import edges, layout, stacked, values
from jgcn.data.tables.base import Table, key
from jgcn.data.tables.delimited import TextTable
from jgcn.data.tables.table import open_table

_SIGNS = {
    "xml": rb"\s*<(\?xml|!|graphml|gexf)",
    "json": rb'\s*\{\s*"(?!(source|src|from|target|dst|to)")',
    "pajek": rb"(?i)(\s*%.*\n)*\s*\*(vertices|network)\s",
    "gml": rb"((#|Creator|Version).*\n|\s)*graph\s*\[",
    "edgelist": rb"(#.*\n)*[^\s,]+[ \t,][^\s,]+[ \t,]\{('.*)?\}\r?(\n|$)",
}
_SUFFIXES = {".adjlist": "adjlist", ".sif": "sif", ".gml": "gml"}
_MATLAB_NAMES = {
    "adjacency": ("network", "a", "adj", "adjacency", "w", "net", "homo", "g"),
    "features": ("features", "attributes", "x", "attrb", "attr", "fea", "feature", "feat"),
    "labels": ("group", "label", "labels", "gnd", "y", "class"),
}


class GraphFile(NamedTuple):
    """What a graph's file holds.

    Attributes:
        ids: every node, in the file's order, if the format lists them.
        nodes: their attributes, after a first column of ids. `features` and `labels` have its rows.
        first: for a matrix, what its format calls the first row. Its `edges` count from 0.
        end_types: of the edges' sources and targets, if the format says that they differ.
    """

    edges: Table
    ids: np.ndarray = np.zeros(0, object)
    nodes: Table | None = None
    features: Any = None
    labels: np.ndarray | None = None
    undirected: bool = False
    first: int | None = None
    end_types: tuple[str, str] | None = None


def open_graph(path: Path, options: Options, notes: list[str]) -> GraphFile:
    if matrix_files.is_matlab(path):
        return _from_matlab(path, notes)
    if matrix_files.is_matrix(path):
        matrix = matrix_files.read_matrix(path)
        if matrix_files.is_matrix_market(path):
            return _from_matrix(path, matrix, 1)
        if scipy.sparse.issparse(matrix) or matrix.ndim != 2 or _is_adjacency(matrix):
            return _from_matrix(path, matrix, 0)
        matrix = matrix.T if len(matrix) == 2 or len(matrix) == 3 < matrix.shape[1] else matrix
        return GraphFile(Table(path, pd.DataFrame(matrix), has_header=False))
    start = re.sub(rb"^(\xef\xbb\xbf|\xff\xfe|\xfe\xff)|\0", b"", files.read_bytes(path, 2**12))
    kinds = [_SUFFIXES.get(suffix.lower()) for suffix in path.suffixes[-2:]]
    kinds += [kind for kind, sign in _SIGNS.items() if re.match(sign, start.replace(b"\r", b"\n"))]
    if kind := next(filter(None, reversed(kinds)), None):
        return _from_markup(path, kind, options, notes)

    asked = (options.source_column, options.target_column, options.weights)
    is_declared = any(asked[:2]) or options.delimiter or options.header
    if not is_declared and (rows := _two_rows(path, start)) is not None:
        notes.append(
            f"Read {path.name} as an edge_index: sources in one row, and targets in the next."
        )
        return GraphFile(Table(path, pd.DataFrame(rows.T), has_header=False))
    own: list[str] = []
    table = open_table(path, "edges", options, (*asked, *edges.NAMES), own)
    if isinstance(table, TextTable) and not any(asked[:2]) and _lists_neighbours(table):
        notes.append(
            f"Read {path.name} as an adjacency list: each row has a node and its neighbours."
        )
        return _from_markup(path, "adjlist", options, notes)
    notes += own
    if isinstance(table, TextTable) and (parts := stacked.nodes_and_edges(table)):
        notes.append(f"Read the rows of {path.name} that have no ends as nodes.")
        nodes, links = parts
        return GraphFile(links, values.texts(nodes.read([0])[0]), nodes)
    if not any(asked[:2]) and (square := _from_square(table)):
        notes.append(f"Read {path.name} as an adjacency matrix.")
        return square
    konect = re.match(rb"% *(bip|sym)\b", start)
    if konect and konect[1] == b"bip":
        return GraphFile(table, end_types=("left", "right"))
    return GraphFile(table, undirected=bool(konect) and not options.takes_every_row)


def _from_markup(path: Path, kind: str, options: Options, notes: list[str]) -> GraphFile:
    from jgcn.data.readers import markup

    graph = markup.read(path, kind, notes)
    nodes = pd.DataFrame(
        [facts for _, facts in graph.nodes(data=True)], range(len(graph)), dtype=object
    )
    names = list(graph)
    if options.id_column in nodes:
        names = nodes.pop(options.id_column).tolist()
    ids = np.array(values.cleaned(names), object)
    spelling, rows = dict(zip(graph, ids, strict=True)), list(graph.edges(data=True))
    facts = pd.DataFrame([facts for *_, facts in rows], range(len(rows)), dtype=object)
    facts = facts.drop(
        columns=[
            name for name in facts if key(str(name)) in ("id", "networkxkey", "source", "target")
        ]
    )
    if "weight" in facts:  # NetworkX and Gephi leave out a weight of 1.
        facts["weight"] = facts["weight"].where(facts["weight"].notna(), 1)
    for k, name in enumerate(("source", "target")):
        facts.insert(k, name, pd.Series([spelling[row[k]] for row in rows], dtype=object))
    table = None
    if nodes.shape[1] or kind in ("xml", "gml", "pajek"):
        nodes = nodes.rename(columns={"id": "file_id"})
        nodes.insert(0, "id", pd.Series(ids, dtype=object))
        table = Table(path, nodes)
    return GraphFile(Table(path, facts), ids, table, undirected=not graph.is_directed())


def _from_matrix(path: Path, matrix: Any, first: int, names: np.ndarray | None = None) -> GraphFile:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"{path} holds {matrix.dtype} of shape {matrix.shape}. Give a square adjacency matrix "
            "of real numbers, or a row per edge."
        )
    entries = scipy.sparse.coo_array(
        matrix
        if scipy.sparse.issparse(matrix)
        else matrix.astype(np.result_type(matrix, np.float32))
    )
    limits.check_graph(path, 4 * matrix.shape[0], entries.nnz)
    if not np.isfinite(entries.data).all():
        raise InputError(
            f"{path}: the adjacency matrix holds NaN or infinity. Write 0 for no edge."
        )
    entries.eliminate_zeros()
    ends = [entries.row, entries.col] if names is None else [names[entries.row], names[entries.col]]
    frame = pd.DataFrame({"source": ends[0], "target": ends[1], "weight": entries.data})
    table = Table(path, frame)
    if names is None:
        return GraphFile(table, np.arange(matrix.shape[0]).astype(str).astype(object), first=first)
    return GraphFile(table, names)


def _from_matlab(path: Path, notes: list[str]) -> GraphFile:
    variables = matrix_files.matlab_variables(path)
    square = [name for name, m in variables.items() if m.shape[0] == m.shape[1] > 1]

    def take(role: str, names: list[str]) -> Any:
        found = [name for usual in _MATLAB_NAMES[role] for name in names if name.lower() == usual]
        if found or (role == "adjacency" and len(found := square) == 1):
            notes.append(f"Read the variable {found[0]!r} as the {role}.")
            return variables.pop(found[0])
        return None

    if (adjacency := take("adjacency", square)) is None:
        raise InputError(
            f"{path} holds {listed(list(variables)) or 'no matrix'}. Save the square adjacency "
            "matrix as 'network' or 'A'."
        )
    graph, size = _from_matrix(path, adjacency, 1), adjacency.shape[0]
    unread = [name for name, matrix in variables.items() if size not in matrix.shape]
    variables = {
        name: m if m.shape[0] == size else m.T
        for name, m in variables.items()
        if name not in unread
    }
    features, labels = take("features", list(variables)), take("labels", list(variables))
    columns = {"id": graph.ids}
    if labels is not None:
        rivals = [name for name in variables if name.lower() in _MATLAB_NAMES["labels"]]
        variables, unread = {k: v for k, v in variables.items() if k not in rivals}, unread + rivals
        labels = dense(f"{path}: the labels", labels)
        if labels.shape[1] == 1:
            columns["label"], labels = labels[:, 0], None
    for name, matrix in variables.items():
        if scipy.sparse.issparse(matrix) or matrix.shape[1] == size:
            unread.append(name)
        else:
            columns |= {
                f"{name}_{k + 1}" if matrix.shape[1] > 1 else name: c
                for k, c in enumerate(matrix.T)
            }
    if unread:
        notes.append(Caution.of(f"the variables {listed(unread)} of {path.name} were not read."))
    if scipy.sparse.issparse(features):
        features = scipy.sparse.csr_array(features)
    return graph._replace(
        nodes=Table(path, pd.DataFrame(columns)), features=features, labels=labels
    )


def _is_adjacency(matrix: np.ndarray) -> bool:
    """A few edges with a few columns are square too, so a small matrix must look the part."""
    if len(matrix) != matrix.shape[1] or len(matrix) < 3 or matrix.dtype.kind not in "biuf":
        return False
    is_flags = np.isin(matrix, (0, 1)).all()
    return bool(
        len(matrix) > 8 or is_flags or (matrix == matrix.T).all() or not matrix.diagonal().any()
    )


def _from_square(table: Table) -> GraphFile | None:
    """Reads an adjacency matrix, with or without its nodes' names above it and to its left."""
    width = len(table.names)
    if width < 3 or len(first := next(table.chunks([0]), ())) > width + 1 or not len(first):
        return None
    frame = table.read([0])
    top = values.cleaned(table.names if table.has_header else frame.iloc[0])
    body = frame if table.has_header else frame.iloc[1:]
    left, names = values.texts(body[0]).tolist(), None
    if len(left) == width - 1 and sorted(left) == sorted(top[1:]) and len(set(left)) == len(left):
        names, frame = left, body[[top.index(name, 1) for name in left]]
    elif len(left) == width - 1 and top == ["", *(f"V{k}" for k in range(1, width))]:  # R's.
        names, frame = left, body.iloc[:, 1:]
    elif len(body) == width and (table.has_header or top == list(map(str, range(width)))):
        names, frame = top, body
    if len(frame) != frame.shape[1] or not all(
        values.is_numeric(frame[k]) or not values.texts(frame[k]).any() for k in frame
    ):
        return None
    matrix = np.nan_to_num(
        np.stack([values.numbers(table, frame[k], "Write 0 for no edge.") for k in frame], 1)
    )
    if not (_is_adjacency(matrix) or names is left):
        return None
    is_counted = names is None or names == [f"V{k + 1}" for k in range(len(matrix))]  # R's names.
    return _from_matrix(table.path, matrix, 0, None if is_counted else np.array(names, object))


def _two_rows(path: Path, start: bytes) -> np.ndarray | None:
    """Reads the rows of a 2 × E `edge_index`, with pandas' header and index or without."""
    if not re.match(rb'["\s,;]*([0-9][0-9.e+]*"?[ \t,;]+"?){4}[0-9]', start):
        return None
    lines = text.read_text(path, []).replace(b'"', b"").strip(b"\n").split(b"\n", 3)
    rows = [
        re.split(rb"[ \t]*[,;\t ][ \t]*", line.strip(b" ").rstrip(b",;\t")) for line in lines[:3]
    ]
    skipped = int(not rows[0][0])
    if len(lines) == 3 and rows[0][skipped:] == [b"%d" % k for k in range(len(rows[0]) - skipped)]:
        rows = [row[skipped:] for row in rows[1:]]
    if len(rows) != 2:
        return None
    if len(rows[0]) != len(rows[1]):
        raise InputError(
            f"{path} has {len(rows[0]):,} sources and {len(rows[1]):,} targets. Save it again in "
            "full."
        )
    return np.char.decode(np.array(rows)).astype(object)


def _lists_neighbours(table: TextTable) -> bool:
    """Whether rows of many lengths each begin with another node."""
    rows = [row.cells for row in [*table.layout.titles, *table.layout.sample]]
    lengths = set(map(len, rows))
    is_list = len({row[0] for row in rows}) == len(rows) and len(lengths) > 2 and max(lengths) > 2
    heads, others = {row[0] for row in rows}, {cell for row in rows for cell in row[1:]}
    is_whole = all(cell.isdecimal() for cell in others) or (
        bool(heads & others) and not any(map(layout.is_number, others))
    )
    return is_list and is_whole and not table.has_header
