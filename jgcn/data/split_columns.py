"""Finds a split among the nodes' columns or attributes."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jgcn.common.errors import InputError
from jgcn.data.dataset import Split

PARTS = (
    ("train", "training", "trn"),
    ("valid", "val", "validation", "validate", "dev", "eval", "evaluation"),
    ("test", "testing", "tst", "holdout", "heldout"),
)
_WORDS = frozenset(word for words in PARTS for word in words)
_NO_PART = ("", "na", "nan", "null", "none", "n", "unlabelled", "unlabeled", "unknown", "predict")
_USUAL_NAME = re.compile("(data)?(split|set|subset|partition|part|fold|role|usage|stage|phase)")
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


class Found(NamedTuple):
    """The columns that hold a split, and a function that reads them as row numbers."""

    columns: list[int]
    read: Callable[[], Split]


def find(
    names: Sequence[str],
    cells: Callable[[int], np.ndarray],
    may_name_parts: Callable[[int], bool],
    where: Callable[[int, int], str],
) -> Found | None:
    """Each of the functions takes a column's position among `names`.

    Args:
        names: of the columns that may hold a split.
        cells: gives a column as text.
        may_name_parts: whether a column is worth reading whole.
        where: names a row of a column, for a message.
    """
    keys = [_key(name) for name in names]
    for k in sorted(range(len(names)), key=lambda k: keys[k] != "split"):
        if keys[k] == "split" or (may_name_parts(k) and _names_parts(keys[k], cells(k))):
            return Found([k], functools.partial(_by_name, k, cells(k), where))
    masks = [_mask_column(keys, words) for words in PARTS]
    found = [column for column in masks if column is not None]
    # On its own, `test` may be a score, and `is_valid` something else.
    if not found or (len(found) == 1 and keys[found[0]] in (*_WORDS, "isvalid", "isdev")):
        return None
    return Found(found, functools.partial(_by_masks, masks, cells, where))


def named(name: str, cells: Callable[[int], np.ndarray], where: Callable[[int, int], str]) -> Found:
    """As `find`, for the one column that the user has named."""
    usual = find([name], cells, lambda _: True, where)
    return usual or Found([0], functools.partial(_by_name, 0, cells(0), where))


def has_parts(cells: np.ndarray) -> bool:
    return any(_key(cell) in _WORDS for cell in set(cells))


def _key(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def _names_parts(name: str, cells: np.ndarray) -> bool:
    words = {_key(cell) for cell in set(cells)}
    has_train, has_other = bool(words & set(PARTS[0])), bool(words & {*PARTS[1], *PARTS[2]})
    if _USUAL_NAME.fullmatch(name):
        return (has_train and has_other) or (bool(words & _WORDS) and words <= {*_WORDS, *_NO_PART})
    return has_train and has_other and words <= {*_WORDS, *_NO_PART}


def _mask_column(keys: list[str], words: Sequence[str]) -> int | None:
    forms = ("{}mask", "mask{}", "is{}", "{}flag", "{}")
    wanted = (form.format(word) for form in forms for word in words)
    return next((keys.index(name) for name in wanted if name in keys), None)


def _by_name(column: int, cells: np.ndarray, where: Callable[[int, int], str]) -> Split:
    parts = dict.fromkeys(_NO_PART, -1) | {w: k for k, words in enumerate(PARTS) for w in words}
    fix = (
        "is no part of a split. Write train, valid or test, or leave it blank; or ignore the "
        "column with --split=random."
    )
    found = _looked_up(column, cells, parts, where, fix)
    return _with_rest([np.flatnonzero(found == part) for part in range(3)], len(cells))


def _by_masks(
    columns: list[int | None], cells: Callable[[int], np.ndarray], where: Callable[[int, int], str]
) -> Split:
    flags = dict.fromkeys(_NO_PART, False) | _FLAGS
    fix = "is no mask. Write 0 or 1, or true or false; or ignore the column with --split=random."
    masks = [None if k is None else _looked_up(k, cells(k), flags, where, fix) for k in columns]
    parts = [np.zeros(0, int) if mask is None else np.flatnonzero(mask) for mask in masks]
    return _with_rest(parts, next(len(mask) for mask in masks if mask is not None))


def _with_rest(parts: list[np.ndarray], count: int) -> Split:
    """The rows in no part train if none does, and are for tests if all that are named train."""
    train, valid, test = parts
    rest = np.setdiff1d(np.arange(count), np.concatenate(parts))
    if not len(train):
        return Split(rest, valid, test)
    return Split(train, valid, test if len(valid) or len(test) else rest)


def _looked_up(
    column: int, cells: np.ndarray, meanings: dict, where: Callable[[int, int], str], problem: str
) -> np.ndarray:
    found = {cell: meanings.get(_key(cell)) for cell in dict.fromkeys(cells)}
    if (cell := next((cell for cell in found if found[cell] is None), None)) is not None:
        raise InputError(f"{where(int(np.argmax(cells == cell)), column)}: {cell!r} {problem}")
    return np.array([found[cell] for cell in cells])
