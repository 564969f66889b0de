"""Matrices in a file: NumPy, SciPy, Matrix Market and MATLAB, with their sizes checked first."""

import io
import re
import struct
import subprocess
import sys
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.common.wording import listed
from jgcn.data import arrays, files, limits, text
from jgcn.data.raw import checked_csr

_MATRIX_MARKET = re.compile(rb"(?i)(\xef\xbb\xbf)?%+\s*MatrixMarket")
_COMPRESSED = 15  # The type of a packed variable in a MATLAB file.


def is_matlab(path: Path) -> bool:
    return files.read_bytes(path, 6) == b"MATLAB"


def is_matrix_market(path: Path) -> bool:
    return bool(_MATRIX_MARKET.match(files.read_bytes(path, 32)))


def is_matrix(path: Path) -> bool:
    is_numpy = files.read_bytes(path, 6).startswith((arrays.NPY_MAGIC, arrays.ZIP_MAGIC))
    return (is_numpy and not files.is_workbook(path)) or is_matrix_market(path) or is_matlab(path)


def read_matrix(path: Path) -> Any:
    """Returns the file's one matrix, dense or sparse."""
    if is_matrix_market(path):
        return _matrix_market(path)
    if is_matlab(path):
        if len(variables := matlab_variables(path)) != 1:
            raise InputError(
                f"{path} holds {listed(list(variables)) or 'no matrix'}. Save one matrix alone."
            )
        return variables.popitem()[1]
    if files.read_bytes(path, 4) == arrays.ZIP_MAGIC:
        return arrays.Archive(path).matrix()
    return arrays.read_npy(path)


def _matrix_market(path: Path) -> Any:
    # Network Repository begins its files with one % too few.
    content = _MATRIX_MARKET.sub(b"%%MatrixMarket", text.read_text(path, []), 1).rstrip() + b"\n"
    with files.reading(path, RuntimeError):
        rows, columns, entries, *_ = scipy.io.mminfo(io.BytesIO(content))
        limits.check_bytes(
            f"Reading {path}", 32 * entries + 8 * (rows + columns), "Use a smaller file."
        )
        return scipy.io.mmread(io.BytesIO(content))


def matlab_variables(path: Path) -> dict[str, Any]:
    """Returns the numeric matrices, those inside a struct too. Cells and objects are skipped."""
    content = files.read_bytes(path)
    if content.startswith(b"MATLAB 7.3"):
        raise InputError(f"{path} is of MATLAB's version 7.3. Save it again with save(…, '-v7').")
    with files.reading(path):
        _check_unpacked(path, content)
        command = [sys.executable, "-P", Path(__file__).with_name("matlab_process.py")]
        done = subprocess.run(
            list(map(str, command)), input=content, capture_output=True, check=False
        )
        if done.returncode:
            raise ValueError(
                done.stderr.strip().rpartition(b"\n")[2].decode() or "SciPy crashed on it"
            )
    found, variables = np.load(io.BytesIO(done.stdout)), {}
    for name, part in (key.rsplit("/", 1) for key in found):
        if not part:
            variables[name] = found[f"{name}/"]
        elif part == "0":
            matrix = checked_csr(f"{path}: {name}", *(found[f"{name}/{k}"] for k in range(4)))
            limits.check_bytes(f"{path}: {name}", 64 * matrix.shape[1], "Use a smaller file.")
            variables[name] = matrix.T.tocsr()
    return variables


def _check_unpacked(path: Path, content: bytes) -> None:
    tag = struct.Struct("<II" if content[126:128] == b"IM" else ">II")
    start, unpacked = 128, 0
    while start + tag.size <= len(content):
        kind, size = tag.unpack_from(content, start)
        start, stream = start + tag.size + size, zlib.decompressobj()
        for block in (
            range(start - size, min(start, len(content)), 2**14) if kind == _COMPRESSED else ()
        ):
            unpacked += len(stream.decompress(content[block : min(block + 2**14, start)]))
            files.check_unpacked(path, block, unpacked)
