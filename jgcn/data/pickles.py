"""Reads pickled arrays without running anything that the file names.

Each admitted global becomes an inert stand-in that records its arguments and state. Arrays are
then built from those records, so not even NumPy's or SciPy's unpickling code sees the file.
"""

import io
import pickle
import pickletools
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from jgcn.common.errors import InputError
from jgcn.data import files
from jgcn.data.raw import checked_csr

_NUMPY_CORE = ("numpy.core", "numpy._core")
_ADMITTED = {
    "ndarray": ("numpy",),
    "dtype": ("numpy",),
    "_reconstruct": tuple(f"{core}.multiarray" for core in _NUMPY_CORE),
    "scalar": tuple(f"{core}.multiarray" for core in _NUMPY_CORE),
    "_frombuffer": tuple(f"{core}.numeric" for core in _NUMPY_CORE),
    "csr_matrix": ("scipy.sparse.csr", "scipy.sparse._csr"),
    "defaultdict": ("collections",),
    "list": ("__builtin__", "builtins"),
    "encode": ("_codecs",),
}
_MALFORMED = (pickle.UnpicklingError, TypeError, LookupError, AttributeError, RecursionError)


class _Record(dict):
    """A dict, so that it takes a defaultdict's items."""

    kind = ""
    state: Any = None

    def __init__(self, *args: Any) -> None:
        self.args = args

    def __setstate__(self, state: Any) -> None:
        self.state = state


def unpickle(content: bytes, path: Path) -> Any:
    """Returns an array, a CSR matrix, or a dict of lists of numbers."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> type:
            if module not in _ADMITTED.get(name, ()):
                raise InputError(
                    f"{path} asks to run {f'{module}.{name}'!r}, which is refused: a data file may "
                    "hold only arrays. Get the original file, or save it without pickling."
                )
            return type(name, (_Record,), {"kind": name})

    with files.reading(path, *_MALFORMED):
        # The unpickler allocates whatever lengths and memo slots a file claims. This pass does not.
        for opcode, argument, _ in pickletools.genops(content):
            if opcode.name in ("PUT", "LONG_BINPUT", "FRAME") and int(argument or 0) > len(content):
                raise ValueError("a size exceeds that of the file")
        loaded = Unpickler(io.BytesIO(content), encoding="latin1").load()
        kind = getattr(loaded, "kind", None)
        if kind == "csr_matrix":
            return _matrix(loaded.state, path)
        if kind in ("_reconstruct", "_frombuffer"):
            return _array(loaded)
        if sum(map(len, loaded.values())) > len(content):
            raise ValueError("its lists are longer than the file")
        return {key: [_plain(item) for item in items] for key, items in loaded.items()}


def _matrix(state: dict[str, Any], path: Path) -> scipy.sparse.csr_array:
    data, indices, indptr = (_array(state[part]) for part in ("data", "indices", "indptr"))
    shape = np.array([_plain(size) for size in state["_shape"]])
    return checked_csr(str(path), data, indices, indptr, shape)


def _array(record: _Record) -> np.ndarray:
    if record.kind == "_frombuffer":
        content, dtype, shape, order = record.args
    else:
        _, shape, dtype, is_fortran, content = record.state
        order = "F" if is_fortran else "C"
    if isinstance(content, list):
        return np.array([_plain(item) for item in content], object).reshape(shape)
    return _from_bytes(dtype, content).reshape(shape, order=order)


def _from_bytes(dtype: _Record, content: Any) -> np.ndarray:
    if isinstance(content, _Record):
        content = content.args[0]
    code = dtype.args[0]
    if code[0] not in "biufSU" or not code[1:].isdecimal():
        raise ValueError(f"an array has the type {code!r}")
    content = content.encode("latin1") if isinstance(content, str) else content
    return np.frombuffer(content, np.dtype(code).newbyteorder(dtype.state[1]))


def _plain(item: Any) -> Any:
    if isinstance(item, _Record) and item.kind == "scalar":
        return _from_bytes(*item.args).item()
    if not isinstance(item, int | float | str | bytes | None):
        raise ValueError("it holds objects that are neither numbers nor text")
    return item
