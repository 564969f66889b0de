"""Trains a grid of models × depths × settings × seeds, and prints the table of scores.

Runs are saved as they go, and repeating a command resumes where it stopped.
"""

import logging
import sys
from typing import Any

from absl import flags

from experiments import batch_flags, cli, data_flags, option_flags, runtime, sweep_flags
from experiments.sweeping import fail_on_failed_runs, load_all, train_sweep
from jgcn.common.errors import InputError
from jgcn.results.run import Run
from jgcn.sweep.execution import Execution
from jgcn.sweep.grid import Grid

_WIDE = 256  # Of a named set with fewer features, a dry run needs the catalogue alone.
_logger = logging.getLogger("jgcn.commands")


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
    option_flags.define(flag_values, Execution, ("track", "track_every"))
    flags.DEFINE_bool(
        "dry_run",
        False,
        "Print the plan, with its memory and time. Train and download nothing.",
        **own,
    )
    flags.DEFINE_string(
        "target",
        None,
        "With --dry_run: compile for GPUs such as h100 or a100:4, or a TPU slice such as v5e:2x2, "
        "and say whether the job fits.",
        **own,
    )
    batch_flags.define(flag_values)
    data_flags.define(flag_values)


def main(flag_values: flags.FlagValues) -> None:
    grid, execution = sweep_flags.grid(flag_values), sweep_flags.execution(flag_values)
    for _ in data_flags.each_dataset(flag_values):
        data_flags.check(flag_values)
    batch_flags.check(flag_values)
    if flag_values.target and not flag_values.dry_run:
        raise InputError("--target only compiles. Add --dry_run, or leave it out.")
    with runtime.configured_jax(
        "cpu" if flag_values.target else flag_values.platform,
        flag_values.precision,
        sweep_flags.duration(flag_values, "max_time"),
        batch_flags.joined(flag_values),
    ):
        import jax

        from jgcn.distributed.devices import Hardware
        from jgcn.results.collection import Results
        from jgcn.results.folder import ResultFolder
        from jgcn.training.device_data import on_host

        runs = _runs(flag_values, grid, execution)
        if flag_values.dry_run:
            for _, own in zip(data_flags.each_dataset(flag_values), runs, strict=True):
                if len(runs) > 1:
                    print(f"{flag_values.dataset}:")
                _dry_run(flag_values, own, execution)
            return
        Hardware.here(
            execution.graph_shards
        )  # Too many shards are refused before the data is read.
        folder = ResultFolder(sweep_flags.out(flag_values))
        _keep_stored_defaults(flag_values, folder)
        with on_host():
            datasets = load_all(flag_values, [run.model for run in runs[0]])
        results = train_sweep(flag_values, datasets, runs, execution, folder)
        reports = jax.process_index() == 0

    from jgcn.report.build import write_report
    from jgcn.report.terminal import print_report

    if reports:  # Other jobs may share the folder, so its views show the whole grid.
        shown = results if execution.share[1] == 1 else Results.load([folder.path])
        print_report(shown, write_report(folder, shown))
    fail_on_failed_runs(results)


def _keep_stored_defaults(flag_values: flags.FlagValues, folder: Any) -> None:
    """A `config.flags` that lacks a data flag means what its folder's data had."""
    from jgcn.results import migrations

    if cli.preset_name(flag_values) == "config":
        for facts in filter(None, map(folder.read_json, folder.names("data", ".json"))):
            for name, value in migrations.data_flags(facts).items():
                if name not in facts["source"] and not flag_values[name].present:
                    flag_values[name].parse(value)


def _runs(flag_values: flags.FlagValues, grid: Grid, execution: Execution) -> list[list[Run]]:
    """For each data set."""
    from jgcn.sweep.api import best_settings

    if execution.track:
        from jgcn.sweep import tracking

        tracking.check(execution.track)
    elif flag_values["track_every"].present:
        _logger.warning("track_every has no effect without track.")
    names = [data_flags.dataset_name(flag_values) for _ in data_flags.each_dataset(flag_values)]
    if not flag_values.best_from:
        return [grid.runs()] * len(names)
    each = [best_settings(flag_values.best_from, name) for name in names]
    for flag, position in (("models", 0), ("depths", 1)):
        if not flag_values[flag].present:
            flag_values[flag].parse(",".join(dict.fromkeys(str(k[position]) for k in each[0])))
    return [sweep_flags.grid(flag_values).runs(best) for best in each]


def _dry_run(flag_values: flags.FlagValues, runs: list[Run], execution: Execution) -> None:
    from jgcn.sweep import timing
    from jgcn.sweep.plan import job_share, make_plan
    from jgcn.sweep.resources import shape_of

    shape = data_flags.known_shape(flag_values)
    if (kind := data_flags.predicts(flag_values)) != "node":
        if flag_values.target:
            raise InputError(
                f"--target compiles for the labels of nodes, not for {kind}s. Leave it out."
            )
        runs = [Run(run.model, {**run.settings, "predicts": kind}) for run in runs]
    if not flag_values.target:
        stored, models = None, (run.model for run in runs)
        may_be_sparse = not shape or shape.features >= _WIDE
        if may_be_sparse and (data := data_flags.load_if_at_hand(flag_values, models)):
            shape, stored = shape_of(data), timing.stored_features(data)
        plan = make_plan(job_share(runs, execution), shape, execution)
        print(plan.describe(), timing.describe(plan, shape, stored), sep="\n")
        return

    from jgcn.sweep.dry_run import compile_for

    shape = shape or shape_of(data_flags.load(flag_values))
    fit = compile_for(flag_values.target, runs, shape, execution)
    print(fit.describe())
    if not all(map(fit.fits, fit.needs)):
        raise cli.Failure(
            f"The sweep does not fit {flag_values.target}. Raise --graph_shards, give "
            "--partitions, or lower --memory_limit to get smaller batches."
        )


COMMAND = cli.Command("depth_sweep", __doc__, define, main)

if __name__ == "__main__":
    sys.exit(COMMAND.run_as_process(sys.argv[1:]))
