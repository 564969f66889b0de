"""Reads `.npy` and `.npz` files one array at a time, with sizes checked and no unpickling."""

import math
import tokenize
import zipfile
from pathlib import Path
from typing import IO

import numpy as np
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.data import files, limits, pickles
from jgcn.data.raw import checked_csr, checked_indices

NPY_MAGIC = b"\x93NUMPY"
ZIP_MAGIC = b"PK\x03\x04"

# What zipfile and NumPy's header parser raise on damage, beyond the usual.
_MALFORMED = (RuntimeError, TypeError, SyntaxError, tokenize.TokenError)


def read_npy(path: Path) -> np.ndarray:
    with files.reading(path, *_MALFORMED), files.open_file(path) as file:
        return _read_array(file, path)


def _read_array(file: IO[bytes], path: Path) -> np.ndarray:
    if np.lib.format.read_magic(file) == (1, 0):
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, is_fortran, dtype = np.lib.format.read_array_header_2_0(file)
    if dtype.hasobject:
        array = pickles.unpickle(file.read(), path)
        if not isinstance(array, np.ndarray):
            raise ValueError("it holds no array")
        return array
    size = math.prod(shape) * dtype.itemsize
    limits.check_bytes(f"{path}: an array of shape {shape}", size, "Use a smaller one.")
    return np.frombuffer(file.read(size), dtype).reshape(shape, order="F" if is_fortran else "C")


class Archive:
    """An `.npz` file. Members that are not asked for are never read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with files.reading(path, *_MALFORMED), zipfile.ZipFile(path) as archive:
            self.keys = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]

    def __contains__(self, key: str) -> bool:
        return key in self.keys

    def __getitem__(self, key: str) -> np.ndarray:
        if key not in self:
            raise InputError(f"{self.path} has no array {key!r}. Save it again with that array.")
        with files.reading(self.path, *_MALFORMED), zipfile.ZipFile(self.path) as archive:
            member = archive.getinfo(f"{key}.npy")
            files.check_unpacked(f"{self.path}: {key}", member.compress_size, member.file_size)
            with archive.open(member) as file:
                return _read_array(file, self.path)

    def csr(self, prefix: str) -> scipy.sparse.csr_array:
        """Reads the matrix whose parts are `prefix` + data, indices, indptr and shape."""
        parts = (self[prefix + part] for part in ("data", "indices", "indptr", "shape"))
        return checked_csr(f"{self.path}: {prefix}*", *parts)

    def matrix(self) -> np.ndarray | scipy.sparse.csr_array:
        """Reads what `scipy.sparse.save_npz` wrote, or the only array."""
        if len(self.keys) == 1:
            return self[self.keys[0]]
        layout = self["format"].tolist() if "format" in self else None
        if layout in (b"csr", "csr"):
            return self.csr("")
        if layout not in (b"csc", "csc", b"coo", "coo"):
            raise InputError(
                f"{self.path} holds no single matrix. Save one with numpy.save, or with "
                "scipy.sparse.save_npz as CSR, CSC or COO."
            )
        with files.reading(self.path, TypeError, IndexError):
            data, shape = self["data"], self["shape"]
            size = 8 * max(map(int, shape))  # Of a pointer for each row or column.
            limits.check_bytes(
                f"{self.path}: a matrix of shape {shape}", size, "Use a smaller one."
            )
            if layout in (b"csc", "csc"):
                parts = (data, self["indices"], self["indptr"], shape[::-1])
                return checked_csr(str(self.path), *parts).T.tocsr()
            ends = self["coords"] if "coords" in self else (self["row"], self["col"])
            rows, columns = (checked_indices(str(self.path), ends[k], shape[k]) for k in (0, 1))
            return scipy.sparse.csr_array((data.astype(np.float32), (rows, columns)), tuple(shape))
