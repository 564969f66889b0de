"""Writes each node's id with its class and probabilities, or its value, as CSV or Parquet.

By default it applies the predictor that `fit` left in the result folder, or else a sweep's best run
by validation, to the graph of training. For another graph with the same feature columns, or with a
saved predictor, give --dataset or --edges with the other data flags.
"""

from __future__ import annotations

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from absl import flags

from experiments import cli, data_flags, predictor_flags, runtime
from jgcn.common.errors import InputError
from jgcn.common.settings import COVERAGE
from jgcn.common.storage import replace_file
from jgcn.common.wording import count
from jgcn.data import sources
from jgcn.prediction.training_data import PATHS

if TYPE_CHECKING:
    import pandas as pd


_HEADERS = {
    "output": (
        b"id,class,p_",
        b"id,value\n",
        b"id,value,lower,",
        b"source,target,probability,score",
    ),
    "embeddings": (b"id,embedding_0",),
}
_logger = logging.getLogger("jgcn.commands")


def define(flag_values: flags.FlagValues) -> None:
    own: dict[str, Any] = {"flag_values": flag_values}
    predictor_flags.define(flag_values)
    flags.DEFINE_string(
        "output", None, "The .csv or .parquet file to write. By default, print CSV.", **own
    )
    flags.DEFINE_string("embeddings", None, "Likewise, a file for each node's embedding.", **own)
    flags.DEFINE_float(
        "coverage", None, "Of a fit's sets or intervals, in place of its own.", **own
    )
    text = "The probability from which the rarest class is chosen. A fit's page has a table."
    flags.DEFINE_float("threshold", None, text, **own)
    text = "For links: a table of pairs of ids. By default, each node's ten likeliest new links."
    flags.DEFINE_string("pairs", None, text, **own)
    data_flags.define(flag_values)


def main(flag_values: flags.FlagValues) -> None:
    given = predictor_flags.checked_data_flags(flag_values)
    targets = {name: Path(path) for name in _HEADERS if (path := flag_values[name].value)}
    _check_targets(targets, given)
    _check_targets(targets, {"edges": flag_values.pairs})
    if flag_values.coverage is not None:
        COVERAGE.check("--coverage", flag_values.coverage)

    with runtime.configured_jax():
        predictor = predictor_flags.load(flag_values, from_sweep="embeddings" in targets)
        training, data = predictor.training, None
        if given or training.source:
            _check_targets(targets, training.flags(given))
            data = predictor.load_data(**given)
        asked = {"threshold": flag_values.threshold, "pairs": _pairs(flag_values.pairs)}
        table = predictor.predict(data, flag_values.coverage, flag_values.allow_shift, **asked)
        if "embeddings" in targets:
            with cli.quiet("jgcn.prediction", logging.ERROR):  # Predicting has said it all.
                _write(targets["embeddings"], predictor.embeddings(data, allow_shift=True))
    name, nodes = (data or training).name, count(len(table), data.predicts if data else "node")
    _logger.info("Predicted %s of %s with %s.", nodes, name, predictor.model.title)
    _write(targets.get("output"), table)


def _pairs(path: str | None) -> pd.DataFrame | None:
    """They are read as a list of edges is."""
    if path is None:
        return None
    import pandas as pd

    from jgcn.data.options import Options
    from jgcn.data.tables import edge_files

    edges = edge_files.read(Options(edges=path), [])[1]
    return pd.DataFrame(edges.ids[edges.ends])


def _check_targets(targets: dict[str, Path], source: dict[str, Any]) -> None:
    """Only our own earlier output is replaced: some formats read files that no flag names."""
    if len({path.resolve() for path in targets.values()}) < len(targets):
        raise InputError("--output and --embeddings name the same file. Give each its own.")
    inputs = [path for name in PATHS for path in sources.paths(source.get(name))]
    for name, path in targets.items():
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


def _write(path: Path | None, table: pd.DataFrame) -> None:
    from jgcn.report.formats import note_escapes, predictions_csv

    if _is_parquet(path):
        content = table.to_parquet(index=False)
    else:
        content = predictions_csv(table)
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
