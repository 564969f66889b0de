"""Trains a grid of models × depths × settings × seeds, and prints the table of scores.

Each finished batch is saved at once, and repeating a command trains only what is missing.
"""

import sys
from typing import Any

from absl import flags

from experiments import cli, data_flags, runtime, sweep_flags
from experiments.sweeping import fail_on_failed_runs, train_sweep


def define(flag_values: flags.FlagValues) -> None:
    sweep_flags.define(flag_values)
    own: dict[str, Any] = {"flag_values": flag_values}
    flags.DEFINE_string(
        "best_from",
        None,
        "A result folder. Each model and depth takes its settings of best mean validation score "
        "from there, but for those that this command gives a single value.",
        **own,
    )
    flags.DEFINE_list(
        "track", [], "Per-layer measures to record in training; docs/theory.md lists them.", **own
    )
    flags.DEFINE_integer("track_every", 10, "The epochs between two records of --track.", **own)
    flags.DEFINE_bool("dry_run", False, "Print the plan. Train and download nothing.", **own)
    data_flags.define(flag_values)


def main(flag_values: flags.FlagValues) -> None:
    grid, execution = sweep_flags.grid(flag_values), sweep_flags.execution(flag_values)
    data_flags.check(flag_values)
    with runtime.configured_jax(flag_values.platform, flag_values.precision):
        from jgcn.sweep.folder import ResultFolder
        from jgcn.sweep.plan import make_plan
        from jgcn.sweep.results import Results

        folder = ResultFolder(sweep_flags.out(flag_values))
        best = None
        if flag_values.best_from:
            best = Results.load([flag_values.best_from]).best_settings()
            for flag, position in (("models", 0), ("depths", 1)):
                if not flag_values[flag].present:
                    flag_values[flag].parse(",".join(dict.fromkeys(str(k[position]) for k in best)))
            grid = sweep_flags.grid(flag_values)
        runs = grid.runs(best)
        if execution.track:
            from jgcn.sweep import tracking

            tracking.check(execution.track)
        if flag_values.dry_run:
            print(make_plan(runs, data_flags.known_shape(flag_values), execution).describe())
            return
        results = train_sweep(flag_values, data_flags.load(flag_values), runs, execution, folder)

    from jgcn.report.build import write_report
    from jgcn.report.terminal import print_report

    print_report(results, write_report(folder, results))
    fail_on_failed_runs(results)


COMMAND = cli.Command("depth_sweep", __doc__, define, main)

if __name__ == "__main__":
    sys.exit(COMMAND.run(sys.argv[1:]))
