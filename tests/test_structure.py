"""Imports point one way, and importing costs and changes nothing."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import jgcn
from jgcn.console import COMMANDS
from jgcn.ops.executor import Executor

PACKAGE = Path(jgcn.__file__).parent
# A part may import from its own line and from those above it.
LAYERS = [
    {"common"},
    {"graph"},
    {"ops"},
    {"models"},
    {"data"},
    {"training"},
    {"theory"},
    {"results"},
    {"distributed"},
    {"sweep"},
    {"prediction"},
    {"diagnosis", "replication", "search"},
    {"report"},
    {"fitting"},
    {"console", "__init__"},
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for package in (PACKAGE, PACKAGE.parent / "experiments")
    for path in package.rglob("*.py")
}


def imported(source):
    """Every import, also those in functions and for type checking, down to the name."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way():
    wrong = []
    for path in PACKAGE.rglob("*.py"):
        own = LEVEL[path.relative_to(PACKAGE).parts[0].removesuffix(".py")]
        for name in imported(path.read_text()):
            top, part, *_ = [*name.split("."), ""]
            if top in ("experiments", "absl", "torch") or (top == "jgcn" and LEVEL[part] > own):
                wrong.append((path.name, name))
    assert not wrong


def test_no_modules_import_each_other_in_a_circle():
    def module_of(name):
        return name if name in MODULES else name.rpartition(".")[0]

    graph = {
        module: {module_of(name) for name in imported(path.read_text())} & MODULES.keys()
        for module, path in MODULES.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def forbidden_in_models(source):
    """Models describe layers and hand them over. How those run, and on which rows, is private."""
    allowed = ("layer.", "dropout.", "hashing.", "executor.", "precomputed.", "propagat")
    found = [
        name
        for name in imported(source)
        if name.startswith(("jgcn.ops", "jax.ffi", "ctypes"))
        and not name.startswith(tuple(f"jgcn.ops.{start}" for start in allowed))
    ]
    used = {node.attr for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)}
    private = {n for n in (*dir(Executor), *Executor.__annotations__) if re.match("_[a-z]", n)}
    secrets = private | {"default_backend", "implementation", "takes_kernel"}
    return found + sorted((used | {n.rpartition(".")[2] for n in imported(source)}) & secrets)


def test_no_model_imports_a_kernel_or_knows_of_rows_and_back_ends():
    for module, path in MODULES.items():
        if module.startswith("jgcn.models"):
            assert not forbidden_in_models(path.read_text()), module
    for line in (
        "from jgcn.ops import fused_dense",
        "import jgcn.ops.kernels.library",
        "from jgcn.ops.propagation import takes_kernel",
        "ops.executor._rows",
    ):
        assert forbidden_in_models(line)


def test_only_the_data_asks_what_shape_labels_have():
    asking = [m for m, path in MODULES.items() if "labels.ndim" in path.read_text()]
    assert asking == ["jgcn.data.dataset"]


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
    COMMANDS,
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
