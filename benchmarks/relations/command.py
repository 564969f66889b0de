"""Measures jgcn on graphs with direction, types, edge columns and time, and prints Markdown.

Results are stored as they come, and those that are stored are not made again. Run nothing else
meanwhile: all of it takes two hours.
"""

from collections.abc import Sequence

from benchmarks import stored
from benchmarks.relations import curves, scores, speed


def main(arguments: Sequence[str]) -> int:
    parts = {"fit": scores, "speed": speed, "curves": curves}
    return stored.run("relations", __doc__, parts, arguments)
