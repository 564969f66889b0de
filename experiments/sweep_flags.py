"""The flags that describe a grid of runs and how to run it. Importing this module is quick."""

import re
from collections.abc import Sequence
from typing import Any

from absl import flags

from experiments import cli, data_flags, option_flags
from jgcn.common.errors import InputError
from jgcn.common.settings import PRECISIONS, Range
from jgcn.models.registry import BUILT_IN
from jgcn.results.run import RUN_SETTINGS
from jgcn.sweep.execution import Execution
from jgcn.sweep.grid import Grid

PAPER_MODELS = ("gcn", "resgcn", "appnp", "gcnii", "dgcn")
EXECUTION = (
    *("batching", "implementation", "remat", "precompute"),
    *("workers", "memory_limit", "checkpoint_every", "callback"),
)
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}


def define(flag_values: flags.FlagValues, depths: Sequence[int] = (2, 8), seeds: int = 3) -> None:
    own: dict[str, Any] = {"flag_values": flag_values}
    flags.DEFINE_list(
        "models",
        list(PAPER_MODELS),
        f"Of {', '.join(BUILT_IN)}, or package.module.Class. Colons add options and settings for "
        "one model, and slashes list values: gcnii:family=original:dropout=0.5/0.6. :name=Ours "
        "names its row.",
        **own,
    )
    flags.DEFINE_list("depths", list(map(str, depths)), "Multiplications by P.", **own)
    for name, setting in RUN_SETTINGS.items():
        choices = "" if isinstance(setting.allowed, Range) else ", ".join(setting.allowed or ())
        default = None if setting.default is None else [str(setting.default)]
        text = f"{setting.help} A comma list{f' of {choices}' if choices else ''}."
        flags.DEFINE_list(name, default, text, **own)
    flags.DEFINE_integer("num_seeds", seeds, "The seeds of each configuration.", **own)
    flags.DEFINE_integer("first_seed", 0, "Where the seeds start.", **own)
    flags.DEFINE_string("precision", "float32", f"{', '.join(PRECISIONS)}.", **own)
    option_flags.define(flag_values, Execution, EXECUTION)
    flags.DEFINE_string(
        "max_time",
        None,
        "Save and exit with status 75 after so long: 90 (seconds), 45m, 12h.",
        **own,
    )
    option_flags.define_platform(flag_values)
    flags.DEFINE_string(
        "out",
        None,
        "The result folder, local or gs://. By default results/<the preset's or the data's name>.",
        **own,
    )


def grid(flag_values: flags.FlagValues) -> Grid:
    if flag_values.num_seeds < 1:
        raise InputError(f"num_seeds must be 1 or more, got {flag_values.num_seeds}.")
    settings = {name: flag_values[name].value for name in RUN_SETTINGS if flag_values[name].present}
    seeds = range(flag_values.first_seed, flag_values.first_seed + flag_values.num_seeds)
    return Grid(flag_values.models, flag_values.depths, settings, seeds, flag_values.precision)


def execution(flag_values: flags.FlagValues) -> Execution:
    return Execution(**option_flags.values(flag_values, Execution))


def duration(flag_values: flags.FlagValues, name: str) -> float | None:
    """A flag's value in seconds."""
    if (text := flag_values[name].value) is None:
        return None
    match = re.fullmatch(r"(\d{1,8}(?:\.\d+)?)([smhd]?)", text)
    if not match or not float(match[1]):
        raise InputError(f"Cannot read --{name}={text}. Write it like 90, 45m or 12h.")
    return min(float(match[1]) * _SECONDS[match[2]], 1e9)


def out(flag_values: flags.FlagValues, suffix: str = "") -> str:
    """The result folder. A preset names it, unless it is the `config.flags` of one."""
    name = cli.preset_name(flag_values) or data_flags.dataset_name(flag_values)
    return flag_values.out or f"results/{name}{suffix}"
