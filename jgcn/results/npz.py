"""Named arrays as the bytes of an `.npz` file, without pickles."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np


def content(named: Mapping[str, Any], is_compressed: bool = False) -> bytes:
    buffer = io.BytesIO()
    (np.savez_compressed if is_compressed else np.savez)(buffer, **named)
    return buffer.getvalue()


def arrays(content: bytes, prefix: str = "") -> dict[str, np.ndarray] | None:
    """Those whose names start so. None if it is another kind of file, or fails its checksums."""
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as stored:
            found = {k.removeprefix(prefix): stored[k] for k in stored if k.startswith(prefix)}
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
        return None
    return found if all(isinstance(array, np.ndarray) for array in found.values()) else None
