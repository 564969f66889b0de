"""Reads a table's cells as text, ids or numbers."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from jgcn.common.errors import InputError
from jgcn.data.labels import as_text
from jgcn.data.tables.base import Table

MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n", "-", "?"))

TOTALS = frozenset(("total", "totals", "grand total", "sum"))

_WORDS = {
    "true": "1",
    "false": "0",
    "inf": "1e999",
    "-inf": "-1e999",
    "infinity": "1e999",
    "-infinity": "-1e999",
}
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))[.,]0+")
_FRACTION = re.compile(r"-?[0-9]+[.,][0-9]*[1-9][0-9]*")
_ROUNDED = re.compile(r"[0-9]([.,][0-9]+)?[eE]\+[0-9]{2}")
_AS_SAVETXT = re.compile(r"-?[0-9]\.[0-9]{18}e\+(0[0-9]|1[0-4])")  # Exact, unlike 1E+12.
_SHORTENED = re.compile(r"[1-9](\.[0-9]+)?e\+(0[0-9]|1[0-4])")
_AS_FORMULA = re.compile(r'="(.*)"')
_EXPONENT = r"([eE][-+]?[0-9]+)?"
_WITH_POINT = re.compile(
    r"[-+]?(([1-9][0-9]{0,2}(,[0-9]{3})+|[0-9]+)(\.[0-9]*)?|\.[0-9]+)" + _EXPONENT
)
_WITH_COMMA = re.compile(
    r"[-+]?(([1-9][0-9]{0,2}(\.[0-9]{3})+|[0-9]+)(,[0-9]+)?|,[0-9]+)" + _EXPONENT
)


def cleaned(values: Iterable[object]) -> list[str]:
    """Undoes what spreadsheets do to names: padding, `="007"`, and `12.0` for `12`."""
    cells: list[Any] = values.tolist() if isinstance(values, np.ndarray) else list(values)
    texts = list(map(str.strip, cells if set(map(type, cells)) <= {str} else map(as_text, cells)))
    joined = "".join(texts)
    if not joined.isascii():
        texts = [
            unicodedata.normalize("NFC", t).replace("\xa0", " ").strip("\u200b ") for t in texts
        ]
    if '="' in joined:
        texts = [match[1] if (match := _AS_FORMULA.fullmatch(t)) else t for t in texts]
    if "e+" in joined:
        texts = [as_text(float(t)) if _AS_SAVETXT.fullmatch(t) else t for t in texts]
        texts = _without_exponents(texts)
    # Among ids such as 1.5, the id 1.0 is itself.
    if (".0" in joined or ",0" in joined) and not any(map(_FRACTION.fullmatch, texts)):
        texts = [match[1] if (match := _WHOLE.fullmatch(t)) else t for t in texts]
    return texts


def _without_exponents(texts: list[str]) -> list[str]:
    """R writes 100000 as 1e+05. What rounds does so from a million on, and all that are as long."""
    if not any(map(_SHORTENED.fullmatch, texts)):
        return texts
    longest = max([6, *(len(text) for text in texts if text.isdecimal())])
    whole = {t: as_text(float(t)) for t in set(texts) if _SHORTENED.fullmatch(t)}
    exact = {t: full for t, full in whole.items() if full.isdecimal() and len(full) <= longest}
    return [exact.get(text, text) for text in texts]


def _distinct(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Returns each cell's position among the distinct values, and those values."""
    try:
        return pd.factorize(column.to_numpy(object), use_na_sentinel=False)
    except TypeError:  # Lists cannot be hashed.
        return _distinct(
            column.map(
                lambda cell: str(cell.tolist() if hasattr(cell, "tolist") else cell), "ignore"
            )
        )


def texts(column: pd.Series) -> np.ndarray:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu":
        codes, distinct = pd.factorize(column.to_numpy())
        return np.array([*map(str, distinct.tolist())], object)[codes]
    cells = column.to_numpy(object)
    if pd.api.types.infer_dtype(cells, skipna=False) == "string" and len(set(cells[:100])) == 100:
        return np.array(cleaned(cells), object)  # Without repeats, hashing would save no work.
    codes, distinct = _distinct(column)
    return np.array(cleaned(distinct), object)[codes]


