"""Measures link prediction on Cora and graph classification on ENZYMES, and prints Markdown.

ENZYMES is read from tu/ENZYMES in the data folder. Results are stored as they come, and those that
are stored are not made again. Run nothing else meanwhile: all of it takes about half an hour.
"""

from collections.abc import Sequence

from benchmarks import stored
from benchmarks.tasks import agreement, curves, speed


def main(arguments: Sequence[str]) -> int:
    parts = {"speed": speed, "agreement": agreement, "curves": curves}
    return stored.run("tasks", __doc__, parts, arguments)
