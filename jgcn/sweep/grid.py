"""Turns models, depths, settings and seeds into a list of runs.

`Grid` checks all that it can without importing JAX. `Grid.runs` then looks at the model classes.
"""

from __future__ import annotations

import dataclasses
import hashlib
import itertools
import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from jgcn import options
from jgcn.errors import InputError, check_choice
from jgcn.models import registry

RUN_SETTINGS = {**options.MODEL_SETTINGS, **options.TRAINING_SETTINGS}
# Fields of a model that the sweep fills in itself, or leaves alone since a run has their name.
_RESERVED = {
    *("depth", "num_classes", "remat", "active_depth", "dtype", "param_dtype", "parent", "name"),
    *("seed", "precision", *options.TRAINING_SETTINGS),
}
_logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Run:
    """One model with one value for each setting, depth and seed among them."""

    model: str
    settings: Mapping[str, Any]

    def fields(self) -> dict[str, Any]:
        """The settings that are arguments of the model."""
        own = model_fields(self.model)
        return {name: value for name, value in self.settings.items() if name in own}

    def build(self, num_classes: int | None, **overrides: Any) -> Any:
        """Returns the Flax module. Overrides that it has no field for are left out."""
        model = registry.model_class(self.model)
        types = {
            "dtype": self.settings["precision"],
            "param_dtype": "float64" if self.settings["precision"] == "float64" else "float32",
        }
        extra = {k: v for k, v in (types | overrides).items() if k in model.__dataclass_fields__}
        fixed = {"depth": self.settings["depth"], "num_classes": num_classes}
        return model(**(self.fields() | fixed | extra))

    def identity(self, fingerprint: str, version: str) -> str:
        """A hash of the data, the model's version and the settings that differ from the defaults.

        Leaving defaults out keeps stored runs valid when a later release adds a setting.
        """
        defaults = model_fields(self.model) | {n: s.default for n, s in RUN_SETTINGS.items()}
        chosen = {k: v for k, v in self.settings.items() if k not in defaults or v != defaults[k]}
        text = json.dumps([self.model, version, fingerprint, chosen], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:12]


class Grid:
    """The product of models, depths, settings and seeds.

    Args:
        models: specifications such as "gcnii:family=original:dropout=0.5/0.6", whose options
            and settings hold for that model alone.
        depths: for the models that name none of their own.
        settings: a value, or a list of values, by name.
        seeds: the seeds of each configuration.
        precision: "float32", "float64" or "bfloat16".
    """

    def __init__(
        self,
        models: Iterable[str],
        depths: Iterable[int | str],
        settings: Mapping[str, Any],
        seeds: Iterable[int],
        precision: str = "float32",
    ) -> None:
        for name in settings:
            check_choice("setting", name, RUN_SETTINGS)
        check_choice("precision", precision, options.PRECISIONS)
        self.models = [_parse_model(text) for text in _not_empty("models", models)]
        self.settings = {name: _values(name, given) for name, given in settings.items()}
        self.settings["depth"] = _values("depth", _not_empty("depths", depths))
        self.seeds = _values("seed", _not_empty("seeds", seeds))
        self.precision = precision

    def runs(self, best: Mapping[tuple[str, int], Mapping[str, Any]] | None = None) -> list[Run]:
        """Lists the runs, each once.

        Args:
            best: settings by (model, depth). They replace all but those that this grid gives a
                single value.
        """
        found: dict[str, Run] = {}
        for name, own in self.models:
            for settings in self._configurations(name, own, best):
                Run(name, settings).build(num_classes=2)  # The model checks its own options.
                for seed in self.seeds:
                    run = Run(name, settings | {"seed": seed})
                    found.setdefault(json.dumps([name, run.settings], sort_keys=True), run)
        return list(found.values())

    def _configurations(
        self,
        name: str,
        own: Mapping[str, list[Any]],
        best: Mapping[tuple[str, int], Mapping[str, Any]] | None,
    ) -> Iterator[dict[str, Any]]:
        fields, defaults = model_fields(name), _defaults(name)
        lists = {k: v for k, v in self.settings.items() if k in defaults or k == "depth"}
        if unused := sorted(set(self.settings) - set(lists)):
            _logger.warning("%s has no field for %s, which it ignores.", name, ", ".join(unused))
        for option, given in own.items():
            check_choice(f"option of {name}", option, ["depth", *defaults])
            known = option in options.SETTINGS
            lists[option] = given if known else _values(option, given, _kind(fields[option], given))
        if missing := [
            k for k, v in defaults.items() if v is dataclasses.MISSING and k not in lists
        ]:
            raise InputError(
                f"{name} needs a value for {missing[0]}: write {name}:{missing[0]}=VALUE."
            )
        for values in itertools.product(*lists.values()):
            settings = defaults | dict(zip(lists, values, strict=True))
            if best is not None:
                if (name, settings["depth"]) not in best:
                    raise InputError(
                        f"The folder of best settings has no finished run of {name} at depth "
                        f"{settings['depth']}. Ask only for models and depths that it has."
                    )
                taken = best[name, settings["depth"]].items()
                settings |= {k: v for k, v in taken if k in defaults and len(lists.get(k, ())) != 1}
            if settings.get("pair_norm") == "none" and "pair_norm_scale" in settings:
                settings["pair_norm_scale"] = defaults["pair_norm_scale"]
            yield settings | {"precision": self.precision}


def model_fields(name: str) -> dict[str, Any]:
    """A model's fields that a sweep can set, with their defaults."""
    simple = (bool, int, float, str, type(None), type(dataclasses.MISSING))
    return {
        field.name: field.default
        for field in dataclasses.fields(registry.model_class(name))
        if field.name not in _RESERVED
        and isinstance(field.default, simple)
        and field.default_factory is dataclasses.MISSING
    }


def _defaults(name: str) -> dict[str, Any]:
    """The sweep's defaults, except that a user's model keeps those of its own fields."""
    defaults = model_fields(name)
    for field, default in defaults.items():
        ours = name in registry.BUILT_IN or default is dataclasses.MISSING
        if ours and field in options.MODEL_SETTINGS:
            defaults[field] = options.MODEL_SETTINGS[field].default
    return defaults | {key: setting.default for key, setting in options.TRAINING_SETTINGS.items()}


def _parse_model(text: str) -> tuple[str, dict[str, list[Any]]]:
    name, *parts = (part.strip() for part in text.split(":"))
    name, own = registry.canonical_name(name), {}
    for part in parts:
        option, equals, given = (word.strip() for word in part.partition("="))
        if not equals:
            raise InputError(f"{part!r} in {text!r} has no value. Write {name}:{option}=VALUE.")
        values = given.split("/")
        own[option] = _values(option, values) if option in options.SETTINGS else values
    return name, own


def _not_empty(name: str, given: Iterable[Any]) -> list[Any]:
    values = list(given)
    if not values:
        raise InputError(f"The list of {name} is empty. Give at least one.")
    return values


def _values(name: str, given: Any, kind: type | None = None) -> list[Any]:
    many = isinstance(given, Iterable) and not isinstance(given, str)
    values = _not_empty(f"values for {name}", given if many else [given])
    return list(dict.fromkeys(options.parse(name, value, kind) for value in values))


def _kind(default: Any, given: Sequence[str]) -> type:
    """The type of a model's own option: that of its default, or else the one its values have."""
    if default is not None and default is not dataclasses.MISSING:
        return type(default)
    for kind in (int, float, bool):
        try:
            for text in given:
                options.parse("", text, kind)
        except InputError:
            continue
        return kind
    return str
