"""Rebuilds the tables, the figures and report.html from one or several result folders.

It trains nothing. If planned runs are missing or failed, or a file is damaged, it says so and
exits with status 1.
"""

import sys
from pathlib import Path
from typing import Any

from absl import flags

from experiments import cli
from jgcn.common.errors import InputError


def define(flag_values: flags.FlagValues) -> None:
    own: dict[str, Any] = {"flag_values": flag_values}
    flags.DEFINE_multi_string(
        "results", [], "Result folders: separate them by commas, or repeat the flag.", **own
    )
    flags.DEFINE_string(
        "out", None, "The result folder to merge them into. One folder needs none.", **own
    )
    flags.DEFINE_bool(
        "all_runs", False, "Include the runs that earlier commands left in the folders.", **own
    )


def main(flag_values: flags.FlagValues) -> None:
    paths = [path for value in flag_values["results"].value or [] for path in _folders(value)]
    if not paths:
        raise InputError("--results is missing. Give the --out of an earlier command.")
    if len(paths) > 1 and not flag_values.out:
        raise InputError("Several folders need --out, the folder to merge them into.")

    from jgcn.results.collection import Results
    from jgcn.results.folder import ResultFolder

    results = Results.load(paths, flag_values.all_runs)
    damaged, folder = results.damage, ResultFolder(flag_values.out or paths[0])

    from jgcn.report.build import damage, write_report
    from jgcn.report.formats import one_line
    from jgcn.report.merge import merge
    from jgcn.report.terminal import print_report

    if flag_values.out:
        if not results.records:
            raise InputError("These folders hold no sweep to merge. Report on each without --out.")
        if damaged:
            raise InputError(f"{damaged[0]} Then merge.")
        results = merge(results, folder, map(ResultFolder, paths))
    print_report(results, write_report(folder, results))

    if damaged := [*damaged, *damage(folder)]:
        raise cli.Failure(
            damaged[0] + f" ({len(damaged) - 1} more: see the page.)" * (len(damaged) > 1)
        )
    if not results.records:
        return
    lacking = results.runs[results.runs["status"].isin(["missing", "failed"])]
    for run in lacking.itertuples():
        line = f"{run.variant}, depth {run.depth}, seed {run.seed}, on {run.dataset}"
        print(one_line(f"{run.status}: {run.run_id} ({line})"), file=sys.stderr)
    if len(lacking):
        raise cli.Failure(
            f"{len(lacking)} of {len(results.runs)} runs are missing or failed. Run their sweep "
            "again, or add the folder that holds them to --results."
        )


def _folders(value: str) -> list[str]:
    """A folder's own name may hold a comma."""
    return [value] if Path(value, "format.json").exists() else [p for p in value.split(",") if p]


COMMAND = cli.Command("report", __doc__, define, main)

if __name__ == "__main__":
    sys.exit(COMMAND.run_as_process(sys.argv[1:]))
