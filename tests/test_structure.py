"""Imports point one way, and importing costs and changes nothing."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import jgcn

PACKAGE = Path(jgcn.__file__).parent
# A part may import from its own line and from those above it.
LAYERS = [
    {"errors", "options", "lazy", "cache", "storage", "hashing", "sparse", "graph", "traced_graph"},
    {"kernels"},
    {"propagation"},
    {"models"},
    {"data"},
    {"training"},
    {"theory"},
    {"sweep"},
    {"diagnosis"},
    {"report"},
    {"replication"},
    {"console", "__init__"},
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way():
    wrong = []
    for path in PACKAGE.rglob("*.py"):
        own = LEVEL[path.relative_to(PACKAGE).parts[0].removesuffix(".py")]
        for name in imported(path):
            top, part, *_ = [*name.split("."), ""]
            if top in ("experiments", "absl", "torch") or (top == "jgcn" and LEVEL[part] > own):
                wrong.append((path.name, name))
    assert not wrong


def python(script):
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()[-1]


def test_importing_every_public_name_has_no_side_effects():
    script = """
import sys, jax, flax.linen, optax
from absl import flags
from jax._src import xla_bridge
before = dict(jax.config.values), set(flags.FLAGS)
from jgcn import *
from jgcn.ops.kernels import library
assert (dict(jax.config.values), set(flags.FLAGS)) == before
assert not xla_bridge.backends_are_initialized() and not library._load.cache_info().misses
print(sorted({"pandas", "matplotlib", "torch"} & set(sys.modules)))
"""
    assert python(script) == "[]"


@pytest.mark.parametrize(
    "command",
    ["depth_sweep", "describe", "diagnose", "stability", "replicate", "predict", "report"],
)
def test_help_and_flag_errors_do_not_wait_for_jax(command):
    script = f"""
import sys
from jgcn.console import main
for flag, status in (("--help", 0), ("--models=gnc", 2), ("--depths=0", 2)):
    sys.argv = ["jgcn", "{command}", flag]
    assert main() == status
print(sorted({{"jax", "pandas", "matplotlib"}} & set(sys.modules)))
"""
    assert python(script) == "[]"
