"""Opens a table, whether it is text, a workbook, Parquet or an array."""

import io
import json
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from jgcn.common.errors import InputError
from jgcn.common.wording import listed
from jgcn.data import arrays, files, limits, text
from jgcn.data.notes import Caution
from jgcn.data.options import Options
from jgcn.data.tables.base import Table, key
from jgcn.data.tables.delimited import TextTable
from jgcn.data.tables.layout import Hints, find_layout

_SHEETS = {
    "edges": "edge|link|connection",
    "nodes": "node|vert|element",
    "labels": "label|target|class",
    "features": "feat",
}


def open_table(
    path: Path,
    role: str,
    options: Options,
    names: Sequence[str | None],
    notes: list[str],
    leans_to_header: bool = False,
) -> Table:
    """Opens the table of the flag `role`. `names` are those of columns that mark a header."""
    start = files.read_bytes(path, 6)
    if start.startswith(b"PAR1"):
        return Table(path, _parquet(path))
    if start == arrays.NPY_MAGIC:
        array = arrays.read_npy(path)
        with files.reading(path):
            return Table(path, pd.DataFrame(array), has_header=bool(array.dtype.names))
    delimiter, encoding = options.delimiter, None
    if files.is_workbook(path):
        content, delimiter = _sheet(path, role, notes), ","
    else:
        content, encoding = text.read_encoded(path, options.file_encoding, notes)
        if not delimiter and re.match(rb'\s*(\{\s*"|\[\s*[{[])', content[:256]):
            return _json(path, content)
    if content[:9].lower() == b"*vertices":  # Pajek's partitions begin so.
        content = b"%" + content[9:]
    keys = {key(str(name)) for name in names if name and not str(name).isdecimal()}
    with files.reading(path):
        layout = find_layout(content, Hints(keys, delimiter, options.header, leans_to_header))
    if layout is None:
        raise InputError(f"{path} has no rows, only comments. Quote any id that begins with '#'.")
    is_ragged = role == "labels" or (role == "edges" and layout.has_uneven_rows)
    return TextTable(path, content, layout, encoding, is_ragged, notes)


def _json(path: Path, content: bytes) -> Table:
    """Reads records, rows, columns, JSON lines, or a value for each id."""
    with files.reading(path, RecursionError, TypeError):
        is_lines = re.match(rb"\s*\{.*\}\s*\n\s*\{", content)
        data = (
            [json.loads(line) for line in content.splitlines() if line.strip()]
            if is_lines
            else json.loads(content)
        )
        if isinstance(data, dict) and not {"id", "source", "src", "from"} & set(data):
            rows = (v if isinstance(v, dict) else {"label": v} for v in data.values())
            data = [{"id": node, **row} for node, row in zip(data, rows, strict=True)]
        if not (frame := pd.DataFrame(data, dtype=object)).shape[1]:
            raise ValueError("it has no columns")
        return Table(path, frame, has_header=isinstance(frame.columns[0], str))


def _parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet

    with files.reading(path, pyarrow.ArrowException, TypeError, LookupError):
        file = pyarrow.parquet.ParquetFile(path)
        groups = list(map(file.metadata.row_group, range(file.metadata.num_row_groups)))
        parts = [group.column(k) for group in groups for k in range(group.num_columns)]
        size = sum(max(part.total_uncompressed_size, 8 * part.num_values) for part in parts)
        limits.check_bytes(f"Reading {path}", size, "Use a smaller file.")
        table = file.read().flatten()
        table.validate(full=True)  # Otherwise damaged text fails only where it is first used.
        frame = table.to_pandas(integer_object_nulls=True, ignore_metadata=True)
        frame = frame.rename(columns=lambda name: re.sub("^__index_level_.*", "", name))
        # pandas stores an index of evenly spaced integers in the metadata, not as a column.
        for index in (file.schema_arrow.pandas_metadata or {}).get("index_columns", ()):
            if isinstance(index, dict) and len(
                numbers := range(index["start"], index["stop"], index["step"])
            ) == len(frame):
                frame.insert(
                    frame.shape[1], str(index["name"] or ""), numbers, allow_duplicates=True
                )
    if not frame.shape[1]:
        raise InputError(f"{path} has no columns. Save it again in full.")
    return frame


def sheets(path: Path) -> dict[str, pd.DataFrame]:
    """Returns the sheets that are not empty. Formulas give their stored values. No macro runs."""
    import python_calamine

    with files.reading(path, python_calamine.CalamineError, RuntimeError):
        content = io.BytesIO(files.read_bytes(path))
        if zipfile.is_zipfile(content):
            with zipfile.ZipFile(content) as archive:
                for member in archive.infolist():
                    files.check_unpacked(path, member.compress_size, member.file_size)
                    _check_extent(path, archive.read(member))
        content.seek(0)
        found = pd.read_excel(
            content, None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    return {name: sheet for name, sheet in found.items() if sheet.size}


def _check_extent(path: Path, xml: bytes) -> None:
    """A sheet is read as a whole rectangle, which one far cell makes huge."""
    cells = re.findall(rb"""c [^>]*?r=["']([A-Z]{1,3})([0-9]{1,9})["'][^>]*(?<!/)>""", xml)
    letters = max((column for column, _ in cells), key=lambda c: (len(c), c), default=b"")
    columns = sum((letter - 64) * 26**k for k, letter in enumerate(reversed(letters)))
    rows = max((int(row) for _, row in cells), default=0)
    limits.check_bytes(
        f"{path}: a sheet of {rows:,} × {columns:,}", 64 * rows * columns, "Clear its far cells."
    )


def role_of(sheet: str) -> str | None:
    return next((role for role, words in _SHEETS.items() if re.search(words, sheet.lower())), None)


def _sheet(path: Path, role: str, notes: list[str]) -> bytes:
    """Returns the sheet as CSV, since people lay out both alike."""
    if not (found := sheets(path)):
        raise InputError(f"{path} is empty. Save or download it again.")
    unnamed = [name for name in found if not role_of(name)]
    fitting = [name for name in found if role_of(name) == role]
    fitting = fitting or [name for name in found if role != "edges" and role_of(name) == "nodes"]
    fitting = fitting or unnamed or list(found)
    name = max(fitting, key=lambda name: found[name].size)
    if len(found) > 1:
        notes.append(f"Read the sheet {name!r} of {path.name} as --{role}.")
    if others := [other for other in dict.fromkeys(fitting + unnamed) if other != name]:
        notes.append(
            Caution.of(
                f"{path.name} also has the sheets {listed(others)}. To read one of them "
                f"instead, call it {role!r}."
            )
        )
    return found[name].to_csv(header=False, index=False, lineterminator="\n").encode()
