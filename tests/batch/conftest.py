import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from jgcn.results.collection import Results


@pytest.fixture
def launch():
    """Starts depth_sweep in a process of its own, on so many virtual devices."""
    started = []

    def start(*arguments, devices=1, program=("-m", "experiments.depth_sweep")):
        command = [sys.executable, *program, *map(str, arguments)]
        environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        root = Path(__file__).parents[2]
        # A shell's background job ignores SIGINT, and would pass that on.
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        started.append(subprocess.Popen(command, env=environment, cwd=root, **pipes))
        signal.signal(signal.SIGINT, previous)
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def assert_same():
    """Compares two result folders' runs: bit for bit, unless there is a tolerance."""

    def compare(actual, expected, tolerance=0):
        actual, expected = Results.load([actual]), Results.load([expected])
        assert expected.records and set(actual.records) == set(expected.records)
        for run_id, record in expected.records.items():
            assert record["result"]["status"] == "done"
            wanted = record["result"] | {"seconds": 0, "tracked": 0}
            found = actual.records[run_id]["result"] | {"seconds": 0, "tracked": 0}
            assert found == pytest.approx(wanted, abs=tolerance)
            assert actual.records[run_id]["result"]["tracked"] == record["result"]["tracked"]
            for group in ("curves", "variables", "track"):
                found, wanted = (results.arrays(run_id, group) for results in (actual, expected))
                assert set(found) == set(wanted)
                for name, array in wanted.items():
                    np.testing.assert_allclose(found[name], array, rtol=0, atol=tolerance)

    return compare
