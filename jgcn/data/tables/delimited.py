"""CSV and its kin as a `Table`. pandas parses them, and alone says where a quoted cell ends."""

import functools
import io
import itertools
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from jgcn.common.errors import InputError
from jgcn.common.wording import count
from jgcn.data import files, limits
from jgcn.data.notes import Caution
from jgcn.data.schema import TextFormat
from jgcn.data.tables import base, layout

_BLOCK_BYTES = 2**20
_PADDED = re.compile("0[0-9]{3,}")
_PADDED_CELL = re.compile(rb"0(?<![-+.:/0-9A-Za-z]0)[0-9]{3}")


class TextTable(base.Table):
    """Text in UTF-8, read by its layout. `encoding` is the file's own, and None for a sheet.

    If `ragged`, rows without a header may have any number of fields.
    """

    def __init__(
        self,
        path: Path,
        content: bytes,
        found: layout.Layout,
        encoding: str | None,
        ragged: bool,
        notes: list[str],
    ) -> None:
        self.path, self.layout, self.has_header = path, found, found.header is not None
        self.is_header_open = not (self.has_header or found.is_declared)
        if encoding:
            above_rows = found.first_line - self.has_header
            self.text = TextFormat(encoding, found.delimiter, max(above_rows, 0))
        if found.titles:
            notes.append(
                f"Skipped {count(len(found.titles), 'title row')} at the top of {path.name}."
            )
            if len(found.titles[-1].cells) == found.width:
                notes[-1] = Caution.of(f"s{notes[-1][1:]} If that is data, put a header above it.")

        stream = io.BytesIO(content)
        above = [line for line in itertools.islice(stream, found.first_line) if line.strip()]
        body = self._without_blank_rows(self._without_comments(stream.read(), notes))
        if self.has_header and above and above[-1] in body:
            body, repeats = re.subn(b"(?m)^" + re.escape(above[-1]), b"\n", body)
            if repeats:
                notes.append(f"Skipped {count(repeats, 'repeat')} of the header in {path.name}.")
        self.body = body
        self._is_ragged = ragged and not self.has_header and b'"' not in body
        if self._is_ragged:
            self.layout = found = found._replace(width=max(map(self._fields, body.splitlines())))
        self.names = found.header or [str(k + 1) for k in range(found.width - found.margin)]

    def padded_columns(self) -> list[int]:
        rows = (row.cells[self.layout.margin :] for row in self.layout.sample)
        found = {k for cells in rows for k, cell in enumerate(cells) if _PADDED.fullmatch(cell)}
        if not found and _PADDED_CELL.search(self.body):  # Beyond the sample.
            return list(range(len(self.names)))
        return sorted(k for k in found if k < len(self.names))

    def _fields(self, line: bytes) -> int:
        mark = (
            None if self.layout.delimiter == layout.WHITESPACE else self.layout.delimiter.encode()
        )
        return len(line.rstrip(mark).split(mark))

    def _without_comments(self, body: bytes, notes: list[str]) -> bytes:
        """Blanks them, so that line numbers stay true."""
        if b"#" not in body:
            return body
        found = self.layout
        body = layout.without_remarks(body, found.delimiter)
        if not re.search(rb"(?m)^[ \t]*#", body):
            return body
        lines, sure = body.split(b"\n"), [r for r in found.sample if not r.cells[0].startswith("#")]
        starts = layout.row_starts(body, found.delimiter) if b'"' in body else range(len(lines))
        marked = {k: lines[k].decode() for k in starts if lines[k].lstrip().startswith(b"#")}
        comments = [
            k for k in marked if layout.is_comment(marked[k], found.delimiter, sure or found.sample)
        ]
        if comments:
            notes.append(f"Skipped {count(len(comments), 'comment line')} in {self.path.name}.")
        if shaped := [
            k for k in comments if layout.has_shape(marked[k], found.delimiter, found.width)
        ]:
            notes.append(
                Caution.of(
                    f"{count(len(shaped), 'comment line')} of {self.path.name} could be rows, "
                    f"such as line {found.first_line + shaped[0] + 1}. If so, quote their "
                    "first cells."
                )
            )
        for k in comments:
            lines[k] = b""
        return b"\n".join(lines)

    def _without_blank_rows(self, body: bytes) -> bytes:
        """Blanks rows of empty cells, and cuts all empty cells but one off the others' ends."""
        # The bytes around line ends show, far faster than a search, whether there is work to do.
        firsts, lasts = _bytes_around_breaks(body)
        delimiter = self.layout.delimiter.encode()
        if any(mark in firsts for mark in b' \t,;|"\xc2'):
            body = re.sub(rb'\n(?:[ \t,;|]|""|\xc2\xa0)++(?=\n|\Z)', b"\n", b"\n" + body)[1:]
        has_blank_end = any(mark in lasts for mark in delimiter + b" ") or (
            b'"' in lasts and (b'""\n' in body or body.endswith(b'""'))
        )
        if delimiter != b" " and has_blank_end:
            run = rb'(?<![D ])(?<!D"") *+(?:D *+(?:"")?+){2,}+(?=\n|\Z)'
            body = re.sub(run.replace(b"D", re.escape(delimiter)), delimiter, body)
        return body

    def _check_end(self) -> None:
        last, found = self.body[self.body.rfind(b"\n") + 1 :], self.layout
        is_whole = not last.strip() or b'"' in last or last.endswith(found.delimiter.encode())
        if not (is_whole or self._is_ragged) and self._fields(last) < found.width:
            line = found.first_line + self.body.count(b"\n") + 1
            raise InputError(
                f"{self.path}, line {line}: the file ends after {self._fields(last)} of this row's "
                f"{found.width} fields. It looks cut short: save or download it again."
            )

    def chunks(self, as_text: Collection[int], text_type: str = "O") -> Iterator[pd.DataFrame]:
        self._check_end()
        found = self.layout
        types = dict.fromkeys(as_text, text_type)
        if self.has_semicolons and b"." in self.body:  # 1.234 may be above a thousand.
            types = dict.fromkeys(range(len(self.names)), "O") | types
        # One spare field catches rows that are too long, which pandas would cut silently. In the
        # first row it cuts even more fields than that.
        if any(len(row.cells) > found.width for row in found.sample[:1]):
            raise self._malformed()
        spare = [*range(found.margin), found.width]
        limits.check_dense(
            f"{self.path}: a table", (self.body.count(b"\n"), found.width), "Make it smaller."
        )
        with files.reading(self.path):
            try:
                for frame in layout.parse(
                    self.body,
                    found.delimiter,
                    dtype=dict.fromkeys(spare, "O") | {k + found.margin: types[k] for k in types},
                    names=range(found.width + 1),
                    index_col=False,
                    chunksize=max(4096, base.CHUNK_CELLS // found.width),
                ):
                    if any(cell.strip() for k in spare for cell in set(frame[k].to_numpy())):
                        raise self._malformed()
                    if len(frame):
                        yield frame.drop(columns=spare).set_axis(range(len(self.names)), axis=1)
            except pd.errors.ParserError:
                raise self._malformed() from None

    @functools.cached_property
    def _starts(self) -> np.ndarray:
        return layout.row_starts(self.body, self.layout.delimiter)

    def row_numbers(self) -> np.ndarray:
        filled = np.flatnonzero([bool(line.strip()) for line in io.BytesIO(self.body)])
        return self._starts - np.searchsorted(filled, self._starts) + np.arange(len(self._starts))

    def place(self, row: int) -> str:
        return f"line {self.layout.first_line + self._starts[row] + 1}"

    def _malformed(self) -> InputError:
        found, lines = self.layout, self.body.decode().split("\n")
        for start in range(0, len(self._starts), 4096):
            first, stop = (
                self._starts[start],
                np.append(self._starts[start:][:4097], len(lines))[:4097][-1],
            )
            for row in layout.rows(lines[first:stop], found.delimiter):
                if len(row.cells) > found.width or any(row.cells[: found.margin]):
                    return InputError(
                        f"{self.path}, line {found.first_line + first + row.start + 1}: "
                        f"{len(row.cells)} fields, where the table has {found.width}. Name every "
                        f"column, and quote values that hold {found.delimiter!r}."
                    )
        return InputError(
            f"{self.path}, {self.place(-1)}: a quote is never closed. Close it, or if the file is "
            "cut short, save it again."
        )


def _bytes_around_breaks(body: bytes) -> tuple[bytes, bytes]:
    """Returns the first byte of each line, and the last."""
    codes, firsts, lasts = np.frombuffer(body, np.uint8), [body[:1]], [body[-2:]]
    for start in range(0, len(codes), _BLOCK_BYTES):
        breaks = start + np.flatnonzero(codes[:-1][start : start + _BLOCK_BYTES] == ord("\n"))
        firsts.append(codes[breaks + 1].tobytes())
        lasts.append(codes[breaks - 1].tobytes())
    return b"".join(firsts), b"".join(lasts)
