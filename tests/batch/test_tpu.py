"""A compiler's view of our programs for a TPU. `.ci/full tpu` runs the tests that need libtpu."""

import math
import re
from importlib.util import find_spec

import pytest

from experiments import cli

needs_libtpu = pytest.mark.skipif(not find_spec("libtpu"), reason="needs the extra `tpu`")
ARXIV = ["--flagfile=arxiv.flags", "--dry_run", "--models=dgcn", "--depths=16", "--num_seeds=1"]
ARXIV += ["--remat=on"]
ENTRIES, NODES = 2_484_941, 169_343
ON_VIRTUAL_DEVICES = """
import jax, runpy
from jgcn.sweep import dry_run
dry_run.devices_of = lambda target: (jax.devices(), 16 * 2**30)
runpy.run_module("experiments.depth_sweep", run_name="__main__")
"""


def gigabytes(output):
    size, unit = re.search(r"([\d.]+) ([GM])B per chip, fits", output).groups()
    return float(size) / (1 if unit == "G" else 1000)


@pytest.fixture
def dump(tmp_path, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", f"--xla_dump_to={tmp_path} --xla_dump_hlo_as_text")
    monkeypatch.setenv("JAX_ENABLE_COMPILATION_CACHE", "false")
    return tmp_path


def assert_small_with_nothing_that_a_tpu_is_slow_at(output, dump):
    # One device would hold at least a float for each node, unit and layer.
    assert gigabytes(output) < NODES * 128 * 16 * 4 / 1e9 / 3

    (program,) = (path.read_text() for path in dump.glob("*advance*after_optimizations.txt"))
    scatters = re.findall(r" scatter\(.*", program)
    assert scatters and all("indices_are_sorted=true" in scatter for scatter in scatters)
    assert not re.search(r" (sort|all-gather(-start)?)\(", program)
    shapes = [[*map(int, s.split(","))] for s in set(re.findall(r"f32\[([\d,]+)\]", program))]
    per_layer = (math.prod(shape[1:] if shape[0] == 16 else shape) for shape in shapes)
    assert max(per_layer) < min(ENTRIES / 8, NODES) * 128


@pytest.mark.slow
def test_a_sharded_program_for_virtual_devices(launch, dump):
    flags = [*ARXIV, "--target=v5e:2x4", "--graph_shards=8", "--implementation=segment_sum"]
    process = launch(*flags, devices=8, program=("-c", ON_VIRTUAL_DEVICES))
    output = process.communicate()[0]
    assert process.returncode == cli.SUCCESS and "8 × cpu" in output, output
    assert_small_with_nothing_that_a_tpu_is_slow_at(output, dump)


@needs_libtpu
def test_a_sharded_program_for_a_tpu(launch, dump):
    process = launch(*ARXIV, "--target=v5e:2x4", "--graph_shards=8")
    output = process.communicate()[0]
    assert process.returncode == cli.SUCCESS and "8 × TPU v5 lite" in output, output
    assert_small_with_nothing_that_a_tpu_is_slow_at(output, dump)


@needs_libtpu
@pytest.mark.slow
def test_a_sweep_that_does_not_fit_says_so(launch):
    process = launch(*ARXIV, "--target=v5e:2x2", "--models=gcn", "--width=2048")
    output = process.communicate()[0]
    assert process.returncode == cli.FAILURE and "Traceback" not in output
    assert "DOES NOT FIT" in output and "Raise --graph_shards" in output