def check_ids(ids: np.ndarray, where: Callable[[int], str]) -> None:
    joined = "".join(ids.tolist())
    if ids.all() and "\n" not in joined and "+" not in joined:
        return
    for index, node_id in enumerate(ids):
        if not node_id:
            problem = (
                "the node id is missing. Fill it in, or if the file is cut short, save it again"
            )
        elif "\n" in node_id:
            problem = "the node id runs over several lines. Close its quote"
        elif "+" in node_id and _ROUNDED.fullmatch(node_id):
            problem = (
                f"the id {node_id!r} is in scientific notation, which loses digits. Save ids as "
                "text or as integers"
            )
        else:
            continue
        raise InputError(f"{where(index)}: {problem}.")


def is_mostly_distinct(cells: np.ndarray) -> bool:
    """Whether a column of text names its rows rather than groups them."""
    filled = cells[cells != ""]
    distinct = len(set(filled))
    return distinct > max(20, len(filled) / 2) or distinct >= max(4, 0.9 * len(filled))


def _bare(cell: str) -> str:
    """Drops signs of currency and spaces between thousands, and spells signs in ASCII."""
    cell = unicodedata.normalize("NFKC", _WORDS.get(cell.lower(), cell)).replace("−", "-")
    cell = re.sub(r"(?<=[0-9])[\s'’](?=[0-9]{3}(?![0-9]))|\s?[$€£¥]\s?", "", cell)
    cell = re.sub(r"^\((.*)\)$", r"-\1", cell)
    return re.sub(r"\s?%$", "e-2", cell)


def is_numeric(column: pd.Series) -> bool:
    """Whether most of the cells that are filled hold numbers."""
    if column.dtype.kind in "biufM":
        return column.dtype.kind != "M"
    filled = [
        _bare(cell)
        for cell in texts(column.iloc[:: 1 + len(column) // 2000])
        if cell.lower() not in MISSING
    ]
    parsed = sum(
        bool(_WITH_POINT.fullmatch(cell) or _WITH_COMMA.fullmatch(cell)) for cell in filled
    )
    return parsed > 0.7 * len(filled)


def numbers(table: Table, column: pd.Series, fix: str) -> np.ndarray:
    """Returns a column as floats, with NaN for missing values. Refuses what is ambiguous."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64)
    codes, distinct = _distinct(column)
    given = [as_text(cell).strip() for cell in distinct]
    cells = ["" if cell.lower() in MISSING else _bare(cell) for cell in given]

    def refuse(bad: np.ndarray, problem: str) -> InputError:
        first = np.argmax(bad)
        where = table.where(column.index[np.argmax(codes == first)], column.name)
        return InputError(f"{where}: {given[first][:60]!r} {problem}")

    point, comma = (
        np.array([not cell or bool(style.fullmatch(cell)) for cell in cells])
        for style in (_WITH_POINT, _WITH_COMMA)
    )
    if not (point | comma).all():
        raise refuse(~(point | comma), f"is not a number. {fix}")
    if not point.all() and not comma.all():
        rarer = point if point.sum() > comma.sum() else comma
        raise refuse(~rarer, "has another decimal mark than the rest of its column. Use only one.")
    has_commas = not point.all()
    if point.all() and comma.all():
        # Nothing in the column says whether 1,234 and 1.234 are near one or above a thousand.
        commas, points = (np.array([mark in cell for cell in cells]) for mark in ",.")
        doubtful = points & ~points.all() if table.has_semicolons else commas
        if doubtful.any():
            raise refuse(
                doubtful,
                "may have a decimal mark or a thousands separator. Save numbers "
                "without thousands separators, in a file with commas between fields and "
                "decimal points.",
            )
        has_commas = table.has_semicolons and bool(commas.any())
    if has_commas:
        cells = [cell.replace(".", "").replace(",", ".") for cell in cells]
    return np.array([float(cell.replace(",", "")) if cell else math.nan for cell in cells])[codes]


def finite_numbers(table: Table, column: pd.Series, fix: str, may_lack: bool = False) -> np.ndarray:
    """As `numbers`, but refuses infinity, and NaN unless `may_lack`."""
    values = numbers(table, column, fix)
    if (
        bad := (abs(values) > np.finfo(np.float32).max) | (np.isnan(values) & (not may_lack))
    ).any():
        first = np.argmax(bad)
        problem = "missing or NaN" if np.isnan(values[first]) else "infinite, or too large"
        raise InputError(
            f"{table.where(column.index[first], column.name)}: the value is {problem}. {fix}"
        )
    return values
