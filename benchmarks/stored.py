"""A command whose cases take long, and so are stored as they come."""

import argparse
import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType

from benchmarks.fit.graphs import add_data_dir
from benchmarks.processes import CORES, processor
from jgcn.common.storage import replace_file


def run(name: str, text: str, parts: Mapping[str, ModuleType], arguments: Sequence[str]) -> int:
    """Each part has `CASES`, `measure(case, data, work)`, and `show` of its results by case."""
    parser = argparse.ArgumentParser(f"python -m benchmarks {name}", description=text)
    names = [f"{part} {case}" for part, own in parts.items() for case in own.CASES]
    choices = f"the beginnings of any of: {', '.join(names)}; by default all"
    parser.add_argument("cases", nargs="*", help=choices)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / name / "scores.json")
    add_data_dir(parser)
    given = parser.parse_args(arguments)
    wanted = [one for one in names if one.startswith(tuple(given.cases or [""]))]
    if not wanted or not given.data_dir:
        parser.error(f"give --data_dir, and {choices}")
    stored = json.loads(given.out.read_text()) if given.out.exists() else {}
    for key in (one for one in wanted if one not in stored):
        part, _, case = key.partition(" ")
        with tempfile.TemporaryDirectory() as work:
            found = parts[part].measure(case, given.data_dir.resolve(), Path(work))
        stored[key] = found | {"machine": f"{len(CORES)} cores of {processor()}"}
        replace_file(given.out, (json.dumps(stored, indent=1) + "\n").encode())
    for part, own in parts.items():
        own.show({case: stored[key] for case in own.CASES if (key := f"{part} {case}") in stored})
    return 0
