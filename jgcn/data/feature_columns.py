"""Which features came from which of the user's columns."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.common.wording import listed
from jgcn.data import matrices

ARRAY = "features"  # In `keep_columns`: all that come from no table.


class Column(NamedTuple):
    """`step` is its part of the encoding's plan. A feature of an array has none, and a number."""

    name: str
    features: range
    step: Mapping[str, Any] | None = None


def columns_of(encoding: Mapping[str, Any], width: int) -> list[Column]:
    """The tables' columns, and then each further feature as "feature 1", "feature 2", …"""
    columns, start = [], 0
    for plan in encoding.get("columns", {}).values():
        for step in plan:
            columns.append(Column(step["name"], range(start, start + _width(step)), step))
            start = columns[-1].features.stop
    if encoding.get("num_features", width) != width or start > width:  # They were replaced since.
        columns, start = [], 0
    return columns + [
        Column(f"feature {k - start + 1}", range(k, k + 1)) for k in range(start, width)
    ]


def unkept(columns: list[Column], names: Sequence[str]) -> list[Column]:
    """All but those that `keep_columns` names."""
    known = {column.name.casefold() for column in columns} | {ARRAY}
    if unknown := [name for name in names if name.casefold() not in known]:
        raise InputError(
            f"--keep_columns names {unknown[0]!r}, which is no feature. The features are "
            f"{listed([column.name for column in columns], 30)}."
        )
    kept = {name.casefold() for name in names}
    return [
        column
        for column in columns
        if column.name.casefold() not in kept and (column.step or ARRAY not in kept)
    ]


def features_of(columns: list[Column]) -> list[int]:
    return [index for column in columns for index in column.features]


def blanked_names(encoding: Mapping[str, Any]) -> list[str]:
    """Of the features of an array that loading has set to 0."""
    indices = set(encoding.get("blanked_features", ()))
    columns = columns_of(encoding, encoding["num_features"]) if indices else ()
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
