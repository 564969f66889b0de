"""Recognises dates in their usual spellings, and puts them in order."""

import re

import numpy as np
import pandas as pd

from jgcn.common.errors import InputError
from jgcn.data.tables import values
from jgcn.data.tables.base import Table

_MONTH = r"(jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}\.?"
_DAY, _YEAR = r"[0-3]?\d(st|nd|rd|th|\.)?", r"(\d{4}|\d\d)"
_YEAR_LAST = rf"([0-3]?\d)([-/]|\. ?)([0-3]?\d)[-/.] ?{_YEAR}"
_SPELLINGS = (
    _YEAR_LAST,
    r"\d{4}([-/年]|\. ?)[01]?\d([-/月]|\. ?)[0-3]?\d[日.]?",
    rf"{_DAY}[-/ ]?{_MONTH}[-/, ]*{_YEAR}",
    rf"{_MONTH}[-/ ]{_DAY}[-/, ]+{_YEAR}",
    rf"{_MONTH} {_DAY} \d\d:\d\d.* \d{{4}}",
    r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])",
)
_WEEKDAY = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DATE = re.compile(rf"(?i){_WEEKDAY}({'|'.join(_SPELLINGS)})([T ,_].*)?")


def are_dates(column: pd.Series) -> bool:
    """Whether the filled cells are dates. A few may be words, such as "pending"."""
    cells = values.texts(column.iloc[:: 1 + len(column) // 2000])
    found = [bool(_DATE.fullmatch(cell)) for cell in cells if cell.lower() not in values.MISSING]
    return bool(found) and sum(found) / len(found) >= (1 if column.dtype.kind in "iuf" else 0.9)


def times(table: Table, column: pd.Series) -> np.ndarray:
    """Returns numbers or dates as floats that keep their order, with NaN for missing ones."""
    fix = "Write times as numbers, or year first as in 2024-01-31 or 2024-01-31T09:30."
    if values.is_numeric(column):
        return values.numbers(table, column, fix)
    cells = pd.Series(
        [None if c.lower() in values.MISSING else c for c in values.texts(column)], dtype=object
    )
    parsed = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
    others = cells[parsed.isna() & cells.str.fullmatch(_DATE).fillna(False).astype(bool)]
    parts = others.str.extract(f"^{_YEAR_LAST}").dropna()
    first, second = parts[0].astype(int), parts[2].astype(int)
    day_first = bool((first > 12).any() or parts[1].str.startswith(".").any())
    if day_first == (second > 12).any() and (first != second).any():
        others = others.drop(parts.index)  # Nothing says which number is the day.
    more = pd.to_datetime(others, format="mixed", dayfirst=day_first, utc=True, errors="coerce")
    parsed = pd.concat([parsed.drop(others.index), more]).sort_index()
    if (bad := (parsed.isna() & cells.notna()).to_numpy()).any():
        row = np.argmax(bad)
        raise InputError(
            f"{table.where(column.index[row], column.name)}: {cells[row]!r} is not a time that can "
            f"be read without guessing. {fix}"
        )
    return (parsed - parsed.min()).dt.total_seconds().to_numpy(np.float64)
