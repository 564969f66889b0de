"""Opens a table, and reads one that is text."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jgcn.data import files, limits, text
from jgcn.data.raw import count
from jgcn.data.tables import layout
from jgcn.data.tables.base import Table
from jgcn.data.tables.layout import key
from jgcn.errors import InputError

_CHUNK_CELLS = 2**21
_QUOTED = rb'(?<![^\n,;|\t ])"[^"]*"'


def open_table(
    path: Path, names: Sequence[str | None], notes: list[str], has_header: bool = False
) -> Table:
    """Opens a table. `names` mark a row as the header, and `has_header` settles a doubt."""
    if files.read_bytes(path, 4) == b"PAR1":
        try:
            from jgcn.data.tables.parquet import ParquetTable
        except ImportError:
            raise InputError(
                f"{path} is a Parquet file, which needs pyarrow. Install jgcn[parquet]."
            ) from None
        return ParquetTable(path)
    with files.reading(path, csv.Error):
        keys = {key(str(name)) for name in names if name and not str(name).isdecimal()}
        return _TextTable(path, keys, notes, has_header)


class _TextTable(Table):
    def __init__(self, path: Path, keys: set[str], notes: list[str], has_header: bool) -> None:
        self.path = path
        content = text.read_text(path, notes)
        self._layout = found = layout.find_layout(path, content, keys, has_header)
        self.has_header = found.header is not None
        self.has_semicolons = found.delimiter == ";"
        self.names = found.header or [str(k + 1) for k in range(found.width - found.margin)]
        if found.titles:
            notes.append(f"Skipped {count(found.titles, 'title row')} at the top of {path.name}.")

        stream = io.BytesIO(content)
        above = [line for line in itertools.islice(stream, found.first_line) if line.strip()]
        body = self._without_comments(stream.read(), notes)
        if self.has_header and above and above[-1] in body:
            pattern = b"(?m)^" + re.escape(above[-1])
            body, repeats = re.subn(pattern, b"\n", body)
            if repeats:
                notes.append(f"Skipped {count(repeats, 'repeat')} of the header in {path.name}.")
        self._content = body
        self._check_end()

    def _without_comments(self, body: bytes, notes: list[str]) -> bytes:
        """Blanks comments and rows of empty cells, so that line numbers stay true."""
        comments = 0

        def blanked(match: re.Match[bytes]) -> bytes:
            nonlocal comments
            is_comment = layout.is_comment(match[0].decode())
            comments += is_comment
            return b"" if is_comment else match[0]

        if b"#" in body:
            body = re.sub(rb"(?m)^[ \t]*#.*|" + _QUOTED, blanked, body)
            if self._layout.delimiter == layout.WHITESPACE:
                body = re.sub(rb"[ \t]#[ \t].*", b"", body)
            elif b" #" in body or b"\t#" in body:
                body = re.sub(layout.COMMENT_AFTER_NUMBERS.encode(), rb"\1", body)
        if comments:
            notes.append(f"Skipped {count(comments, 'comment line')} in {self.path.name}.")
        # The bytes around line ends show, far faster than a search, whether there is more to do.
        codes = np.frombuffer(body, np.uint8)
        breaks = np.flatnonzero(codes[:-1] == ord("\n"))
        delimiter = self._layout.delimiter.encode()
        if np.isin(np.append(codes[:1], codes[breaks + 1]), list(b' \t,;|"\xc2')).any():
            blank = rb'\n(?:[ \t,;|]|""|\xc2\xa0)++(?=\n|\Z)'
            body = re.sub(blank, b"\n", b"\n" + body)[1:]
        if delimiter != b" " and ord(delimiter) in np.append(codes[-2:], codes[breaks - 1]):
            body = re.sub(b"(?<!%b)%b{2,}+(?=\n)" % ((re.escape(delimiter),) * 2), b"", body)
        return body

    def _check_end(self) -> None:
        last = self._content[self._content.rfind(b"\n") + 1 :].decode()
        delimiter = self._layout.delimiter
        fields = len(last.split(None if delimiter == layout.WHITESPACE else delimiter))
        if (
            last.strip()
            and '"' not in last
            and fields < self._layout.width
            and last[-1] != delimiter
        ):
            line = self._layout.first_line + self._content.count(b"\n") + 1
            raise InputError(
                f"{self.path}, line {line}: the file ends after {fields} of this row's "
                f"{self._layout.width} fields. It looks cut short: save or download it again."
            )

    def chunks(self, as_text: Collection[int], text_type: str = "O") -> Iterator[pd.DataFrame]:
        found = self._layout
        types = dict.fromkeys(as_text, text_type)
        if self.has_semicolons and b"." in self._content:  # 1.234 may be above a thousand.
            types = dict.fromkeys(range(len(self.names)), "O") | types
        # One spare field catches rows that are too long, which pandas would cut silently.
        spare = [*range(found.margin), found.width]
        limits.check_dense(
            f"{self.path}: a table", (self._content.count(b"\n"), found.width), "Make it smaller."
        )
        total = 0
        with files.reading(self.path, csv.Error):
            try:
                for frame in pd.read_csv(
                    io.BytesIO(self._content),
                    sep=r"\s+" if found.delimiter == layout.WHITESPACE else found.delimiter,
                    header=None,
                    dtype=dict.fromkeys(spare, "O") | {k + found.margin: types[k] for k in types},
                    na_filter=False,
                    skipinitialspace=True,
                    low_memory=False,
                    names=range(found.width + 1),
                    index_col=False,
                    chunksize=max(4096, _CHUNK_CELLS // found.width),
                ):
                    if any(cell.strip() for k in spare for cell in set(frame[k].to_numpy())):
                        raise self._malformed()
                    total += len(frame)
                    if total:
                        yield frame.drop(columns=spare).set_axis(range(len(self.names)), axis=1)
            except pd.errors.ParserError:
                raise self._malformed() from None
        if not total:
            raise InputError(f"{self.path} has no rows below its header. Save it again in full.")

    def _rows(self) -> Iterator[layout.Row]:
        lines = io.TextIOWrapper(io.BytesIO(self._content), "utf-8", newline="\n")
        return layout.rows(lines, self._layout.delimiter)

    def place(self, row: int) -> str:
        try:
            found = next(itertools.islice(self._rows(), row, None))
        except (csv.Error, StopIteration):
            return f"row {row + 1}"
        return f"line {self._layout.first_line + found.start + 1}"

    def _malformed(self) -> InputError:
        found, line = self._layout, self._layout.first_line + 1
        for row in self._rows():
            line = found.first_line + row.start + 1
            if len(row.cells) > found.width or any(row.cells[: found.margin]):
                return InputError(
                    f"{self.path}, line {line}: {len(row.cells)} fields, where the table has "
                    f"{found.width}. Name every column, and quote values that hold "
                    f"{found.delimiter!r}."
                )
        return InputError(
            f"{self.path}, line {line}: a quote is never closed. Close it, or if the file is cut "
            "short, save it again."
        )
