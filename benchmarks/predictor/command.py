"""Measures a saved predictor's latency and its explanations, and prints Markdown.

Results are stored as they come, and those that are stored are not made again. The fitted predictors
are kept in jgcn's cache folder. Run nothing else meanwhile: it takes a quarter of an hour.
"""

from collections.abc import Sequence

from benchmarks import stored
from benchmarks.predictor import fidelity, latency, planted


def main(arguments: Sequence[str]) -> int:
    parts = {"latency": latency, "planted": planted, "fidelity": fidelity}
    return stored.run("predictor", __doc__, parts, arguments)
