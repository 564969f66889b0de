"""Recognises dates in their usual spellings, and puts them in order."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from jgcn.common.errors import InputError
from jgcn.data.edge_table import UNIX_TIMES
from jgcn.data.tables import values
from jgcn.data.tables.base import Table, key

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
_BEGINNINGS = re.compile(
    "(edge|node|event)?(time|date|datetime|timestamp|ts|year|day)|unixtime|firstseen"
    "|(created|creation|opened|joined|signup|signedup|registered|published)(at|on|date|time)?"
)
_OTHER_EVENTS = re.compile("birth|born|dob|clos|end|last|updat|modif|expir|due|resol|cancel|churn")


def are_dates(column: pd.Series) -> bool:
    """Whether the filled cells are dates. A few may be words, such as "pending"."""
    if column.dtype.kind == "M":
        return bool(column.notna().any())
    cells = values.texts(column.iloc[:: 1 + len(column) // 2000])
    found = [bool(_DATE.fullmatch(cell)) for cell in cells if cell.lower() not in values.MISSING]
    return bool(found) and sum(found) / len(found) >= (1 if column.dtype.kind in "iuf" else 0.9)


def time_column(table: Table, columns: Mapping[int, pd.Series]) -> int | None:
    """The one that says when a row came to be: by its name, or else the only one of dates."""
    names = {k: key(table.names[k]) for k in columns}
    for k, column in columns.items():
        if _BEGINNINGS.fullmatch(names[k]) and (are_dates(column) or values.is_numeric(column)):
            return k
    dated = [k for k, column in columns.items() if _holds_dates(table, column)]
    dated = [k for k in dated if not _OTHER_EVENTS.search(names[k])]
    return dated[0] if len(dated) == 1 else None


def _holds_dates(table: Table, column: pd.Series) -> bool:
    if column.dtype.kind not in "biuf":
        return are_dates(column)
    return not table.has_header and len(column) > 0 and column.between(*UNIX_TIMES).all()


def times(table: Table, column: pd.Series) -> np.ndarray:
    """Returns numbers as they are and dates in seconds since 1970, with NaN for missing ones."""
    fix = "Write times as numbers, or year first as in 2024-01-31 or 2024-01-31T09:30."
    if values.is_numeric(column) and not are_dates(column):
        return values.numbers(table, column, fix)
    seconds = np.full(len(column), np.nan)
    if column.dtype.kind == "M" or pd.api.types.infer_dtype(column) == "string":  # Most are quick.
        seconds = _seconds(pd.to_datetime(column, format="ISO8601", utc=True, errors="coerce"))
    if (left := np.isnan(seconds)).any():
        seconds[left] = _in_any_spelling(table, column[left], fix)
    return seconds


def _seconds(dates: pd.Series) -> np.ndarray:
    return np.array((dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds(), np.float64)


def _in_any_spelling(table: Table, column: pd.Series, fix: str) -> np.ndarray:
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
    return _seconds(parsed)
