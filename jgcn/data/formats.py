"""Tells the format of a file or folder from what it holds, and calls its reader."""

import re
from pathlib import Path

from jgcn.data.options import Options
from jgcn.data.raw import RawData
from jgcn.errors import InputError


def read_path(path: Path, options: Options) -> RawData:
    if match := re.fullmatch(r"ind\.(.+)\.x", path.name):
        from jgcn.data.readers import planetoid

        return planetoid.read(path.parent, match[1])
    if path.name == "edge.csv.gz":
        from jgcn.data.readers import ogb

        return ogb.read(path.parent.parent)
    raise InputError(f"{path} is in no known format.")
