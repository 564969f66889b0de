"""Tries the paper's claims one by one, and writes a page with a verdict on each.

By default seeds and depths are cut so that it takes about 80 minutes of one CPU core; the page
states each cut. Claims 13 and 14 run on the OGB sets, and 14 also on Amazon Photo, if those are in
the data folder. They take much longer.
Repeating a command trains only what is missing.
"""

import sys
from typing import Any

from absl import flags

from experiments import cli, data_flags, option_flags, runtime, sweep_flags
from experiments.sweeping import run_with_progress
from jgcn.common.errors import InputError, check_choice
from jgcn.sweep.execution import Execution

_CLAIMS = [str(number) for number in range(1, 15)]
_MOST_SEEDS = 1000


def define(flag_values: flags.FlagValues) -> None:
    own: dict[str, Any] = {"flag_values": flag_values}
    flags.DEFINE_list("claims", _CLAIMS, "The claims' numbers, as in docs/measurements.md.", **own)
    flags.DEFINE_bool("quick", False, "Cut more, to end within 10 minutes on two cores.", **own)
    flags.DEFINE_bool("full", False, "Cut nothing: the paper's protocol.", **own)
    flags.DEFINE_integer(
        "num_seeds",
        None,
        f"The seeds of every claim: 2 to {_MOST_SEEDS}.",
        lower_bound=2,
        upper_bound=_MOST_SEEDS,
        **own,
    )
    flags.DEFINE_integer("epochs", None, "The most epochs of any run.", lower_bound=1, **own)
    flags.DEFINE_string("out", "results/replicate", "The result folder.", **own)
    option_flags.define(flag_values, Execution, ["graph_shards"])
    others = flags.FlagValues()
    sweep_flags.define(others)
    data_flags.define(others)
    for name in ("data_dir", "platform", "max_time", *sweep_flags.EXECUTION):
        flag_values[name] = others[name]


def main(flag_values: flags.FlagValues) -> None:
    for number in flag_values.claims or [""]:
        check_choice("claim", number, _CLAIMS)
    if flag_values.quick and flag_values.full:
        raise InputError("--quick and --full exclude each other. Give one of them, or neither.")
    execution = sweep_flags.execution(flag_values)
    with runtime.configured_jax(
        flag_values.platform, max_time=sweep_flags.duration(flag_values, "max_time")
    ):
        from jgcn.replication.claims import replicate
        from jgcn.replication.experiment import Experiment, RunFailed
        from jgcn.results.folder import ResultFolder

        folder = ResultFolder(flag_values.out)
        folder.create()
        name = "replicate.flags" if folder.has("plan.json") else "config.flags"
        folder.save_config(cli.as_flagfile(flag_values), name)
        size = "quick" if flag_values.quick else "full" if flag_values.full else "standard"
        experiment = Experiment(
            folder,
            size,
            flag_values.data_dir,
            execution,
            run_with_progress,
            num_seeds=flag_values.num_seeds,
            most_epochs=flag_values.epochs,
        )
        try:
            replicate(experiment, sorted(set(map(int, flag_values.claims))))
        except RunFailed as error:
            raise cli.Failure(f"{error}. Mend that and run the same command again.") from error

    from jgcn.report import replication, terminal
    from jgcn.report.build import write_report

    replication.print_verdicts(folder)
    terminal.print_place(write_report(folder))


COMMAND = cli.Command("replicate", __doc__, define, main)

if __name__ == "__main__":
    sys.exit(COMMAND.run_as_process(sys.argv[1:]))
