"""Measures jgcn on millions of nodes and a thousand layers, and prints Markdown.

Results are stored as they come, and those that are stored are not made again. The generated graphs
take 3 GB in jgcn's cache folder, and the peers 20 GB of memory. Run nothing else meanwhile.
"""

from collections.abc import Sequence

from benchmarks import stored
from benchmarks.large import accuracy, fits, speed


def main(arguments: Sequence[str]) -> int:
    parts = {"speed": speed, "accuracy": accuracy, "fit": fits}
    return stored.run("large", __doc__, parts, arguments)
