"""Loading the kernels, each case in a process of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import jgcn

SCRIPT = """
import numpy as np, jgcn
graph = jgcn.Graph.from_edges([0, 1], [1, 2], 3)
for width in (1, 7, 70):
    x = np.random.default_rng(0).normal(size=(3, width))
    np.testing.assert_allclose(jgcn.propagate(graph, x), graph.operator.to_scipy() @ x, atol=1e-6)
print(jgcn.active_implementation())
"""


def run(script, cwd=None, **variables):
    command = [sys.executable, "-c", script]
    environment = os.environ | variables
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def test_without_a_compiler_it_runs_and_says_so_once(tmp_path):
    shutil.copytree(
        Path(jgcn.__file__).parent, tmp_path / "jgcn", ignore=shutil.ignore_patterns("*.so")
    )
    script = SCRIPT + "jgcn.propagate(graph, x, implementation='csr')"
    result = run(script, tmp_path, CXX="no-such-compiler", JGCN_CACHE_DIR=str(tmp_path / "cache"))
    assert result.stdout == "segment_sum\n"
    assert result.stderr.count("slower segment_sum path") == 1
    assert "The CSR kernel could not be built" in result.stderr


def test_the_baseline_instruction_set():
    script = SCRIPT + "from jgcn.ops.kernels import library; print(library.has_dense())"
    result = run(script, JGCN_KERNEL_BASELINE="1")
    assert result.stdout == "csr\nFalse\n", result.stderr


def test_a_library_built_from_other_sources_is_not_loaded(monkeypatch):
    from jgcn.ops.kernels import build, library

    path = Path(library._library()._name)
    monkeypatch.setattr(build, "source_checksum", lambda: 1)
    assert library._register(path) is None
