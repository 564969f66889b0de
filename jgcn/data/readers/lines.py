"""What the formats with a line per node, Geom-GCN and LINQS, have in common."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from jgcn.common.errors import InputError
from jgcn.common.wording import count
from jgcn.data import limits
from jgcn.data.raw import RawData


def index_ids(path: Path, numbers: Sequence[int], ids: Sequence[str]) -> dict[str, int]:
    indices: dict[str, int] = {}
    for index, node_id in enumerate(ids):
        if (first := indices.setdefault(node_id, index)) != index:
            raise InputError(
                f"{path}, line {numbers[index]}: the id {node_id!r} is already on line "
                f"{numbers[first]}. Give each node one line."
            )
    return indices


def dense_rows(
    path: Path, numbers: Sequence[int], rows: Sequence[str], separator: str | None
) -> np.ndarray:
    """Parses rows that hold equally many numbers."""
    width = len(rows[0].split(separator))
    limits.check_dense(f"{path}: the features", (len(rows), width))
    features = np.empty((len(rows), width), np.float32)
    for number, row, values in zip(numbers, rows, features, strict=True):
        cells = row.split(separator)
        if len(cells) != width:
            raise InputError(
                f"{path}, line {number}: {count(len(cells), 'feature')}, where the first node has "
                f"{width:,}. If the file is cut short, download it again."
            )
        try:
            with np.errstate(over="ignore"):
                values[:] = list(map(float, cells))
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}. Features must be numbers.") from None
        if not np.isfinite(values).all():
            raise InputError(f"{path}, line {number}: a feature is NaN or infinite. Replace it.")
    return features


def graph_of(
    source: Path, path: Path, lines: Iterable[tuple[int, str]], indices: dict[str, int]
) -> RawData:
    """Reads lines of two ids, and drops those that name an unknown node."""
    pairs, unknown, dangling = [], set(), 0
    for number, line in lines:
        ends = [end.strip() for end in line.strip().split("\t" if "\t" in line else None)]
        if len(ends) != 2:
            raise InputError(
                f"{path}, line {number}: expected two node ids, found {line[:60]!r}. If the file "
                "is cut short, download it again."
            )
        if missing := [end for end in ends if end not in indices]:
            unknown.update(missing)
            dangling += 1
        else:
            pairs.append([indices[end] for end in ends])
    senders, receivers = np.array(pairs, np.int32).reshape(-1, 2).T
    data = RawData(str(source), len(indices), senders, receivers)
    data.node_ids = np.array(list(indices), object)
    data.edge_source = str(path)
    data.dangling, data.unknown_ids = dangling, sorted(unknown)
    return data
