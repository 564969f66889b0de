"""Finds the delimiter, the header and the first row of a text table, from its first lines."""

import collections
import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from jgcn.errors import InputError

WHITESPACE = " "
COMMENT_AFTER_NUMBERS = r"(?m)^([-0-9.,;|\t ]*[0-9])[ \t]+#[ \t].*"

_DELIMITERS = ("\t", ";", "|", ",")
_SAMPLE_LINES = 200
_MAX_TITLE_ROWS = 10
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_HASHTAG = re.compile(r"#[^\W\d]\w*[,;|\t]")


class Row(NamedTuple):
    """A row's cells without the blank ones at its end, and the lines it spans, counted from 0."""

    start: int
    stop: int
    cells: list[str]


class Layout(NamedTuple):
    """Where a table's parts are.

    Attributes:
        header: the names, or None if the first row is data or cannot be told from data.
        first_line: where the data begins, counted from 0.
        width: the number of fields that a row may fill.
        margin: the number of blank fields that each row begins with.
        titles: how many rows above the table were skipped.
    """

    delimiter: str
    header: list[str] | None
    first_line: int
    width: int
    margin: int
    titles: int


def key(name: str) -> str:
    """A column's name without case, padding and punctuation."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\W_]", "", folded) or folded.strip()


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_comment(line: str) -> bool:
    """`#tag,other` is a row, and any other line that begins with `#` is a comment."""
    return line.lstrip().startswith("#") and not _HASHTAG.match(line)


def rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    """Yields the rows that are not blank."""
    if delimiter == WHITESPACE:
        lines = (re.sub(r"\s#\s.*", "", line).replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    start = 0
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Row(start, reader.line_num, cells)
        start = reader.line_num


def find_layout(path: Path, content: bytes, names: Collection[str], has_header: bool) -> Layout:
    """Reads the top of a table.

    Args:
        names: keys of the column names that mark a row as the header.
        has_header: what to assume if the first row looks like those below it.
    """
    if content.startswith(b"%%MatrixMarket"):
        raise InputError(
            f"{path} is a Matrix Market file. Use scipy.io.mmread and jgcn.data.from_scipy."
        )
    lines, comment, declared = _top(content)
    delimiter = declared or _delimiter([line for line in lines if line.strip()])
    sample = list(rows(lines, delimiter))
    if not sample:
        raise InputError(f"{path} has no rows, only comments. Quote any id that begins with '#'.")
    margin = min(next(k for k, cell in enumerate(row.cells) if cell) for row in sample[-50:])
    first = _named_header(sample, names)
    is_header = first is not None
    if first is None:
        first = _count_titles(sample, delimiter)
        is_header = _looks_like_header(sample[first:], margin, has_header)
    top = sample[first]
    margin = min(margin, next(k for k, cell in enumerate(top.cells) if cell))
    if is_header:
        return Layout(delimiter, top.cells[margin:], top.stop, len(top.cells), margin, first)

    lengths = [len(row.cells) for row in sample[first:]]
    width = max(_commonest(lengths), lengths[0], min(2, max(lengths)))
    # SNAP and numpy.savetxt write the header as the last comment.
    above = [row.cells for row in rows([comment], delimiter)]
    is_named = above and len(above[0]) == width - margin and any(key(c) in names for c in above[0])
    return Layout(delimiter, above[0] if is_named else None, top.start, width, margin, first)


def _top(content: bytes) -> tuple[list[str], str, str | None]:
    """Returns the first lines with comments blanked, the comment above them, and Excel's `sep=`."""
    lines, comment, declared, filled = [], "", None, 0
    for encoded in io.BytesIO(content):
        line = encoded.decode()
        if not filled and (
            match := re.fullmatch(r'"?sep=([,;|\t ])"?[,;]*\n', line, re.IGNORECASE)
        ):
            declared, line = match[1], "\n"
        elif is_comment(line) or (not filled and line.startswith(("%", "//"))):
            comment, line = comment if filled else line.lstrip("#%/ "), "\n"
        lines.append(re.sub(COMMENT_AFTER_NUMBERS, r"\1", line) if "#" in line else line)
        filled += bool(line.strip(" \t\n,;|"))
        if filled == _SAMPLE_LINES:
            break
    return lines, comment, declared


