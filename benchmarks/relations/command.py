"""Measures jgcn on graphs with direction, types, edge columns and time, and prints Markdown.

Results are stored as they come, and those that are stored are not made again. Run nothing else
meanwhile: all of it takes an hour.
"""

import argparse
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.fit.graphs import add_data_dir
from benchmarks.processes import CORES, processor
from benchmarks.relations import curves, scores, speed
from jgcn.common.storage import replace_file

_PARTS = {"fit": scores, "speed": speed, "curves": curves}


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks relations", description=__doc__)
    names = [f"{part} {case}" for part, own in _PARTS.items() for case in own.CASES]
    text = f"the beginnings of any of: {', '.join(names)}; by default all"
    parser.add_argument("cases", nargs="*", help=text)
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("scores.json"))
    add_data_dir(parser)
    given = parser.parse_args(arguments)
    wanted = [name for name in names if name.startswith(tuple(given.cases or [""]))]
    if not wanted or not given.data_dir:
        parser.error(f"give --data_dir, and {text}")
    stored = json.loads(given.out.read_text()) if given.out.exists() else {}
    for name in (name for name in wanted if name not in stored):
        part, _, case = name.partition(" ")
        with tempfile.TemporaryDirectory() as work:
            found = _PARTS[part].measure(case, given.data_dir.resolve(), Path(work))
        stored[name] = found | {"machine": f"{len(CORES)} cores of {processor()}"}
        replace_file(given.out, (json.dumps(stored, indent=1) + "\n").encode())
    for part, own in _PARTS.items():
        own.show({case: stored[key] for case in own.CASES if (key := f"{part} {case}") in stored})
    return 0
