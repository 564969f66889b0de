"""Encodes columns as features, by a plan that is stored and used again on other graphs.

A plan is a list of JSON objects, one per column. Beside its `name`, each has one of:

- `mean` and `scale`, for numbers, and `fill` if a missing one is not taken for the mean;
- `length`, for vectors, and `fill` if some lack values;
- `indices`, for lists of indices: how many features there are, or the index of each;
- `categories`, for text, or `tags`, for lists of text;
- `words` and `idf`, for free text.

With `indicator`, one more feature marks the nodes that lack a value.
"""

import collections
import re
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.common.wording import count, listed
from jgcn.data import limits, spellings
from jgcn.data.notes import Caution
from jgcn.data.tables import lists, values
from jgcn.data.tables.base import Table

MAX_WORDS = 20_000
# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_WORD = r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W\u3040-\u30ff\u4e00-\u9fff]{2,}"

Step = dict[str, Any]
Plan = list[Step]


def fix(name: str) -> str:
    return f"Write a finite number or leave the cell blank, or add --exclude_columns={name}."


def fit_numbers(cells: np.ndarray) -> Step | str:
    if not len(known := cells[~np.isnan(cells)]):
        return "empty"
    is_flag = np.isin(known, (0, 1)).all()
    mean, scale = (0, 1) if is_flag else (known.mean(), np.ptp(known) and known.std())
    step: Step = {"mean": float(mean), "scale": float(scale or 1)}
    if is_flag:
        step["fill"] = float(known.mean())
    return step | {"indicator": True} if len(known) < len(cells) else step


def fit_lists(table: Table, column: pd.Series) -> Step:
    rows = _rows(table, column)
    filled = [row for row in rows if row is not None]
    is_tuple = str(column.iloc[0]).startswith("(") and len(set(map(len, filled))) == 1
    if lists.are_indices(filled) and not is_tuple:
        used = np.unique(np.concatenate(filled)).astype(int)
        # Far-flung numbers are codes, and only those in use get a feature.
        return {
            "indices": int(used[-1]) + 1 if used[-1] < 10_000 + 100 * len(used) else used.tolist()
        }
    length = collections.Counter(len(row) for row in filled if len(row)).most_common(1)[0][0]
    vectors = _vectors(table, column, rows, length)
    if not (missing := np.isnan(vectors)).any():
        return {"length": length}
    means = np.nansum(vectors, axis=0, dtype=np.float64) / np.maximum((~missing).sum(axis=0), 1)
    return {"length": length, "fill": means.tolist(), "indicator": True}


def fit_text(column: pd.Series) -> Step | str:
    from sklearn.feature_extraction.text import TfidfVectorizer

    # A word on one node says nothing of any other.
    vectorizer = TfidfVectorizer(token_pattern=_WORD, min_df=2, max_features=MAX_WORDS)
    try:
        vectorizer.fit(values.texts(column))
    except ValueError:
        return "no word that is on two nodes"
    return {"words": vectorizer.get_feature_names_out().tolist(), "idf": vectorizer.idf_.tolist()}


def encode(table: Table, frame: pd.DataFrame, plan: Plan, notes: list[str]) -> list[Any]:
    """Returns a dense or sparse block of [rows, features] for each step."""
    positions = {name: position for position, name in enumerate(table.names)}
    blocks = []
    for step in plan:
        name = step["name"]
        position = positions[name] if name in positions else table.lookup([name])
        if position is None:
            raise InputError(f"{table.path} has no column {name!r}, which training used. Add it.")
        kind = (
            _numbers
            if "mean" in step or "length" in step
            else _tf_idf
            if "words" in step
            else _multi_hot
        )
        blocks.append(kind(table, frame[position], step, notes))
    return blocks


def _numbers(table: Table, column: pd.Series, step: Step, notes: list[str]) -> np.ndarray:
    if "length" in step:
        cells = _vectors(table, column, _rows(table, column), step["length"])
    else:
        cells = values.finite_numbers(
            table, column, "Write a finite number, or leave the cell blank.", True
        )[:, None]
    mean, missing = step.get("mean", 0), np.isnan(cells)
    if missing.any():
        cells = np.where(missing, np.array(step.get("fill", mean)), cells)
        if not step.get("indicator"):
            notes.append(
                Caution.of(
                    f"column {step['name']!r} was full in training, and is missing on "
                    f"{count(missing.any(axis=1).sum(), 'node')}. They get "
                    f"{'its mean' if 'mean' in step else 'zeros'}."
                )
            )
    block = ((cells - mean) / step.get("scale", 1)).astype(np.float32)
    return (
        np.hstack([block, missing.any(axis=1, keepdims=True)]) if step.get("indicator") else block
    )


def _multi_hot(table: Table, column: pd.Series, step: Step, notes: list[str]) -> Any:
    rows: list[Any]
    if "indices" in step:
        rows = [[] if row is None else row.tolist() for row in _rows(table, column)]
    elif "tags" in step:
        rows = [list(filter(None, lists.words(cell))) for cell in column]
    else:
        cells, categories = values.texts(column), step["categories"]
        respelt = spellings.as_in_training(set(cells) - {""}, categories)
        rows = [[respelt[cell]] if cell else [] for cell in cells]
    known = next(step[kind] for kind in ("indices", "tags", "categories") if kind in step)
    known = range(known) if isinstance(known, int) else known
    items = np.array([item for row in rows for item in row], float if "indices" in step else object)
    codes = pd.Index(known, dtype=items.dtype).get_indexer(pd.Index(items, dtype=items.dtype))
    owners = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    if (unseen := codes < 0).any():
        notes.append(
            Caution.of(
                f"column {step['name']!r} has values that training did not see, on "
                f"{count(len(set(owners[unseen])), 'node')}. They count as blank: "
                f"{listed(pd.unique(items[unseen]), 3)}."
            )
        )
    return lists.multi_hot(owners, codes, (len(rows), len(known)))


def _tf_idf(table: Table, column: pd.Series, step: Step, notes: list[str]) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(token_pattern=_WORD, vocabulary=step["words"])
    vectorizer.idf_ = np.array(step["idf"])
    return scipy.sparse.csr_array(vectorizer.transform(values.texts(column)), dtype=np.float32)


def _rows(table: Table, column: pd.Series) -> list[np.ndarray | None]:
    rows = []
    for row, cell in column.items():
        try:
            rows.append(lists.numbers(cell))
        except ValueError:
            is_cut = bool(re.search(r"\s\.\.\.", str(cell)))
            problem = (
                "was saved shortened, with '...'. Save it whole, as Parquet or as .npy"
                if is_cut
                else "is not of finite numbers. Correct it"
            )
            raise InputError(f"{table.where(row, column.name)}: the list {problem}.") from None
    return rows


def _vectors(
    table: Table, column: pd.Series, rows: list[np.ndarray | None], length: int
) -> np.ndarray:
    limits.check_dense(f"{table.path}: the vectors", (len(rows), length))
    vectors = np.full((len(rows), length), np.nan, np.float32)
    for index, vector, row in zip(column.index, vectors, rows, strict=True):
        if row is not None and len(row):
            if len(row) != length:
                raise InputError(
                    f"{table.where(index, column.name)}: {count(len(row), 'number')}, where the "
                    f"vectors have {length:,}. Make them equally long."
                )
            vector[:] = row
    return vectors
