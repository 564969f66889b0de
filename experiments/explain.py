"""Says which columns, neighbours and known labels moved one node's prediction most, and which way.

It takes the predictor and the graph as `predict` does.
"""

from __future__ import annotations

import logging
import sys
from pathlib import Path
from typing import Any

from absl import flags

from experiments import cli, data_flags, predictor_flags, runtime
from jgcn.common.errors import InputError
from jgcn.common.settings import COUNT, Setting
from jgcn.common.storage import replace_file

_PICTURES = ("png", "pdf", "svg")
_logger = logging.getLogger("jgcn.commands")


def define(flag_values: flags.FlagValues) -> None:
    own: dict[str, Any] = {"flag_values": flag_values}
    flags.DEFINE_string("node", None, "The id of the node.", **own)
    flags.DEFINE_integer("top", 8, "The most causes to show.", **own)
    text = "The class whose probability is explained. By default the predicted one."
    flags.DEFINE_string("of_class", None, text, **own)
    text = "A .png, .pdf or .svg file, for a picture of the node's neighbourhood."
    flags.DEFINE_string("figure", None, text, **own)
    predictor_flags.define(flag_values)
    data_flags.define(flag_values)


def main(flag_values: flags.FlagValues) -> None:
    given = predictor_flags.checked_data_flags(flag_values)
    if flag_values.node is None:
        raise InputError("--node is missing. Give the id of the node to explain.")
    Setting(int, 8, COUNT).check("--top", flag_values.top)
    figure = Path(flag_values.figure) if flag_values.figure else None
    kind = figure.suffix[1:].lower() if figure else ""
    if figure and (kind not in _PICTURES or figure.is_dir()):
        raise InputError(f"--figure={figure} is no picture. Give a .png, .pdf or .svg file.")

    with runtime.configured_jax():
        from jgcn.report import explanation

        predictor = predictor_flags.load(flag_values)
        with cli.quiet("jgcn.data"):
            data = predictor.load_data(**given)
        found = predictor.explain(
            data, flag_values.node, flag_values.top, flag_values.of_class, flag_values.allow_shift
        )
        explanation.print_explanation(found)
        if figure:
            names = predictor.training.class_names
            replace_file(figure.resolve(), explanation.picture(found, data, names, kind))
            _logger.info("Wrote %s.", figure)


COMMAND = cli.Command("explain", __doc__, define, main)

if __name__ == "__main__":
    sys.exit(COMMAND.run_as_process(sys.argv[1:]))
