"""The `jgcn` script: `jgcn depth_sweep …` does what `python -m experiments.depth_sweep …` does."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

from jgcn.common.errors import InputError, check_choice

COMMANDS = (
    *("fit", "predict", "explain", "depth_sweep", "describe"),
    *("diagnose", "stability", "replicate", "report"),
)


def main() -> int:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in ("-h", "--help"):
        _experiments("streams").outlive_readers()
        print(f"usage: jgcn {{{','.join(COMMANDS)}}} [flags]")
        print("`jgcn COMMAND --help` lists a command's flags.")
        return 0
    try:
        check_choice("command", name, COMMANDS)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return _experiments(name).COMMAND.run_as_process(arguments)


def _experiments(name: str) -> ModuleType:
    # Our `experiments` stands beside this package. A user's own may be earlier on the path.
    sys.path.insert(0, str(Path(__file__).parents[1]))
    importlib.import_module("experiments")
    del sys.path[0]
    return importlib.import_module(f"experiments.{name}")
