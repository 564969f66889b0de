"""Turns a MATLAB file on standard input into an `.npz` on standard output.

It runs as a process of its own, since SciPy's reader crashes on some damaged files.
"""

import io
import sys
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse


def main() -> None:
    found = scipy.io.loadmat(io.BytesIO(sys.stdin.buffer.read()))
    for value in list(found.values()):
        if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
            found |= {name: value[name].item() for name in value.dtype.names}
    arrays: dict[str, Any] = {}
    for name, value in found.items():
        if scipy.sparse.issparse(value):  # CSC, and so its transpose's CSR.
            parts = value.data, value.indices, value.indptr, value.shape[::-1]
            arrays |= {f"{name}/{k}": part for k, part in enumerate(parts)}
        elif name[:2] != "__" and value.dtype.kind in "biuf" and value.ndim == 2:
            arrays[f"{name}/"] = value
    np.savez(packed := io.BytesIO(), **arrays)
    sys.stdout.buffer.write(packed.getbuffer())


if __name__ == "__main__":
    main()
