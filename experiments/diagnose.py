"""Says why each model and depth does well or badly, with the evidence and what to try next.

The verdicts are: fits and generalises, over-smoothed, under-trained, over-fitting, and unclear.
It trains what depth_sweep would, or takes a sweep that is done with --results. With --try_advice it
also trains the remedies. No test label has any effect on a verdict.
"""

from __future__ import annotations

import logging
import sys
from typing import TYPE_CHECKING, Any

from absl import flags

from experiments import cli, data_flags, progress, runtime, sweep_flags
from experiments.sweeping import fail_on_failed_runs, load_all, train_sweep
from jgcn.common.errors import InputError
from jgcn.results.run import RUN_SETTINGS

if TYPE_CHECKING:
    from jgcn.data import Dataset
    from jgcn.results.folder import ResultFolder

_OF_GRID = ("models", "depths", "num_seeds", "first_seed", "precision", *RUN_SETTINGS)
_BUDGET = 600
_logger = logging.getLogger("jgcn.commands")


def define(flag_values: flags.FlagValues) -> None:
    own: dict[str, Any] = {"flag_values": flag_values}
    flags.DEFINE_string(
        "results",
        None,
        "A sweep's result folder, to diagnose in place of training one. Its data is loaded as it "
        "was then; give data flags if the files have moved. With --out, a copy is diagnosed.",
        **own,
    )
    flags.DEFINE_integer(
        "longer_epochs",
        None,
        "A model that does not fit is trained again for so many epochs, with one seed. By default "
        "four times its own, and at least 400. 0 leaves that out.",
        lower_bound=0,
        **own,
    )
    flags.DEFINE_bool(
        "try_advice",
        False,
        "Train the remedies that fit each failing verdict, and confirm the best on fresh seeds.",
        **own,
    )
    flags.DEFINE_string(
        "time_budget", f"{_BUDGET // 60}m", "For --try_advice: 90 (seconds), 45m, 12h.", **own
    )
    sweep_flags.define(flag_values, depths=(2, 8, 32))
    data_flags.define(flag_values)


def main(flag_values: flags.FlagValues) -> None:
    grid, execution = sweep_flags.grid(flag_values), sweep_flags.execution(flag_values)
    budget = sweep_flags.duration(flag_values, "time_budget")
    if not flag_values.try_advice and budget != _BUDGET:
        raise InputError("--time_budget is that of --try_advice. Add that, or give --max_time.")
    if flag_values.results is None:
        for _ in data_flags.each_dataset(flag_values):
            data_flags.check(flag_values)
    elif given := [name for name in _OF_GRID if flag_values[name].present]:
        raise InputError(f"--results diagnoses the runs as they are. Leave out it or --{given[0]}.")
    with runtime.configured_jax(
        flag_values.platform, flag_values.precision, sweep_flags.duration(flag_values, "max_time")
    ):
        from jgcn.diagnosis.findings import check_settings, check_split, diagnose_all
        from jgcn.results.collection import Results
        from jgcn.results.folder import ResultFolder

        if flag_values.results is None:
            folder, runs = ResultFolder(sweep_flags.out(flag_values, "-diagnosis")), grid.runs()
            check_settings(runs)
            datasets = load_all(flag_values, [run.model for run in runs])
            for dataset in datasets:
                check_split(dataset)
            each = [runs] * len(datasets)
            train_sweep(flag_values, datasets, each, execution, folder, "Training the sweep")
        else:
            datasets, folder = _stored(flag_values)
        how = execution, flag_values.longer_epochs, budget if flag_values.try_advice else None
        document = diagnose_all(datasets, folder.path, *how, progress.show)

    from jgcn.report import diagnosis
    from jgcn.report.build import write_report
    from jgcn.report.terminal import print_conclusion

    results = Results.load([folder.path])
    _logger.info("Writing the report, which takes some seconds.")
    page = write_report(folder, results)
    diagnosis.print_diagnosis(document)
    print_conclusion(results, page)
    fail_on_failed_runs(results)


def _stored(flag_values: flags.FlagValues) -> tuple[list[Dataset], ResultFolder]:
    """The data of the sweep in --results, and the folder to diagnose."""
    from jgcn.diagnosis.findings import check_data
    from jgcn.report.merge import merge
    from jgcn.results.collection import Results
    from jgcn.results.folder import ResultFolder

    path = flag_values.results
    results, out = Results.load([path]), ResultFolder(flag_values.out or path)
    is_copy = out.identity != ResultFolder(path).identity
    if is_copy and out.exists() and set(Results.load([out.path]).records) - set(results.records):
        raise InputError(f"{out.path} holds another sweep. Give a new folder as --out.")
    datasets = [data for facts in results.datasets.values() for data in _loaded(flag_values, facts)]
    datasets = [*{dataset.fingerprint: dataset for dataset in datasets}.values()]
    check_data(datasets, results, path)
    if is_copy and results.damage:
        raise InputError(results.damage[0])
    if is_copy:
        merge(results, out, [ResultFolder(path)])
    return datasets, out


def _loaded(flag_values: flags.FlagValues, facts: dict[str, Any]) -> list[Dataset]:
    """As a sweep loaded it, but for the flags that are given. Those may name several."""
    from jgcn.results import migrations

    given = {name for name in data_flags.NAMES if flag_values[name].present}
    if not (facts.get("source") or given):
        raise InputError(
            f"{flag_values.results} does not say where its data came from. Give the data flags "
            "too, such as --dataset, or call jgcn.diagnosis.diagnose from Python."
        )
    usual = {"task": "classification"} if facts["task"] == "classification" else {}
    stored = (usual | migrations.data_flags(facts)).items()
    own = {name: value for name, value in stored if name in data_flags.NAMES and name not in given}
    names = [data_flags.dataset_name(flag_values) for _ in data_flags.each_dataset(flag_values)]
    return [
        data_flags.load(flag_values, **own, needs_features=bool(facts["features"]))
        for _, name in zip(data_flags.each_dataset(flag_values), names, strict=True)
        if name == facts["name"] or facts["name"] not in names
    ]


COMMAND = cli.Command("diagnose", __doc__, define, main)

if __name__ == "__main__":
    sys.exit(COMMAND.run_as_process(sys.argv[1:]))
