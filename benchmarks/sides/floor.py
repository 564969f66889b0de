"""The time of an epoch's dense and sparse products alone, at the best rates that one core shows.

The products are those of the model as written: every row of every layer, forward, backward and in
evaluation. jgcn skips some of them, so it can come out below this floor.
"""

import json
import sys
import timeit
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks.sides import job as protocol
from benchmarks.sides.job import Job
from jgcn.graph.sparse import SPARSE_BELOW, SparseMatrix
from jgcn.ops.product import multiply


def best_seconds(function: Callable[..., jax.Array], *arguments: Any) -> float:
    compiled, placed = jax.jit(function), jax.device_put(arguments)
    return min(timeit.repeat(lambda: compiled(*placed).block_until_ready(), number=1, repeat=5))


def floor(job: Job) -> float:
    square = np.ones((1536, 1536), np.float32)
    flops_per_second = 2 * 1536**3 / best_seconds(lambda a: a @ a, square)
    x, p = job.data["features"], SparseMatrix.from_scipy(job.operator())
    classes = int(job.data["labels"].max()) + 1

    def dense(inputs: int, outputs: int) -> float:
        return 2 * len(x) * inputs * outputs / flops_per_second

    def propagation(width: int) -> float:
        def steps(p: SparseMatrix, h: jax.Array) -> jax.Array:
            return jax.lax.fori_loop(0, 2, lambda _, h: multiply(p, multiply(p, h)), h)

        return best_seconds(steps, p, np.ones((len(x), width), np.float32)) / 4

    first = dense(x.shape[1], job.width)
    if np.count_nonzero(x) < SPARSE_BELOW * x.size:
        kernel = np.ones((x.shape[1], job.width), np.float32)
        first = best_seconds(multiply, SparseMatrix.from_scipy(x), kernel)
    if job.family == "tuned":  # SAGE's root and a linear residual count as one map.
        passes = 4 if job.model == "gat" else 3  # Attention's gradient is a product per edge.
        later = 2 * (job.depth - 1) * dense(job.width, job.width) + dense(job.width, classes)
        return 3 * 2 * first + passes * job.depth * propagation(job.width) + 4 * later
    last_is_conv = job.model == "gcn" and job.family == "ogb"
    hidden = job.depth - (job.model == "gcn") - last_is_conv
    sparse = (job.depth - last_is_conv) * propagation(job.width)
    sparse += propagation(classes) if last_is_conv else 0
    return 3 * (first + sparse) + 4 * (
        hidden * dense(job.width, job.width) + dense(job.width, classes)
    )


if __name__ == "__main__":
    for fields in json.loads(sys.argv[1]):
        protocol.wait_for_start()
        protocol.report(floor(Job(**fields)), 0)
