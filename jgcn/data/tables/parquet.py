"""Parquet files as a `Table`. This is the only module that needs pyarrow."""

from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd
import pyarrow
import pyarrow.parquet

from jgcn.data import files, limits
from jgcn.data.tables.base import Table
from jgcn.errors import InputError

_BATCH_CELLS = 2**21
_MALFORMED = (pyarrow.ArrowException, TypeError, LookupError)


class ParquetTable(Table):
    def __init__(self, path: Path) -> None:
        self.path = path
        with files.reading(path, *_MALFORMED):
            self._file = pyarrow.parquet.ParquetFile(path)
            facts, schema = self._file.metadata, self._file.schema_arrow
            unpacked = sum(facts.row_group(k).total_byte_size for k in range(facts.num_row_groups))
            self.names = ["" if n.startswith("__index_level_") else n.strip() for n in schema.names]
            # pandas stores an index of evenly spaced integers in the metadata, not as a column.
            self._ranges = []
            for index in (schema.pandas_metadata or {}).get("index_columns", ()):
                if isinstance(index, dict):
                    self._ranges.append(range(index["start"], index["stop"], index["step"]))
                    self.names.append(str(index["name"] or ""))
        size = max(unpacked, 8 * facts.num_rows * facts.num_columns)
        limits.check_bytes(f"Reading {path}", size, "Use a smaller file.")
        if not facts.num_rows or not schema.names:
            raise InputError(f"{path} has no rows. Save it again in full.")

    def chunks(self, as_text: Collection[int], text_type: str = "O") -> Iterator[pd.DataFrame]:
        start = 0
        with files.reading(self.path, *_MALFORMED):
            for batch in self._file.iter_batches(max(4096, _BATCH_CELLS // len(self.names))):
                stop = start + batch.num_rows
                columns = [column.to_pandas(integer_object_nulls=True) for column in batch.columns]
                columns += [pd.Series(index[start:stop]) for index in self._ranges]
                yield pd.DataFrame(dict(enumerate(columns))).set_axis(range(start, stop))
                start = stop

    def place(self, row: int) -> str:
        return f"row {row + 1}"
