"""Where jgcn keeps what it can make again: compiled programs and the kernel."""

import os
from pathlib import Path

from platformdirs.unix import Unix


def cache_dir() -> Path:
    """`$JGCN_CACHE_DIR`, or else `jgcn` in `$XDG_CACHE_HOME` or `~/.cache`, on every system."""
    return Path(os.environ.get("JGCN_CACHE_DIR") or Unix("jgcn").user_cache_dir).expanduser()
