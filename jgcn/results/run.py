"""A run: one model with one value for each setting, and the id that follows from them."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from typing import Any

from jgcn.models import registry
from jgcn.models.config import MODEL_SETTINGS, SWITCHES
from jgcn.training.config import METHODS, TRAINING_SETTINGS, TrainConfig

RUN_SETTINGS = {**MODEL_SETTINGS, **TRAINING_SETTINGS}


@dataclasses.dataclass(frozen=True)
class Run:
    """`settings` hold the depth, the seed and the precision too, and no switch that is unset.

    Of the training `METHODS` they hold those that differ from the default. `own_settings` names
    those that were given for this model alone, which its row's name shows, unless the user has
    given that a `name`.
    """

    model: str
    settings: Mapping[str, Any]
    own_settings: tuple[str, ...] = dataclasses.field(default=(), compare=False)
    name: str | None = dataclasses.field(default=None, compare=False)

    def fields(self) -> dict[str, Any]:
        """The settings that are arguments of the model."""
        own = model_fields(self.model)
        return {name: value for name, value in self.settings.items() if name in own}

    def config(self) -> TrainConfig:
        return TrainConfig.of(self.settings, self.dtype)

    @property
    def dtype(self) -> str:
        """Of the parameters and the loss."""
        return "float64" if self.settings["precision"] == "float64" else "float32"

    def build(self, num_classes: int | None, **overrides: Any) -> Any:
        """Returns the Flax module. Overrides that it has no field for are left out."""
        model = registry.model_class(self.model)
        types = {"dtype": self.settings["precision"], "param_dtype": self.dtype}
        extra = {k: v for k, v in (types | overrides).items() if k in model.__dataclass_fields__}
        if num_classes and self.settings.get("predicts") == "link":
            num_classes = self.settings["width"]  # Two nodes' outputs are multiplied.
        fixed = {"depth": self.settings["depth"], "num_classes": num_classes}
        return model(**(self.fields() | fixed | extra))

    def sample_model(self) -> Any:
        """With two classes and in float32, to check its settings without data."""
        return Run(self.model, {**self.settings, "precision": "float32"}).build(2)

    def identity(self, fingerprint: str, version: str) -> str:
        """A hash of the data, the model's version and the settings that differ from the defaults.

        Leaving defaults out keeps stored runs valid when a later release adds a setting.
        """
        shared = {
            k: one.default for k, one in RUN_SETTINGS.items() if k not in (*SWITCHES, *METHODS)
        }
        defaults = METHODS | model_fields(self.model) | shared
        chosen = {k: v for k, v in self.settings.items() if k not in defaults or v != defaults[k]}
        return short_hash([self.model, version, fingerprint, chosen])


def model_fields(name: str) -> dict[str, Any]:
    """The fields that are settings of a run, with their defaults. A run's own names come first."""
    taken = {"seed", "precision", *TRAINING_SETTINGS}
    fields = registry.model_fields(registry.model_class(name))
    return {field: default for field, default in fields.items() if field not in taken}


def sweep_defaults(name: str) -> dict[str, Any]:
    """Of `model_fields`: the sweep's own, except that a user's model keeps those that it has."""
    defaults = model_fields(name)
    for field, default in defaults.items():
        ours = name in registry.BUILT_IN or default is dataclasses.MISSING
        if ours and field in MODEL_SETTINGS and field not in SWITCHES:
            defaults[field] = MODEL_SETTINGS[field].default
    return defaults


def short_hash(value: Any) -> str:
    """Of plain JSON values."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
