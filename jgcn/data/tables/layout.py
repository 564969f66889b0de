"""Finds the delimiter, the header and the first row of a text table, from its first lines."""

import collections
import io
import itertools
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jgcn.data.tables.base import key

WHITESPACE = " "

_DELIMITERS = ("\t", ";", "|", ",")
_SAMPLE_LINES = 200
_MAX_TITLE_ROWS = 10
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_PREAMBLE = re.compile(r"\s*(#(\s|#|$)|%|//|$)")
_HASHTAG = re.compile(r"#[^\W\d]\w*[,;|\t]")


class Row(NamedTuple):
    """The line where a row starts, counted from 0, and its cells less the blank ones at its end."""

    start: int
    cells: list[str]


class Layout(NamedTuple):
    """Where a table's parts are.

    Attributes:
        header: the names, or None if the first row is data or cannot be told from data.
        first_line: where the data begins, counted from 0.
        width: the number of fields that a row may fill.
        margin: the number of blank fields that each row begins with.
        titles: the rows above the table.
        sample: the first rows of data.
        is_declared: whether the user has said if there is a header.
    """

    delimiter: str
    header: list[str] | None
    first_line: int
    width: int
    margin: int
    titles: list[Row]
    sample: list[Row]
    is_declared: bool = False

    @property
    def has_uneven_rows(self) -> bool:
        """Whether so many differ in length that it is no slip."""
        lengths = [len(row.cells) for row in self.sample]
        return len(set(lengths)) > 2 and lengths.count(_commonest(lengths)) < 0.8 * len(lengths)


class Hints(NamedTuple):
    """What is known of a table before it is looked at.

    Attributes:
        names: keys of the column names that mark a row as the header.
        leans_to_header: what to assume if the first row looks like those below it.
    """

    names: Collection[str]
    delimiter: str | None = None
    header: bool | None = None
    leans_to_header: bool = False


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def parse(content: bytes, delimiter: str, **options: Any) -> Any:
    """The one way in which text becomes cells."""
    separator = r"\s+" if delimiter == WHITESPACE else delimiter
    fixed = {"header": None, "na_filter": False, "skipinitialspace": True, "low_memory": False}
    return pd.read_csv(io.BytesIO(content), sep=separator, **fixed, **options)


def _numbered(lines: Iterable[bytes], delimiter: str) -> bytes:
    """Makes each line's number its first cell, and adds a line that closes an open quote."""
    mark = delimiter.encode()
    filled = (
        b"%d%b%b\n" % (k, mark, line.rstrip(b"\n")) for k, line in enumerate(lines) if line.strip()
    )
    return b"".join([*filled, b'-1%b_"\n' % mark])


def row_starts(content: bytes, delimiter: str) -> np.ndarray:
    """The lines on which pandas starts a row, as against going on with a quoted cell."""
    starts = parse(_numbered(io.BytesIO(content), delimiter), delimiter, usecols=[0])[0].to_numpy()
    return starts[starts >= 0]


def rows(lines: Sequence[str], delimiter: str) -> list[Row]:
    """Returns the rows that are not blank."""
    most = max(len(line.split(None if delimiter == WHITESPACE else delimiter)) for line in lines)
    content = _numbered((line.encode() for line in lines), delimiter)
    frame = parse(content, delimiter, names=range(most + 2), dtype=object, on_bad_lines="skip")
    found = []
    for start, *cells in frame.to_numpy().tolist():
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells and start != "-1":
            found.append(Row(int(start), cells))
    return found


def without_remarks(content: bytes, delimiter: str) -> bytes:
    """Cuts ` # remark` off the lines that have no quote, and only numbers or words before it."""
    before = rb'[^"\n#]*[^"\s#]' if delimiter == WHITESPACE else rb"[-0-9.,;|\t ]*[0-9]"
    if b" #" not in content and b"\t#" not in content:
        return content
    return re.sub(rb'(?m)^(%b)[ \t]+#[ \t][^"\n]*$' % before, rb"\1", content)


def has_shape(line: str, delimiter: str, width: int) -> bool:
    """Whether a line that begins with `#` has the fields of a row."""
    if delimiter == WHITESPACE:
        return len(line.lstrip("# \t").split()) == width
    return line.count(delimiter) == width - 1 > 0 or f'{delimiter}"' in line


