"""`FeatureBlock`: which features came from which of the user's columns."""

import enum
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.common.wording import listed
from jgcn.data import matrices
from jgcn.data.node_types import INDICATOR

ARRAY = "features"  # The name of the block that comes from no table.


class Kind(enum.StrEnum):
    NUMBER = "number"
    VECTOR = "vector"
    INDICES = "indices"
    TAGS = "tags"
    CATEGORIES = "categories"
    TEXT = "text"
    ARRAY = "array"
    EDGES = "edges"

    @classmethod
    def of(cls, step: Mapping[str, Any]) -> "Kind":
        """Of a column, by its step in an encoding's plan."""
        return next(kind for key, kind in _KEYS.items() if key in step)


_KEYS = {
    "mean": Kind.NUMBER,
    "length": Kind.VECTOR,
    "indices": Kind.INDICES,
    "tags": Kind.TAGS,
    "categories": Kind.CATEGORIES,
    "words": Kind.TEXT,
}


class FeatureBlock(NamedTuple):
    """A column of a table, or an array. `features` are its positions among all.

    `step` is a column's part of the encoding's plan.
    """

    name: str
    kind: Kind
    features: range
    step: Mapping[str, Any] = {}

    @property
    def is_column(self) -> bool:
        return self.kind != Kind.ARRAY


def blocks_of(encoding: Mapping[str, Any], width: int) -> tuple[FeatureBlock, ...]:
    """The tables' columns, and then all further features as one array."""
    if "node_types" in encoding:
        return _of_types(encoding["node_types"], width)
    blocks, start = [], 0
    for plan in encoding.get("columns", {}).values():
        for step in plan:
            features = range(start, start + _width(step))
            blocks.append(FeatureBlock(step["name"], Kind.of(step), features, step))
            start = features.stop
    if start < width:
        blocks.append(FeatureBlock(ARRAY, Kind.ARRAY, range(start, width)))
    return tuple(blocks)


def _of_types(encodings: Sequence[Any], width: int) -> tuple[FeatureBlock, ...]:
    """Those of a type that is not predicted have its name in front."""
    blocks, start = [], 0
    for index, (name, encoding) in enumerate(encodings):
        for block in blocks_of(encoding, encoding["num_features"]):
            features = range(start, start + len(block.features))
            prefix, start = f"{name}." if index else "", features.stop
            blocks.append(block._replace(name=prefix + block.name, features=features))
    marks = FeatureBlock(INDICATOR, Kind.CATEGORIES, range(start, width))
    return *blocks, marks


def columns_of(blocks: Sequence[FeatureBlock]) -> list[FeatureBlock]:
    """With the array cut into "feature 1", "feature 2", …"""
    singles = [
        FeatureBlock(f"{block.name[:-1]} {number}", Kind.ARRAY, range(position, position + 1))
        for block in blocks
        if not block.is_column
        for number, position in enumerate(block.features, 1)
    ]
    return [block for block in blocks if block.is_column] + singles


def check_kept(columns: list[FeatureBlock], names: Sequence[str]) -> None:
    known = {column.name.casefold() for column in columns} | {ARRAY}
    if unknown := [name for name in names if name.casefold() not in known]:
        raise InputError(
            f"--keep_columns names {unknown[0]!r}, which is no feature. The features are "
            f"{listed([column.name for column in columns], 30)}."
        )


def unkept(columns: list[FeatureBlock], names: Sequence[str]) -> list[FeatureBlock]:
    """All but those that `keep_columns` names."""
    kept = {name.casefold() for name in names}
    return [
        column
        for column in columns
        if column.name.casefold() not in kept and (column.is_column or ARRAY not in kept)
    ]


def features_of(columns: list[FeatureBlock]) -> list[int]:
    return [index for column in columns for index in column.features]


def edge_names(columns: list[FeatureBlock]) -> list[str]:
    return [column.name for column in columns if column.kind == Kind.EDGES]


def blanked_names(encoding: Mapping[str, Any]) -> list[str]:
    """Of the features of an array that loading has set to 0."""
    if "node_types" in encoding:
        return blanked_names(encoding["node_types"][0][1])
    indices = set(encoding.get("blanked_features", ()))
    columns = columns_of(blocks_of(encoding, encoding["num_features"])) if indices else ()
    return [column.name for column in columns if column.features[0] in indices]


def blanked(features: matrices.Matrix, indices: list[int]) -> matrices.Matrix:
    """With these features 0 on every node."""
    if not indices:
        return features
    kept = np.isin(np.arange(features.shape[1]), indices, invert=True).astype(features.dtype)
    if isinstance(features, np.ndarray):
        return features * kept + 0  # Which turns -0 into 0.
    return matrices.canonical(features @ scipy.sparse.diags_array(kept))


def _width(step: Mapping[str, Any]) -> int:
    if "mean" in step or "length" in step:
        return step.get("length", 1) + step.get("indicator", False)
    known = next(step[kind] for kind in ("indices", "tags", "categories", "words") if kind in step)
    return known if isinstance(known, int) else len(known)
