"""Finds the best models of a graph's labels within a time budget, and writes their predictions.

It tries baselines, then a portfolio of graph networks, and ends with a calibrated ensemble. The
result folder gets predictions.csv, leaderboard.csv and report.html. After Ctrl-C it holds the best
predictor so far, and the same command, or one with a larger budget, resumes.
"""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING, Any

from absl import flags

from experiments import cli, data_flags, option_flags, runtime, sweep_flags
from jgcn.common.settings import declared
from jgcn.data import notes
from jgcn.data.options import ALL_TEXT
from jgcn.search.options import FitOptions

if TYPE_CHECKING:
    from jgcn.data import Dataset


def define(flag_values: flags.FlagValues) -> None:
    own: dict[str, Any] = {"flag_values": flag_values}
    options = declared(FitOptions)
    text = f"{options.pop('time_budget').help} Write it like 90 (seconds), 10m or 2h."
    flags.DEFINE_string("time_budget", None, text, **own)
    option_flags.define(flag_values, FitOptions, options)
    option_flags.define_platform(flag_values)
    flags.DEFINE_string(
        "out", None, "The result folder, local or gs://. By default results/<name>-fit.", **own
    )
    data_flags.define(flag_values)


def main(flag_values: flags.FlagValues) -> None:
    started, seconds = time.monotonic(), sweep_flags.duration(flag_values, "time_budget")
    given = option_flags.values(flag_values, FitOptions)
    given["time_budget"] = seconds
    options = FitOptions(**given)
    data_flags.check(flag_values)
    with runtime.configured_jax(flag_values.platform), cli.quiet("jgcn.sweep.batches"):
        from jgcn.fitting.searching import fit_into
        from jgcn.report.fit import print_fit
        from jgcn.results.folder import ResultFolder

        folder = ResultFolder(sweep_flags.out(flag_values, "-fit"))
        dataset = _load(flag_values)
        folder.create()
        flag_values["out"].parse(folder.path)
        name = "fit.flags" if folder.has("plan.json") else "config.flags"
        folder.save_config(cli.as_flagfile(flag_values), name)
        predictor, place = fit_into(
            folder, dataset, options, started, data_flags.source(flag_values)
        )
    assert place
    print_fit(predictor.summary, place.place("predictions.csv"), place.place("report.html"))
    if predictor.summary["ending"] == "interrupted":
        raise KeyboardInterrupt


def _load(flag_values: flags.FlagValues) -> Dataset:
    """Unless --text_columns is given, the columns of free text are used."""
    from jgcn.data.splits import without_default_split
    from jgcn.training.device_data import on_host

    text = {} if flag_values["text_columns"].present else {"text_columns": [ALL_TEXT]}
    with on_host():
        dataset = data_flags.load(flag_values, needs_features=False, **text)
    notes.log_others(without_default_split(dataset).notes)
    return dataset


COMMAND = cli.Command("fit", __doc__, define, main)

if __name__ == "__main__":
    sys.exit(COMMAND.run_as_process(sys.argv[1:]))
