"""Writes each node's id with its class and probabilities, or its value, as CSV or Parquet.

By default it applies the predictor that `fit` left in the result folder, or else a sweep's best run
by validation, to the graph of training. For another graph with the same feature columns, give
--dataset or --edges with the other data flags.
"""

from __future__ import annotations

import importlib.util
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from absl import flags

from experiments import cli, data_flags, runtime
from jgcn.common.errors import InputError
from jgcn.common.settings import COVERAGE
from jgcn.common.storage import replace_file
from jgcn.prediction import sources

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from jgcn.data import Dataset
    from jgcn.results.folder import ResultFolder

_OF_RUNS = ("run_id", "model", "depth", "average_seeds", "embeddings")
_HEADERS = {
    "output": (b"id,class,p_", b"id,value\n", b"id,value,lower,"),
    "embeddings": (b"id,embedding_0",),
}
_logger = logging.getLogger("jgcn.commands")


def define(flag_values: flags.FlagValues) -> None:
    own: dict[str, Any] = {"flag_values": flag_values}
    flags.DEFINE_string("results", None, "The result folder of a fit or a sweep.", **own)
    flags.DEFINE_string("run_id", None, "A run from runs.csv, in place of the best.", **own)
    flags.DEFINE_string("model", None, "Take the best run of this model or variant.", **own)
    flags.DEFINE_integer("depth", None, "Take the best run of this depth.", **own)
    flags.DEFINE_bool(
        "average_seeds", False, "Average the probabilities over the run's seeds.", **own
    )
    flags.DEFINE_string(
        "output", None, "The .csv or .parquet file to write. By default, print CSV.", **own
    )
    flags.DEFINE_string("embeddings", None, "Likewise, a file for each node's embedding.", **own)
    flags.DEFINE_float(
        "coverage", None, "Of a fit's sets or intervals, in place of its own.", **own
    )
    flags.DEFINE_bool(
        "allow_shift", False, "Go on although columns are far from training's.", **own
    )
    data_flags.define(flag_values)


def main(flag_values: flags.FlagValues) -> None:
    if not flag_values["results"].value:
        raise InputError("--results is missing. Give the result folder of a fit or a sweep.")
    if flag_values.run_id and (flag_values.model or flag_values.depth is not None):
        raise InputError("--run_id names one run. Leave out --model and --depth.")
    given = {n: flag_values[n].value for n in data_flags.NAMES if flag_values[n].present}
    new_graph = "dataset" in given or "edges" in given
    if new_graph:
        data_flags.check(flag_values)
    targets = {name: Path(path) for name in _HEADERS if (path := flag_values[name].value)}
    _check_targets(targets, given)
    if flag_values.coverage is not None:
        COVERAGE.check("--coverage", flag_values.coverage)

    from jgcn.results.folder import PREDICTOR, ResultFolder

    folder = ResultFolder.existing(flag_values.results)
    of_runs = [name for name in _OF_RUNS if flag_values[name].value != flag_values[name].default]
    if folder.has(PREDICTOR) and not of_runs:
        _with_predictor(folder, flag_values, given, new_graph, targets)
    elif folder.has(PREDICTOR) and not folder.has("plan.json"):
        raise InputError(
            f"{folder.path} holds an ensemble, and no sweep. Leave out --{of_runs[0]}."
        )
    elif flag_values.coverage is not None:
        raise InputError(
            "Only the predictor of a fit has sets and intervals. Leave out --coverage."
        )
    else:
        _with_runs(flag_values, given, new_graph, targets)


def _with_predictor(
    folder: ResultFolder,
    flag_values: flags.FlagValues,
    given: dict[str, Any],
    new_graph: bool,
    targets: dict[str, Path],
) -> None:
    with runtime.configured_jax():
        from jgcn.prediction import predictor_file

        predictor, dataset = predictor_file.load(folder), None
        if (trained := predictor.data)["source"] or given:
            source = given if new_graph else sources.stored_source(trained, given)
            _check_targets(targets, source)
            dataset = sources.load(source, trained, new_graph, of_fit=True)
        table = predictor.predict(dataset, flag_values.coverage, flag_values.allow_shift)
    name = dataset.name if dataset else trained["name"]
    _logger.info("Predicted %s nodes of %s with the fitted ensemble.", f"{len(table):,}", name)
    _write(targets.get("output"), table)


