"""Geom-GCN's two text files, and the split files beside them."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.data import limits, matrices, text
from jgcn.data.arrays import Archive
from jgcn.data.raw import RawData, splits_from_masks
from jgcn.data.readers import lines

EDGES = "out1_graph_edges.txt"
NODES = "out1_node_feature_label.txt"


def read(nodes: Path, edges: Path, trained_width: int = 0) -> RawData:
    notes: list[str] = []
    header = ""
    records: list[tuple] = []
    for number, line in text.numbered_lines(nodes, notes):
        cells = [cell.strip() for cell in line.split("\t")]
        if not records and not header and not cells[0].isdecimal():
            header = line
        elif len(cells) != 3 or not re.fullmatch("[0-9]{1,18}", cells[0]):
            raise InputError(
                f"{nodes}, line {number}: expected a node number, features and a label, with tabs "
                "between. If the file is cut short, download it again."
            )
        else:
            records.append((int(cells[0]), number, *cells))
    if not records:
        raise InputError(f"{nodes} lists no nodes. Download it again.")
    _, numbers, ids, rows, labels = zip(*sorted(records), strict=True)

    declared = re.search(r"feature_amount:([0-9]{1,18})", header)
    features: matrices.Matrix
    if declared or _are_index_lists(rows):
        width = max(int(declared[1]) if declared else 0, trained_width)
        features = _from_index_lists(nodes, numbers, rows, width)
    else:
        features = lines.dense_rows(nodes, numbers, rows, ",")
    edge_lines = list(text.numbered_lines(edges, notes))
    has_header = bool(edge_lines) and not edge_lines[0][1].split()[0].isdecimal()
    data = lines.graph_of(
        nodes, edges, edge_lines[has_header:], lines.index_ids(nodes, numbers, ids)
    )
    data.features = features
    are_indices = all(re.fullmatch("-?[0-9]{1,9}", label) for label in labels)
    data.labels = np.array(list(map(int, labels))) if are_indices else np.array(labels, object)
    data.notes += notes

    splits = []
    for path in _split_files(nodes.parent):
        archive = Archive(path)
        masks = [archive[f"{part}_mask"] for part in ("train", "val", "test")]
        splits += splits_from_masks(str(path), masks, data.num_nodes)
    data.splits = splits
    return data


def _are_index_lists(rows: Sequence[str]) -> bool:
    """Index lists seldom repeat a value. If they are all equally long, they must also ascend."""
    sample = [row.split(",") if row else [] for row in rows[:200]]
    if not all(re.fullmatch("[0-9]{1,18}", cell) for cells in sample for cell in cells):
        return False
    values = [list(map(int, cells)) for cells in sample]
    if len(set(map(len, values))) > 1:
        return sum(len(set(row)) == len(row) for row in values) > 0.75 * len(values)
    return len(values[0]) > 1 and all(row == sorted(set(row)) for row in values)


def _from_index_lists(
    path: Path, numbers: Sequence[int], rows: Sequence[str], width: int
) -> scipy.sparse.csr_array:
    lists = []
    for number, row in zip(numbers, rows, strict=True):
        if not re.fullmatch(r"([0-9]{1,18}(, ?[0-9]{1,18})*)?", row):
            raise InputError(
                f"{path}, line {number}: expected feature indices with commas between, found "
                f"{row[:60]!r}. Correct the line."
            )
        lists.append(sorted({int(cell) for cell in row.split(",") if cell}))
    width = max(width, *(max(indices, default=-1) + 1 for indices in lists))
    limits.check_width(f"{path}: the features", width)
    columns = np.array([index for indices in lists for index in indices], np.int32)
    parts = np.ones(len(columns), np.float32), columns, np.cumsum([0, *map(len, lists)])
    return scipy.sparse.csr_array(parts, (len(rows), width))


def _split_files(folder: Path) -> list[Path]:
    """They lie beside the data or, in Geom-GCN's repository, in `splits/` two folders up."""
    found = list(folder.glob("*_split_*.npz"))
    if not found:
        folder = folder.resolve()
        shared = (folder.parent.parent / "splits").glob("*_split_*.npz")
        found = [path for path in shared if path.name.startswith(f"{folder.name}_split_")]
    return sorted(found, key=lambda path: (len(path.name), path.name))
