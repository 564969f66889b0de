"""The sharded back end, in a process that has eight virtual devices."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest

import jgcn
from jgcn.data.catalogue import ENTRIES
from jgcn.distributed import placeholders
from jgcn.distributed.devices import DeviceGroup
from jgcn.ops import shards
from jgcn.sweep.batch import Batch
from jgcn.sweep.execution import Execution
from jgcn.sweep.grid import Grid
from jgcn.sweep.programs import Programs


def test_edges_are_balanced_though_the_hubs_come_first():
    rng = np.random.default_rng(0)
    senders, receivers = (5000 * rng.random(60_000) ** 2).astype(int), rng.integers(0, 5000, 60_000)
    graph = jgcn.Graph.from_edges(senders, receivers, 5000)
    by_ranges = np.bincount(np.asarray(graph.receivers) // 625)
    parts = shards.split(graph.operator, 8)
    own, others = (block.matrix.pattern.starts[..., -1] for block in (parts.own, parts.others))
    entries = own + others.sum(axis=1)
    assert entries.sum() == graph.num_edges and by_ranges.max() > 1.8 * by_ranges.mean()
    largest_row = np.bincount(graph.receivers).max()  # A row is never split.
    assert entries.max() < entries.mean() + largest_row and others.max() < 1.1 * others.mean()


def products_match_scipy():
    jax.config.update("jax_enable_x64", True)
    rng = np.random.default_rng(0)
    cases = [(3, 2, 8, "auto"), (50, 300, 3, "segment_sum"), (97, 4000, 2, "deterministic")]
    for nodes, edges, count, implementation in cases:
        ends, weights = rng.integers(0, nodes, (2, edges)), rng.random(edges)
        graph = jgcn.Graph.from_edges(*ends, nodes, weights, "none", self_loops=False)
        mesh, p = DeviceGroup(tuple(jax.devices()[:count])).mesh, graph.operator.to_scipy()
        parts = shards.split(graph.operator, count)
        matrix = shards.ShardedMatrix(**vars(graph.operator), shards=parts, mesh=mesh)

        @jax.jit
        def both_ways(matrix, x, implementation=implementation):
            y, back = jax.vjp(lambda x: shards.multiply_sharded(matrix, x, implementation), x)
            return y, back(x)[0]

        x = rng.normal(size=(nodes, 5))
        np.testing.assert_allclose(both_ways(matrix, x), [p @ x, p.T @ x], atol=1e-12)
        p.data = rng.normal(size=p.nnz)
        found = both_ways(matrix.with_values(p.data), x)
        np.testing.assert_allclose(found, [p @ x, p.T @ x], atol=1e-12)


def eight_shards_take_under_a_quarter():
    (run,) = Grid(["dgcn"], [16], {"family": "ogb", "width": 128, "metric": "accuracy"}, [0]).runs()
    batch, sizes = Batch((run,), ("dropout",), True, None), []
    for count in (1, 8):
        row = DeviceGroup(tuple(jax.devices()[:count]))
        task = placeholders.data_shapes(ENTRIES["ogbn-arxiv"].shape, row, "float32", "auto")
        sizes.append(Programs(ENTRIES["ogbn-arxiv"].shape, Execution()).measured_bytes(batch, task))
    assert sizes[1] < sizes[0] / 4, sizes


@pytest.mark.parametrize(
    "check",
    [products_match_scipy, pytest.param(eight_shards_take_under_a_quarter, marks=pytest.mark.slow)],
)
def test_on_eight_devices(check):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "8", "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, __file__, check.__name__]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


if __name__ == "__main__":
    globals()[sys.argv[1]]()
