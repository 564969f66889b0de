"""Where jgcn keeps what it can make again: compiled programs and the kernel."""

import os
from pathlib import Path


def cache_dir() -> Path:
    """`$JGCN_CACHE_DIR`, or else `jgcn` in the user's cache folder."""
    if folder := os.environ.get("JGCN_CACHE_DIR"):
        return Path(folder).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jgcn"
