"""Every setting of a run: its type, default and range.

Free of heavy imports, so that flags are checked at once. A default never changes: a run's
identity leaves out the settings that have theirs.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from jgcn.errors import InputError, check_choice

IMPLEMENTATIONS = ("auto", "csr", "segment_sum", "deterministic")
FAMILIES = ("plain", "ogb", "original")
PRECISIONS = ("float32", "float64", "bfloat16")
BATCHINGS = ("auto", "none", "seeds", "depths")
REMAT_MODES = ("auto", "on", "off")


class Range(NamedTuple):
    """The numbers that a setting takes, in words and as a test."""

    words: str
    holds: Callable[[float], bool]


class Setting(NamedTuple):
    kind: type
    default: Any
    allowed: Range | tuple[str, ...] | None
    help: str = ""


_COUNT = Range("1 or more", lambda value: 1 <= value < 2**31)
_WHOLE = Range("0 or more", lambda value: 0 <= value < 2**31)
_POSITIVE = Range("above 0", lambda value: 0 < value < math.inf)
_NOT_NEGATIVE = Range("0 or more", lambda value: 0 <= value < math.inf)
_RATE = Range("at least 0 and below 1", lambda value: 0 <= value < 1)
_WEIGHT = Range("from 0 to 1", lambda value: 0 <= value <= 1)
_OPEN_WEIGHT = Range("above 0 and below 1", lambda value: 0 < value < 1)

# Fields of every built-in model. A user's model gets those that it has.
MODEL_SETTINGS = {
    "family": Setting(
        str,
        "plain",
        FAMILIES,
        "plain: as the paper analyses the models; ogb: with batch norm, as in its Table 3; "
        "original: as each method's own paper has it.",
    ),
    "width": Setting(int, 64, _COUNT, "Hidden width."),
    "dropout": Setting(float, 0.5, _RATE, "Dropout rate, where the model's family has dropout."),
    "input_dropout": Setting(float, 0.0, _RATE, "A further dropout on the input features."),
    "drop_edge_rate": Setting(float, 0.0, _RATE, "DropEdge: the share of edges dropped per epoch."),
    "pair_norm": Setting(str, "none", ("none", "pn", "pn_si", "pn_scs"), "PairNorm's mode."),
    "pair_norm_scale": Setting(float, 1.0, _POSITIVE, "PairNorm's scale."),
}

TRAINING_SETTINGS = {
    "learning_rate": Setting(float, 0.01, _POSITIVE, "The optimiser's step size."),
    "weight_decay": Setting(float, 0.0, _NOT_NEGATIVE, "Coupled L2 on every parameter."),
    "input_weight_decay": Setting(
        float, None, _NOT_NEGATIVE, "In place of weight_decay, for the map from the input features."
    ),
    "layer_weight_decay": Setting(
        float, None, _NOT_NEGATIVE, "In place of weight_decay, for the stacked layers."
    ),
    "optimizer": Setting(str, "adam", ("adam", "sgd"), "Adam, or plain gradient descent."),
    "epochs": Setting(int, 200, _COUNT, "The most epochs that a run trains."),
    "patience": Setting(int, 0, _WHOLE, "Early stopping's number of epochs. 0 never stops early."),
    "stop_rule": Setting(
        str,
        "selected",
        ("selected", "either", "window", "window_l2"),
        "selected: stop after `patience` epochs with no gain in what `select` names; either: in "
        "neither validation score nor loss; window: once the validation loss exceeds its mean "
        "over the last `patience` epochs; window_l2: that, with the L2 term in the loss.",
    ),
    "min_epochs": Setting(int, 0, _WHOLE, "No run stops early within this many epochs."),
    "select": Setting(
        str,
        "valid_score",
        ("valid_score", "valid_loss", "last"),
        "The epoch that is scored and kept.",
    ),
    "metric": Setting(
        str,
        None,
        ("accuracy", "macro_f1", "roc_auc", "average_precision"),
        "The score. By default, the one that the data set is usually reported in.",
    ),
    "class_weight": Setting(
        str, "none", ("none", "balanced"), "balanced gives each class the same weight in the loss."
    ),
    "threshold": Setting(
        str,
        "half",
        ("half", "valid"),
        "With two classes, predict the second above a probability of one half, or above the one "
        "that scores best on the validation nodes.",
    ),
}

# Checked wherever they appear. Their defaults, if any, are the models' own.
_OTHER_SETTINGS = {
    "depth": Setting(int, None, _COUNT),
    "seed": Setting(int, None, _WHOLE),
    "propagation_weight": Setting(float, None, _WEIGHT),
    "identity_decay": Setting(float, None, _NOT_NEGATIVE),
    "kernel_weight": Setting(float, None, _WEIGHT),
    "hop_prior": Setting(float, None, _OPEN_WEIGHT),
    "stem_dropout": Setting(float, None, _RATE),
    "head_dropout": Setting(float, None, _RATE),
    "own_weight": Setting(float, None, _NOT_NEGATIVE),
    "jump": Setting(str, None, ("concat", "max")),
}

SETTINGS = {**MODEL_SETTINGS, **TRAINING_SETTINGS, **_OTHER_SETTINGS}

_WORDS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def parse(name: str, given: Any, kind: type | None = None) -> Any:
    """Returns a setting's value from text or a Python value, or raises an `InputError`.

    `kind` is for settings that are not in `SETTINGS`: the fields of a model.
    """
    setting = SETTINGS.get(name)
    kind = kind or (setting.kind if setting else str)
    if given is None or (kind is not str and str(given).lower() == "none"):
        if setting and (setting.default is not None or name in ("depth", "seed")):
            raise InputError(f"{name} needs a value.")
        return None
    text = str(given).strip()
    try:
        value = _WORDS[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError) as error:
        wanted = {bool: "true or false", int: "a whole number"}.get(kind, "a number")
        raise InputError(f"{name} must be {wanted}, got {text!r}.") from error
    check(name, value)
    return value


def check(name: str, value: Any) -> None:
    """Raises an `InputError` if a known setting is out of range. Traced values pass."""
    allowed = SETTINGS[name].allowed if name in SETTINGS else None
    if isinstance(allowed, Range):
        if isinstance(value, int | float) and not allowed.holds(value):
            raise InputError(f"{name} must be {allowed.words}, got {value}.")
    elif allowed and value is not None:
        check_choice(name, value, allowed)
