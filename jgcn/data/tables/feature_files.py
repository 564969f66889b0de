"""Reads features that come in a file of their own: `.npy`, sparse `.npz` or JSON."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd

from jgcn.data import arrays, files, limits, text
from jgcn.data.raw import count, dense, listed
from jgcn.data.tables import values
from jgcn.errors import InputError


def kind_of(path: Path) -> str:
    """Returns "array", "json" or "table"."""
    start = files.read_bytes(path, 64)
    if start.startswith((arrays.NPY_MAGIC, arrays.ZIP_MAGIC)) and path.suffix != ".xlsx":
        return "array"
    return "json" if re.match(rb"[\xef\xbb\xbf\xff\xfe\0\s]*[{[]", start) else "table"


def read_array(path: Path) -> np.ndarray:
    if files.read_bytes(path, 4) == arrays.ZIP_MAGIC:
        matrix = arrays.Archive(path).matrix()
    else:
        matrix = arrays.read_npy(path)
    features = dense(f"{path}: the features", matrix[:, None] if matrix.ndim == 1 else matrix)
    if not (is_finite := np.isfinite(features)).all():
        row, column = np.unravel_index(np.argmin(is_finite), features.shape)
        raise InputError(
            f"{path}, row {row}, column {column} (counted from 0): the value is "
            f"{features[row, column]}. Features must be finite in float32, so replace such values."
        )
    return features


def read_index_lists(path: Path, notes: list[str]) -> dict[str, list[int]]:
    """Reads JSON that maps each id to the indices of its features that are 1."""
    content = text.read_text(path, notes)
    with files.reading(path, RecursionError):
        pairs = json.loads(content, object_pairs_hook=tuple)
    fix = 'Write it like {"a": [0, 7], "b": [3]}.'
    if not isinstance(pairs, tuple):
        raise InputError(f"{path} must map each node id to its feature indices. {fix}")
    lists: dict[str, list[int]] = {}
    for node_id, (_, indices) in zip(values.cleaned(name for name, _ in pairs), pairs, strict=True):
        if not isinstance(indices, list) or not all(
            type(i) is int and 0 <= i < 2**31 for i in indices
        ):
            raise InputError(
                f"{path}: the entry {node_id!r} is not a list of indices from 0. {fix}"
            )
        if lists.setdefault(node_id, indices) is not indices:
            raise InputError(
                f"{path}: the id {node_id!r} is there twice. Give each node one entry."
            )
    return lists


def from_index_lists(
    path: Path, lists: dict[str, list[int]], ids: pd.Index, width: int | None, notes: list[str]
) -> np.ndarray:
    """Returns [nodes, width] of 0 and 1. Without a `width`, the largest index sets it."""
    needed = 1 + max((max(indices, default=-1) for indices in lists.values()), default=-1)
    width = needed if width is None else width
    limits.check_dense(f"{path}: the features", (len(ids), width), "Number them without gaps.")
    features = np.zeros((len(ids), width), np.float32)
    absent = []
    for row, node_id in zip(features, ids, strict=True):
        if node_id in lists:
            row[[index for index in lists[node_id] if index < width]] = 1
        else:
            absent.append(node_id)
    if len(absent) == len(ids):
        raise InputError(
            f"{path} names none of the nodes, such as {listed(absent[:3])}. Use the same ids."
        )
    if absent:
        notes.append(
            f"Warning: the features of {count(len(absent), 'node')} are not listed, and count as "
            f"0: {listed(absent, 3)}."
        )
    if extra := len(lists) + len(absent) - len(ids):
        notes.append(f"Dropped the features of {count(extra, 'unknown node')} in {path.name}.")
    if needed > width:
        notes.append(
            f"Warning: dropped feature indices from {width} up, which training did not see."
        )
    return features