def _with_runs(
    flag_values: flags.FlagValues, given: dict[str, Any], new_graph: bool, targets: dict[str, Path]
) -> None:
    from jgcn.results.collection import Results

    results = Results.load([flag_values.results], all_runs=bool(flag_values.run_id))
    results.warn_of_damage()

    from jgcn.prediction import predict as prediction
    from jgcn.prediction.tables import run_table

    choice = (flag_values.run_id or None, flag_values.model or None, flag_values.depth)
    run_ids = prediction.choose_runs(results, *choice, flag_values.average_seeds)
    record = results.records[run_ids[0]]
    trained = results.datasets[record["data"]]
    source = given if new_graph else sources.stored_source(trained, given)
    _check_targets(targets, source)
    with runtime.configured_jax(precision=record["settings"]["precision"]):
        dataset = sources.load(source, trained, new_graph)
        found = prediction.predict(results, run_ids, dataset, flag_values.allow_shift)
        if "embeddings" in targets:
            vectors = prediction.embed(results, run_ids[0], dataset)
            _write(targets["embeddings"], _embeddings(dataset, vectors))

    _logger.info(
        "Predicted %s nodes of %s with run %s (%s, depth %d, seed %d)%s.",
        *(f"{dataset.graph.num_nodes:,}", dataset.name, run_ids[0], record["model"]),
        *(record["settings"]["depth"], record["settings"]["seed"]),
        f", averaged over {len(run_ids)} seeds" * (len(run_ids) > 1),
    )
    if found.threshold is not None:
        second = trained["class_names"][1]
        _logger.info("Validation chose %r above a probability of %.6g.", second, found.threshold)
    _write(targets.get("output"), run_table(dataset, trained["class_names"], found))


def _check_targets(targets: dict[str, Path], source: dict[str, Any]) -> None:
    """Only our own earlier output is replaced: some formats read files that no flag names."""
    if len({path.resolve() for path in targets.values()}) < len(targets):
        raise InputError("--output and --embeddings name the same file. Give each its own.")
    inputs = [Path(source[name]).expanduser() for name in sources.PATHS if source.get(name)]
    for name, path in targets.items():
        if _is_parquet(path) and not importlib.util.find_spec("pyarrow"):
            raise InputError(f"--{name}={path} needs pyarrow. Install jgcn[parquet].")
        if path.is_dir():
            raise InputError(f"--{name}={path} is a folder. Give a file, such as {name}.csv.")
        if not path.is_file():
            continue
        if any(other.is_file() and path.samefile(other) for other in inputs):
            raise InputError(f"--{name}={path} is an input file. Give another name.")
        if (start := _first_bytes(path)) and not start.startswith(_HEADERS[name]):
            raise InputError(
                f"--{name}={path} exists, and is not an earlier --{name} of predict. Give another "
                "name, or delete the file."
            )


def _is_parquet(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".parquet"


def _first_bytes(path: Path) -> bytes:
    """Of a Parquet file, those that it would have as CSV."""
    with path.open("rb") as file:
        start = file.read(64)
    if not _is_parquet(path) or not start.startswith(b"PAR1"):
        return start
    import pyarrow.parquet

    try:
        return ",".join(pyarrow.parquet.read_schema(path).names).encode() + b"\n"
    except pyarrow.ArrowException:
        return start


def _embeddings(dataset: Dataset, vectors: np.ndarray) -> pd.DataFrame:
    import pandas as pd

    table = pd.DataFrame(vectors).add_prefix("embedding_")
    table.insert(0, "id", dataset.node_ids)
    return table


def _write(path: Path | None, table: pd.DataFrame) -> None:
    from jgcn.report.formats import csv_text, note_escapes

    if _is_parquet(path):
        content = table.to_parquet(index=False)
    else:
        content = csv_text(table).encode(errors="replace")
        note_escapes(table, "A file whose name ends in .parquet")
    if path is None:
        sys.stdout.buffer.write(content)
    elif path.exists() and not path.is_file():  # A pipe or a device, which cannot be replaced.
        path.write_bytes(content)
    else:
        replace_file(path.resolve(), content)
        _logger.info("Wrote %s.", path)


COMMAND = cli.Command("predict", __doc__, define, main)

if __name__ == "__main__":
    sys.exit(COMMAND.run_as_process(sys.argv[1:]))
