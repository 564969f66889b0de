"""LINQS: `.content` has lines of id, features and class; `.cites` has lines of cited and citing."""

from pathlib import Path

import numpy as np

from jgcn.common.errors import InputError
from jgcn.data import text
from jgcn.data.raw import RawData
from jgcn.data.readers import lines


def read(content: Path, cites: Path) -> RawData:
    notes: list[str] = []
    numbers, ids, rows, labels = [], [], [], []
    for number, line in text.numbered_lines(content, notes):
        separator = "\t" if "\t" in line else " "
        node_id, found, rest = line.strip().partition(separator)
        if not found:
            raise InputError(
                f"{content}, line {number}: expected an id, features and a class. If the file is "
                "cut short, download it again."
            )
        row, _, label = rest.rpartition(separator)
        numbers.append(number)
        ids.append(node_id.strip())
        rows.append(row)
        labels.append(label.strip())
    if not ids:
        raise InputError(f"{content} lists no nodes. Download it again.")

    features = lines.dense_rows(content, numbers, rows, None)
    indices = lines.index_ids(content, numbers, ids)
    data = lines.graph_of(content, cites, text.numbered_lines(cites, notes), indices)
    data.features, data.labels = features, np.array(labels, object)
    data.notes += notes
    return data
