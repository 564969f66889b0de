"""Measures uniform stability, beside the bound of Theorem 4 and the observed gap.

Each model trains from one initialisation on the split, and on copies with one training node
exchanged for a test node, all in one vmap. The largest change in any output is a lower estimate of
ε. Each measurement is saved at once, and repeating a command does only what is missing.
"""

import math
import sys
from typing import Any

from absl import flags

from experiments import cli, data_flags, runtime, sweep_flags
from jgcn.common.errors import InputError, check_choice
from jgcn.models.config import MODEL_SETTINGS
from jgcn.sweep.grid import Grid

_SETTINGS = (*MODEL_SETTINGS, "learning_rate", "weight_decay", "optimizer", "epochs")
_PASSED_ON = ("num_seeds", "first_seed", "precision", "memory_limit")
_BOTH = ["theorem", "practical"]


def define(flag_values: flags.FlagValues) -> None:
    own: dict[str, Any] = {"flag_values": flag_values}
    flags.DEFINE_list(
        "setting",
        _BOTH,
        "theorem: two classes, the ramp loss, gradient descent, and the models of Theorem 4. "
        "practical: the models, loss and optimiser of a sweep.",
        **own,
    )
    flags.DEFINE_integer("num_swaps", 8, "The exchanges that are sampled.", lower_bound=1, **own)
    flags.DEFINE_float("margin", 1.0, "γ of the ramp loss.", **own)
    of_sweep = flags.FlagValues()
    sweep_flags.define(of_sweep, seeds=1)
    for name in ("models", "depths", *_SETTINGS, *_PASSED_ON, "platform"):
        flag_values[name] = of_sweep[name]
    flags.DEFINE_string(
        "out",
        None,
        "The result folder, which may be a sweep's. By default results/<name>-stability.",
        **own,
    )
    data_flags.define(flag_values)


def main(flag_values: flags.FlagValues) -> None:
    settings: dict[str, Any] = {
        name: flag_values[name].value for name in _SETTINGS if flag_values[name].present
    }
    _check(flag_values, settings)
    with runtime.configured_jax(flag_values.platform, flag_values.precision):
        from jgcn.diagnosis import compare_stability
        from jgcn.results.folder import ResultFolder

        folder = ResultFolder(sweep_flags.out(flag_values, "-stability"))
        passed = ("setting", "num_swaps", "margin", *_PASSED_ON)
        document = compare_stability(
            data_flags.load(flag_values),
            flag_values.models,
            flag_values.depths,
            out=folder.path,
            **{name: getattr(flag_values, name) for name in passed},
            **settings,
        )

    from jgcn.report.build import write_report
    from jgcn.report.stability import print_stability

    flag_values["out"].parse(folder.path)
    name = "stability.flags" if folder.has("plan.json") else "config.flags"
    folder.save_config(cli.as_flagfile(flag_values), name)
    print_stability(document, write_report(folder))


def _check(flag_values: flags.FlagValues, settings: dict[str, Any]) -> None:
    """Finds the mistakes that show before JAX is imported."""
    for name in flag_values.setting or [""]:
        check_choice("setting", name, _BOTH)
    for name in ("margin", "num_seeds", "memory_limit"):
        value = flag_values[name].value
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{name} must be above 0, got {value}.")
    seeds = range(flag_values.first_seed, flag_values.first_seed + flag_values.num_seeds)
    Grid(flag_values.models, flag_values.depths, settings, seeds, flag_values.precision)
    data_flags.check(flag_values)


COMMAND = cli.Command("stability", __doc__, define, main)

if __name__ == "__main__":
    sys.exit(COMMAND.run_as_process(sys.argv[1:]))
