"""Finds the settings that a user gave and that change nothing, for any model."""

import dataclasses
import functools
import itertools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax

from jgcn.common import settings
from jgcn.models import registry
from jgcn.training import functions, optimizers, probe
from jgcn.training.config import TRAINING_SETTINGS

_DECAYS = {
    "input_weight_decay": 'no parameter has the role "input" or "first_layer"',
    "layer_weight_decay": 'no parameter has the role "layer"',
    "weight_decay": "input_weight_decay and layer_weight_decay cover all of its parameters",
}
_SCORING = ("metric", "positive_class", "threshold", "select", "correct_alpha", "smooth_alpha")
_logger = logging.getLogger(__name__)

Configuration = tuple[nn.Module, Mapping[str, Any]]  # A model, and its training settings.


def warn(
    title: str, configurations: Sequence[Configuration], given: Mapping[str, Sequence[Any]]
) -> None:
    """Warns of each setting in `given` whose values matter to none of the configurations."""
    programs = functools.cache(lambda index: _Replay(configurations[index][0]))
    for name, values in given.items():
        if name in TRAINING_SETTINGS:
            if set(values) == {TRAINING_SETTINGS[name].default}:
                continue
            reasons = (_why_not_in_training(name, *one) for one in configurations)
        else:
            reasons = (
                _why_not_in_model(name, values, model, programs(index))
                for index, (model, _) in enumerate(configurations)
            )
        if reason := _shared(reasons):
            _logger.warning("%s has no effect on %s: %s.", name, title, reason)


def _shared(reasons: Iterator[str | None]) -> str | None:
    """The first reason, if every configuration has one."""
    first = next(reasons)
    return first if first and all(reasons) else None


def _why_not_in_training(name: str, model: nn.Module, chosen: Mapping[str, Any]) -> str | None:
    if registry.takes_labels(model) and registry.is_built_in(type(model)) and name not in _SCORING:
        return "it has nothing to train"
    if name == "learning_rate" and functions.is_fixed(chosen["optimizer"]):
        return "its optimiser has a rate of its own. Give a function of the rate"
    if name.startswith("consistency_") and not chosen.get("consistency"):
        return "consistency is 0"
    if name in ("stop_rule", "min_epochs") and not chosen["patience"]:
        return "patience is 0, so no run stops early"
    if name == "min_epochs" and chosen["min_epochs"] <= chosen["patience"]:
        return "patience alone lets no run stop that early"
    if name == "patience" and max(chosen["patience"], chosen["min_epochs"]) >= chosen["epochs"]:
        return "the epochs end before a run could stop early"
    overridden = (
        chosen["input_weight_decay"] is not None or chosen["layer_weight_decay"] is not None
    )
    if name not in _DECAYS or not overridden:
        return None
    try:
        params = probe.variable_shapes(model, *probe.abstract_inputs()).get("params", {})
    except Exception:  # A user's model may need its own data. If it is broken, training says so.
        return None
    for key, tree in params.items():
        setting = optimizers.decay_setting(model, key)
        applies = "weight_decay" if chosen[setting] is None else setting
        if applies == name and any(leaf.size for leaf in jax.tree.leaves(tree)):
            return None
    fix = "" if registry.is_built_in(type(model)) else ", or declare its `parameter_roles`"
    return _DECAYS[name] + ("" if name == "weight_decay" else f". Use weight_decay{fix}")


def _why_not_in_model(
    name: str, values: Sequence[Any], model: nn.Module, own: Callable[[], Iterator[str]]
) -> str | None:
    """Compiles nothing: it compares the programs that the model traces with other values."""
    value = getattr(model, name)
    others = [other for other in values if other != value][:2] or _contrast(model, name)
    try:
        for other in others:
            programs = probe.programs(model.clone(**{name: other}))
            if any(a != b for a, b in zip(own(), programs, strict=True)):
                return None
    except Exception:  # As above. A value that it refuses has an effect too.
        return None
    return f"it computes the same with {name}={others[0]} as with {value}" if others else None


def _contrast(model: nn.Module, name: str) -> list[Any]:
    """Another value to try. None for "off", or for a paper's form where there is no other."""
    value = getattr(model, name)
    default = model.__dataclass_fields__[name].default
    if not value or value == "none" or (name, value) == ("family", "original"):
        return []
    if default not in (value, None, dataclasses.MISSING):
        return [default]
    if type(value) in (int, float):
        return [value / 2 if isinstance(value, float) else 2 * value]
    declaration = settings.declared(type(model)).get(name)
    return ["none"] if declaration and default is None else []


class _Replay:
    """A model's `probe.programs`, each made once and only if it is needed."""

    def __init__(self, model: nn.Module) -> None:
        self._programs = probe.programs(model)

    def __call__(self) -> Iterator[str]:
        self._programs, copy = itertools.tee(self._programs)
        return copy