def _commonest(values: Iterable[int]) -> int:
    counts = collections.Counter(values)
    return max(counts, key=lambda value: (counts[value], value), default=0)


def _delimiter(lines: list[str]) -> str:
    """Takes the delimiter that cuts the most lines into equally many fields."""

    def agreement(delimiter: str) -> float:
        widths = [
            len(cells) for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        ]
        cut = [width for width in widths if width > 1]
        if len(cut) < len(widths) / 2:
            return 0
        return (len(cut) + cut.count(_commonest(cut))) / max(len(widths), 1)

    best = max(_DELIMITERS, key=agreement)
    if best in ",\t" and _are_spaced_numbers(lines[1:][-20:], best):
        return WHITESPACE
    return best if agreement(best) else WHITESPACE


def _are_spaced_numbers(lines: list[str], rival: str) -> bool:
    """Whether blanks part the numbers, while `rival` is a decimal comma or a stray tab."""
    words = [line.split() for line in lines]
    return (
        len(set(map(len, words))) == 1
        and all(is_number(word) and word[-1] != "," for cells in words for word in cells)
        and any(len(line.split(rival)) < len(words[0]) for line in lines)
    )


def _named_header(sample: list[Row], names: Collection[str]) -> int | None:
    usual = _commonest(len(row.cells) for row in sample)
    for index, row in enumerate(sample[:_MAX_TITLE_ROWS]):
        filled = [cell for cell in row.cells if cell]
        if is_number(filled[0]) and row.cells[0]:
            return None
        others = [other.cells for other in sample if other.cells != row.cells]
        hits = [
            position
            for position, cell in enumerate(row.cells)
            if key(cell) in names
            and not any(cells[position : position + 1] == [cell] for cells in others)
        ]
        # A title may hold such a name too, so one name alone counts only in a likely place.
        is_mostly_names = len(hits) >= max(2, len(filled) / 2)
        is_likely = len(hits) > 1 or hits == [0] or (bool(hits) and index == 0)
        if is_mostly_names or (is_likely and len(row.cells) >= usual):
            return index
    return None


def _count_titles(sample: list[Row], delimiter: str) -> int:
    """Counts the rows of text at the top that are too short, or too wordy, to be of the table."""
    usual = _commonest(len(row.cells) for row in sample)
    has_number = [is_number(row.cells[0]) for row in sample]
    above = has_number.index(True) if any(has_number[:_MAX_TITLE_ROWS]) else 0
    if above > 1 and all(has_number[above:]) and not any(map(is_number, sample[above - 1].cells)):
        return above - (len(sample[above - 1].cells) == usual)  # Text, and then only numbers.

    def is_title(row: Row) -> bool:
        if is_number(row.cells[0]):
            return False
        return len(row.cells) != usual if delimiter == WHITESPACE else len(row.cells) <= usual / 2

    return len(list(itertools.takewhile(is_title, sample[: min(_MAX_TITLE_ROWS, len(sample) - 1)])))


def _looks_like_header(sample: list[Row], margin: int, otherwise: bool) -> bool:
    top, below = sample[0].cells[margin:], [row.cells[margin:] for row in sample[1:]]
    if not top or not top[0]:  # pandas leaves the name of its index blank.
        return True
    if is_number(top[0]):
        return False
    values = {cell for cells in below for cell in cells}
    is_like_data = any(name in values or is_number(name) for name in top)
    for position, name in enumerate(top):
        column = [cells[position] for cells in below if len(cells) > position and cells[position]]
        is_above_numbers = column and all(map(is_number, column)) and not is_number(name)
        if is_above_numbers and (otherwise or not is_like_data):
            return True
    return otherwise and not is_like_data
