"""What has been released keeps working. Record additions with `python tests/test_public.py`."""

import importlib
import inspect
import json
import re
from pathlib import Path

from absl import flags

from jgcn.console import COMMANDS
from jgcn.results.run import RUN_SETTINGS
from jgcn.sweep.execution import Execution

ROOT = Path(__file__).parents[1]
RECORD = Path(__file__).with_name("public.json")
PACKAGES = ["jgcn", "jgcn.data", "jgcn.models", "jgcn.theory", "jgcn.diagnosis"]


def public_objects():
    for package in map(importlib.import_module, PACKAGES):
        for name in package.__all__:
            yield f"{package.__name__}.{name}", getattr(package, name)


def parameters(value):
    """Each as "name", "name=default" where that is a plain value, or "*name" if keyword-only."""
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return []
    found = []
    for p in inspect.signature(value).parameters.values():
        plain = isinstance(p.default, bool | int | float | str | type(None))
        default = "" if p.default is p.empty else f"={p.default!r}" if plain else "=…"
        found.append(f"{'*' * (p.kind >= p.KEYWORD_ONLY)}{p.name}{default}")
    return found


def surface():
    found = {name: parameters(value) for name, value in public_objects()}
    for name, value in public_objects():
        if name in ("jgcn.Graph", "jgcn.SparseMatrix", "jgcn.Dataset"):
            own = [member for member in vars(value) if not member.startswith("_")]
            found |= {f"{name}.{member}": parameters(getattr(value, member)) for member in own}
    # `train` and `run_sweep` take these as `**settings`.
    found["settings"] = [f"*{name}={setting.default!r}" for name, setting in RUN_SETTINGS.items()]
    found["execution"] = [f"*{name}={value!r}" for name, value in vars(Execution()).items()]
    found["presets"] = sorted(f"*{path.name}" for path in ROOT.glob("experiments/flags/*.flags"))
    for command in COMMANDS:
        flag_values = flags.FlagValues()
        importlib.import_module(f"experiments.{command}").COMMAND.define(flag_values)
        found[command] = [f"*{name}={flag_values[name].default}" for name in flag_values]
    return found


def test_no_name_argument_default_or_flag_has_gone():
    now = surface()
    for name, released in json.loads(RECORD.read_text()).items():
        assert name in now and set(released) <= set(now[name]), name
        positional = [p for p in released if not p.startswith("*")]
        assert now[name][: len(positional)] == positional, name


def test_every_name_is_listed_and_shown_in_an_example():
    texts = [path.read_text() for path in (*ROOT.glob("jgcn/**/*.py"), *ROOT.glob("docs/**/*.md"))]
    snippets = re.findall(r"^\s*(?:>>>|\.\.\.) .*|^```python$(?s:.*?)```", "\n".join(texts), re.M)
    shown, listed = (
        set(re.findall(r"\w+", " ".join(snippets))),
        (ROOT / "docs/reference/api.md").read_text(),
    )
    for path, _ in public_objects():
        name = path.rpartition(".")[2]
        assert f"`{name}`" in listed and name in shown, path


def test_every_name_argument_and_flag_is_recorded():
    recorded = json.loads(RECORD.read_text())
    assert {name: set(found) for name, found in surface().items()} == {
        name: set(found) for name, found in recorded.items()
    }


if __name__ == "__main__":
    lines = [f"{json.dumps(k)}: {json.dumps(v, ensure_ascii=False)}" for k, v in surface().items()]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