def is_comment(line: str, delimiter: str, sample: Sequence[Row]) -> bool:
    """`#tag,other` is a row, and so is any `#word` with a row's fields in a column of text."""
    if _HASHTAG.match(line) or not line.lstrip().startswith("#"):
        return False
    if _PREAMBLE.match(line) or (sample and all(is_number(row.cells[0]) for row in sample)):
        return True
    widths = {len(row.cells) for row in sample} or {2}
    return not any(has_shape(line, delimiter, width) for width in widths)


def find_layout(content: bytes, hints: Hints) -> Layout | None:
    """Reads the top of a table. Returns None if it has only comments."""
    found = _inferred(content, hints)
    return found and found._replace(is_declared=hints.header is not None)


def _inferred(content: bytes, hints: Hints) -> Layout | None:
    names, declared = hints.names, hints.delimiter
    stream = (line.decode().rstrip("\n") for line in io.BytesIO(content))
    lines: list[str] = []
    comments, filled = {}, 0
    for line in stream:
        if filled == _SAMPLE_LINES:
            break
        if not filled and (match := re.fullmatch(r'(?i)"?sep=([,;|\t ])"?[,;]*', line)):
            declared, line = declared or match[1], ""
        elif not filled and line.strip() and _PREAMBLE.match(line):
            comments[len(lines)], line = line, ""
        lines.append(line)
        filled += bool(line.strip(" \t,;|"))
    if not filled:
        return None
    plain = [line for line in lines if line.strip() and not line.lstrip().startswith("#")] or lines
    plain = without_remarks("\n".join(plain).encode(), ",").decode().split("\n")
    delimiter = declared or _delimiter(plain)
    lines = without_remarks("\n".join(lines).encode(), delimiter).decode().split("\n")
    sample = rows(lines, delimiter)
    sure = [row for row in sample if not lines[row.start].lstrip().startswith("#")]
    comments |= {
        r.start: lines[r.start]
        for r in sample
        if is_comment(lines[r.start], delimiter, sure[1:] or sure)
    }
    if not (sample := [row for row in sample if row.start not in comments]):
        return None

    first = 0 if hints.header is False else _named_header(sample, names)
    if not first and hints.header is not False and _has_row_names(sample, lines, names):
        top = sample[0]
        return Layout(
            delimiter, ["", *top.cells], top.start + 1, len(top.cells) + 1, 0, [], sample[1:]
        )
    is_header = first is not None or bool(hints.header)
    first = _count_titles(sample, delimiter) if first is None else first
    top, titles = sample[first], sample[:first]
    margin = min(
        next(k for k, cell in enumerate(row.cells) if cell) for row in [top, *sample[-50:]]
    )
    is_header = is_header or _looks_like_header(sample[first:], margin, hints.leans_to_header)
    if is_header and hints.header is not False:
        below = top.start + 1 + "".join(top.cells).count("\n")
        return Layout(
            delimiter,
            top.cells[margin:],
            below,
            len(top.cells),
            margin,
            titles,
            sample[first + 1 :],
        )

    lengths = [len(row.cells) for row in sample[first:]]
    width = max(_commonest(lengths), lengths[0], min(2, max(lengths)))
    # SNAP and numpy.savetxt write the header as the last comment.
    above = [comments[k].lstrip("#%/ ") for k in sorted(comments) if k < top.start][-1:]
    header = next((row.cells for row in rows([*above, ""], delimiter)), [])
    is_named = (
        hints.header is None
        and len(header) == width - margin
        and (
            any(key(cell) in names for cell in header)
            or (delimiter == "\t" and not any(map(is_number, header)))
        )
    )
    start = top.start if titles or any(content.split(b"\n", top.start)[:-1]) else 0
    return Layout(
        delimiter, header if is_named else None, start, width, margin, titles, sample[first:]
    )


def _has_row_names(sample: list[Row], lines: list[str], names: Collection[str]) -> bool:
    """R's `write.table` quotes a name for each row, and leaves those out of the header."""
    top, below = sample[0].cells, [row.cells for row in sample[1:]]
    firsts = [cells[0] for cells in below]
    return (
        all(lines[row.start].startswith('"') for row in sample)
        and {len(cells) for cells in below} == {len(top) + 1}
        and len(set(firsts)) == len(firsts)
        and (firsts[0] in ("1", top[0]) or any(key(cell) in names for cell in top))
    )


