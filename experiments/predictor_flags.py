"""The flags that say which predictor to open, and which graph to give it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from absl import flags

from experiments import data_flags
from jgcn.common.errors import InputError

if TYPE_CHECKING:
    from jgcn.prediction.predictor import Predictor

_CHOICE = ("run_id", "model", "depth", "average_seeds")


def define(flag_values: flags.FlagValues) -> None:
    own: dict[str, Any] = {"flag_values": flag_values}
    text = "The result folder of a fit or a sweep, or a saved predictor."
    flags.DEFINE_string("results", None, text, **own)
    flags.DEFINE_string("run_id", None, "A run from runs.csv, in place of the best.", **own)
    flags.DEFINE_string("model", None, "Take the best run of this model or variant.", **own)
    flags.DEFINE_integer("depth", None, "Take the best run of this depth.", **own)
    flags.DEFINE_bool(
        "average_seeds", False, "Average the probabilities over the run's seeds.", **own
    )
    flags.DEFINE_bool(
        "allow_shift", False, "Go on although columns are far from training's.", **own
    )


def checked_data_flags(flag_values: flags.FlagValues) -> dict[str, Any]:
    """Those that were given."""
    if not flag_values["results"].value:
        raise InputError("--results is missing. Give the result folder of a fit or a sweep.")
    given = {n: flag_values[n].value for n in data_flags.NAMES if flag_values[n].present}
    if "dataset" in given or "edges" in given:
        data_flags.check(flag_values)
    return given


def load(flag_values: flags.FlagValues, from_sweep: bool = False) -> Predictor:
    from jgcn.prediction.api import load_predictor

    choice = {name: getattr(flag_values, name) for name in _CHOICE}
    return load_predictor(flag_values.results, **choice, from_sweep=from_sweep)
