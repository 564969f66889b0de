"""The flags that name files: one path, or one for each type, as in `user=a.csv,film=b.csv`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jgcn.common.errors import InputError

FLAGS = ("edges", "nodes", "features", "labels")
_KEY = r"[^=,/\\]+="


def by_key(given: Any) -> dict[str, Any]:
    """A lone source has the key "". A path that exists as it was typed is one.

    >>> by_key("user=a.csv,film=b,c.csv"), by_key("a.csv"), by_key({("a", "b", "c"): "d.csv"})
    ({'user': 'a.csv', 'film': 'b,c.csv'}, {'': 'a.csv'}, {'a:b:c': 'd.csv'})
    """
    if isinstance(given, Mapping):
        pairs = [(":".join(k) if isinstance(k, tuple) else str(k), v) for k, v in given.items()]
    elif isinstance(given, str) and re.match(_KEY, given) and not _exists(given):
        items = (item.partition("=") for item in re.split(f",(?={_KEY})", given))
        pairs = [(key.strip(), path) for key, _, path in items]
    else:
        return {"": given} if given else {}
    found = {}
    for key, source in pairs:
        if key in found:
            raise InputError(f"{key!r} is given two tables. Join them into one.")
        if isinstance(source, str) and not source.strip():
            raise InputError(f"{key!r} is given no file. Write {key}=FILE.")
        found[key] = source
    return found


def relation(key: str) -> tuple[str | None, str | None, str | None]:
    """What a key of `--edges` says: the sources' type, the edges' own, and the targets'."""
    parts = [part.strip() for part in key.split(":")]
    if len(parts) == 1:
        return None, key or None, None
    if len(parts) != 3 or not all(parts):
        raise InputError(f"{key!r} names no relation. Write it like user:rates:film=ratings.csv.")
    return parts[0], parts[1], parts[2]


def paths(given: Any) -> list[Path]:
    return [Path(path).expanduser() for path in by_key(given).values()]


def absolute(given: Any) -> str:
    """The same flag, with those of its paths that exist made to hold from any folder."""
    items = {k: Path(v).absolute() if Path(v).exists() else v for k, v in by_key(given).items()}
    return ",".join(f"{key}={path}" if key else str(path) for key, path in items.items())


def _exists(path: str) -> bool:
    return os.path.lexists(Path(path).expanduser())