def _commonest(values: Iterable[int]) -> int:
    counts = collections.Counter(values)
    return max(counts, key=lambda value: (counts[value], value), default=0)


def _delimiter(lines: list[str]) -> str:
    """Takes the delimiter that cuts the most lines into equally many fields."""

    def agreement(delimiter: str) -> float:
        found = rows(lines, delimiter) if any(delimiter in line for line in lines) else []
        blanks = [len(line) - len(line.rstrip(delimiter)) for line in lines]
        cut = [width for row in found if (width := len(row.cells) + blanks[row.start]) > 1]
        return (
            (len(cut) + cut.count(_commonest(cut))) / len(found)
            if len(cut) >= len(found) / 2 > 0
            else 0
        )

    agreements = {delimiter: agreement(delimiter) for delimiter in _DELIMITERS}
    best = max(agreements, key=agreements.__getitem__)
    if not agreements[best] or (best in ",\t" and _are_spaced_numbers(lines[1:][-20:], best)):
        return WHITESPACE
    return best


def _are_spaced_numbers(lines: list[str], rival: str) -> bool:
    """Whether blanks part the numbers, while `rival` is a decimal comma or a stray tab."""
    words = [line.split() for line in lines]
    return (
        len(set(map(len, words))) == 1
        and all(is_number(word) and word[-1] != "," for cells in words for word in cells)
        and any(len(line.split(rival)) < len(words[0]) for line in lines)
    )


def _recurring(row: Row, sample: list[Row]) -> list[str]:
    """The row's words that other rows have too, as ids and labels do, but no title or header."""
    others = {cell for other in sample if other.cells != row.cells for cell in other.cells}
    return [cell for cell in row.cells if cell and cell in others and not is_number(cell)]


def _named_header(sample: list[Row], names: Collection[str]) -> int | None:
    usual = _commonest(len(row.cells) for row in sample)
    for index, row in enumerate(sample[:_MAX_TITLE_ROWS]):
        filled = [cell for cell in row.cells if cell]
        if is_number(row.cells[0]):
            return None
        others = [other.cells for other in sample if other.cells != row.cells]
        hits = [
            position
            for position, cell in enumerate(row.cells)
            if key(cell) in names and [cell] not in (o[position : position + 1] for o in others)
        ]
        # A title or an edge may hold such a name too, so one alone counts only in a likely place.
        is_mostly_names = len(hits) >= max(2, len(filled) / 2)
        is_likely = len(hits) > 1 or hits == [0] or (bool(hits) and index == 0)
        below = sample[index + 1].cells if index + 1 < len(sample) else []
        if not row.cells[0] and sum(key(cell) in names for cell in below) > len(hits):
            continue  # A row of group names, as NodeXL has.
        if is_mostly_names or (is_likely and len(row.cells) >= usual):
            words = [cell for cell in _recurring(row, sample[index:]) if key(cell) not in names]
            return index if len(words) < max(len(hits), len(filled) / 2) else None
    return None


def _count_titles(sample: list[Row], delimiter: str) -> int:
    """Counts the rows of text at the top that are too short, or too wordy, to be of the table."""
    usual = _commonest(len(row.cells) for row in sample)
    has_number = [is_number(row.cells[0]) for row in sample]
    above = has_number.index(True) if any(has_number[:_MAX_TITLE_ROWS]) else 0
    if above > 1 and all(has_number[above:]) and not any(map(is_number, sample[above - 1].cells)):
        return above - (len(sample[above - 1].cells) == usual)  # Text, and then only numbers.

    def is_title(row: Row) -> bool:
        is_odd = len(row.cells) != usual if delimiter == WHITESPACE else len(row.cells) <= usual / 2
        return is_odd and not is_number(row.cells[0]) and not _recurring(row, sample)

    titles = len(
        list(itertools.takewhile(is_title, sample[: min(_MAX_TITLE_ROWS, len(sample) - 1)]))
    )
    is_ragged = len({len(row.cells) for row in sample[titles:]}) > 1
    return 0 if is_ragged and delimiter == WHITESPACE else titles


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
