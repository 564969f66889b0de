"""The GPU compiler's view of our programs. `.ci/full gpu` runs the tests that need it."""

import math
import re
from importlib.util import find_spec

import pytest

from experiments import cli
from experiments.depth_sweep import COMMAND

has_compiler = find_spec("jax_cuda13_plugin") or find_spec("jax_cuda12_plugin")
needs_compiler = pytest.mark.skipif(not has_compiler, reason="needs the extra `cuda13`")
ARXIV = ["--flagfile=arxiv.flags", "--dry_run", "--models=dgcn", "--depths=4", "--num_seeds=2"]
ENTRIES = 2_484_941


@pytest.fixture
def compiled(launch, tmp_path, monkeypatch):
    """Returns the optimised text of a dry run's one program."""
    monkeypatch.setenv("XLA_FLAGS", f"--xla_dump_to={tmp_path} --xla_dump_hlo_as_text")
    monkeypatch.setenv("JAX_ENABLE_COMPILATION_CACHE", "false")

    def run(*flags):
        process = launch(*ARXIV, *flags)
        output = process.communicate()[0]
        assert process.returncode == cli.SUCCESS and "per chip, fits" in output, output
        (path,) = tmp_path.glob("*advance*after_optimizations.txt")
        return path.read_text()

    return run


@needs_compiler
@pytest.mark.parametrize("back_end", ["segment_sum", "gather", "deterministic"])
def test_nothing_that_a_gpu_is_slow_at(compiled, back_end):
    program = compiled("--target=h100", f"--implementation={back_end}")
    scatters = re.findall(r" scatter\(.*", program)
    assert bool(scatters) == (back_end == "segment_sum")
    assert all("indices_are_sorted=true" in scatter for scatter in scatters)
    assert not re.search(r" (sort|conditional|infeed|outfeed)\(|callback", program)
    # The host waits for the device once an epoch: all other loops have a known length.
    loops = re.findall(r" while\(.*", program)
    assert sum("known_trip_count" not in loop for loop in loops) == 1
    stored = re.findall(r"= f32\[([\d,]+)\]\S* (?:fusion|custom-call)\(", program)
    assert max(math.prod(map(int, shape.split(","))) for shape in stored) < ENTRIES * 128


@needs_compiler
def test_tf32_reaches_the_products(compiled):
    program = compiled("--target=l4", "--matmul_precision=tensorfloat32")
    assert "operand_precision={high,high}" in program or '["HIGH","HIGH"]' in program


@needs_compiler
def test_shards_on_four_cards(compiled):
    program = compiled("--target=a100:4", "--graph_shards=4")
    assert "collective-permute" in program and " all-gather" not in program


def test_a_target_that_cannot_be_had(capsys):
    assert COMMAND.run([*ARXIV, "--target=h1000"]) != cli.SUCCESS
    assert "The GPUs are t4," in capsys.readouterr().err
    assert COMMAND.run([*ARXIV, "--target=h100", "--implementation=cusparse"]) != cli.SUCCESS
    assert "needs a real GPU" in capsys.readouterr().err
    if not has_compiler:
        assert COMMAND.run([*ARXIV, "--target=h100"]) != cli.SUCCESS
        assert "`cuda13`" in capsys.readouterr().err


@needs_compiler
@pytest.mark.parametrize(
    "flags",
    [
        ("--family=plain", "--batch_size=8192"),
        ("--models=gcnii", "--partitions=8"),
        ("--models=gcnii", "--partitions=8", "--partitions_per_step=2", "--graph_shards=2"),
        ("--models=resgcn", "--depths=1000", "--num_seeds=1", "--width=64", "--memory_limit=8"),
    ],
)
def test_hops_partitions_and_a_thousand_layers(compiled, flags):
    program = compiled("--target=h100:2", *flags)
    assert not re.search(r" (infeed|outfeed)\(|callback", program)
    assert ("all-reduce" in program) == ("--graph_shards=2" in flags)
