"""Turns models, depths, settings and seeds into a list of runs.

`Grid` checks all that it can without importing JAX. `Grid.runs` then looks at the model classes.
"""

from __future__ import annotations

import dataclasses
import itertools
import json
import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from jgcn.common import settings as declarations
from jgcn.common.errors import InputError, check_choice
from jgcn.common.settings import PRECISIONS, Range, Setting
from jgcn.models import registry
from jgcn.models.config import DEPTH, MODEL_SETTINGS, SWITCHES
from jgcn.results.run import RUN_SETTINGS, Run, sweep_defaults
from jgcn.training import functions
from jgcn.training.config import METHODS, SEED, TRAINING_SETTINGS

MAX_RUNS = 100_000
# These mean the same to every model.
_UNIVERSAL = {"depth": DEPTH, "width": MODEL_SETTINGS["width"]} | TRAINING_SETTINGS
# Stored ids hold a user's field of one of these names as a float, even if its value is whole.
_FLOAT_NAMES = (
    *("dropout", "input_dropout", "drop_edge_rate", "pair_norm_scale", "propagation_weight"),
    *("identity_decay", "kernel_weight", "hop_prior", "stem_dropout", "head_dropout", "own_weight"),
)
_logger = logging.getLogger(__name__)

Best = Mapping[tuple[str, int], Mapping[str, Any]]


class ModelSpec(NamedTuple):
    """A model with settings of its own. As text, it is what `--models` takes.

    >>> str(ModelSpec.of("gcn", width=8))
    'gcn:width=8'
    """

    name: str
    settings: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def of(cls, name: str, /, **settings: Any) -> ModelSpec:
        return cls(name, tuple(settings.items()))

    def __str__(self) -> str:
        return ":".join([self.name, *(f"{name}={value}" for name, value in self.settings)])


class _Model(NamedTuple):
    """An item of `--models`: as it was written, the model's name, and its own lists of values."""

    text: str
    name: str
    options: dict[str, list[Any]]
    title: str | None = None


class Grid:
    """The product of models, depths, settings and seeds.

    Args:
        models: classes, `ModelSpec`s, or what `--models` takes, such as
            "gcn:name=Baseline,gcnii:family=original:dropout=0.5/0.6".
        depths: for the models that name none of their own.
        settings: a value, or a list of values, by name.
        seeds: the seeds of each configuration.
        precision: "float32", "float64" or "bfloat16".
    """

    def __init__(
        self,
        models: Any,
        depths: Iterable[int | str],
        settings: Mapping[str, Any],
        seeds: Sequence[int],
        precision: str = "float32",
    ) -> None:
        for name in settings:
            check_choice("setting", name, RUN_SETTINGS)
        check_choice("precision", precision, PRECISIONS)
        self._models, self._precision = _parse_models(models), precision
        self._settings = {name: _listed(name, given) for name, given in settings.items()}
        self._settings["depth"] = _not_empty("depths", depths)
        self._check_size(seeds)
        self._seeds = _parsed("seed", _not_empty("seeds", seeds), SEED)
        for name in settings:
            if isinstance(RUN_SETTINGS[name].allowed, Range):  # A user's model may add choices.
                _parsed(name, self._settings[name], RUN_SETTINGS[name])
        for model in self._models:
            known = _UNIVERSAL | (RUN_SETTINGS if model.name in registry.BUILT_IN else {})
            for name, given in (*self._settings.items(), *model.options.items()):
                if name in known:
                    values = _parsed(name, given, known[name])
                    for value in values if name in functions.SETTINGS else ():
                        functions.check_name(name, value)
        titles = [model.title for model in self._models if model.title]
        if twice := [title for title in titles if titles.count(title) > 1]:
            raise InputError(f"Two models are named {twice[0]!r}. Give each its own name.")

    def runs(self, best: Best | None = None, warn: bool = True) -> list[Run]:
        """Lists the runs, each once.

        Args:
            best: settings by (model, depth). They replace all but those that this grid gives a
                single value.
            warn: of the settings that were given and have no effect.
        """
        found: dict[str, Run] = {}
        for model in self._models:
            lists = self._lists(model)
            runs = [Run(model.name, one) for one in self._configurations(model.name, lists, best)]
            # The models check their own options.
            built = [(run.sample_model(), run.settings) for run in runs]
            if warn:
                self._warn_of_unused(model, lists, built)
            kept = (k for k in model.options if best is None or len(lists[k]) == 1)
            own = tuple(name for name in kept if name != "depth")
            for run, seed in itertools.product(runs, self._seeds):
                seeded = Run(model.name, {**run.settings, "seed": seed}, own, model.title)
                found.setdefault(json.dumps([model.name, seeded.settings], sort_keys=True), seeded)
        return list(found.values())

    def _check_size(self, seeds: Sequence[int]) -> None:
        lists = [self._settings | model.options for model in self._models]
        count = sum(math.prod(map(len, own.values())) for own in lists) * len(seeds[: 2**62])
        if count > MAX_RUNS:
            raise InputError(
                f"That makes {count:,} runs, and a sweep may have {MAX_RUNS:,}. Give fewer seeds, "
                "models, depths or values."
            )

    def _lists(self, model: _Model) -> dict[str, list[Any]]:
        """The values that were given for each of the model's settings."""
        defaults = default_settings(model.name)
        for option in model.options:
            check_choice(f"option of {model.name}", option, ["depth", *defaults])
        given = {k: v for k, v in self._settings.items() if k in defaults or k == "depth"}
        given |= model.options
        fields = registry.model_fields(registry.model_class(model.name))
        if both := sorted(given.keys() & METHODS.keys() & fields.keys()):
            raise InputError(
                f"{both[0]} is a training setting, and also a field of {model.name}. Rename the "
                "field."
            )
        for name, default in defaults.items():
            if default is dataclasses.MISSING and name not in given:
                raise InputError(
                    f"{model.name} needs a value for {name}: write {model.name}:{name}=VALUE."
                )
        return {k: _parsed(k, v, _declaration(model.name, k, v)) for k, v in given.items()}

    def _configurations(
        self, name: str, lists: Mapping[str, list[Any]], best: Best | None
    ) -> Iterator[dict[str, Any]]:
        defaults = default_settings(name)
        switches = declarations.declared(registry.model_class(name)).keys() & SWITCHES
        unset = dict.fromkeys(switches) | METHODS
        for values in itertools.product(*lists.values()):
            settings = defaults | dict(zip(lists, values, strict=True))
            if best is not None:
                if (name, settings["depth"]) not in best:
                    raise InputError(
                        f"The folder of best settings has no finished run of {name} at depth "
                        f"{settings['depth']}. Ask only for models and depths that it has."
                    )
                taken = {**unset, **best[name, settings["depth"]]}.items()
                settings |= {k: v for k, v in taken if k in defaults and len(lists.get(k, ())) != 1}
            if settings.get("pair_norm") == "none" and "pair_norm_scale" in settings:
                settings["pair_norm_scale"] = defaults["pair_norm_scale"]
            settings = {k: v for k, v in settings.items() if k not in unset or v != unset[k]}
            yield settings | {"precision": self._precision}

    def _warn_of_unused(self, model: _Model, lists: Mapping[str, list[Any]], built: Any) -> None:
        from jgcn.training import unused

        if lacking := sorted(set(self._settings) - set(lists)):
            names = ", ".join(lacking)
            _logger.warning("%s has no field for %s, which it ignores.", model.name, names)

        def kind(settings: Mapping[str, Any]) -> str:
            """A rate matters or not whatever its size, and a deeper model has no fewer parts."""
            same = {k: bool(v) if isinstance(v, float) else v for k, v in settings.items()}
            return json.dumps(same | {"depth": None})

        deepest = {kind(one[1]): one for one in sorted(built, key=lambda one: one[1]["depth"])}
        given = {name: values for name, values in lists.items() if name != "depth"}
        unused.warn(model.text, list(deepest.values()), given)


def default_settings(name: str) -> dict[str, Any]:
    training = {key: one.default for key, one in TRAINING_SETTINGS.items() if key not in METHODS}
    own = registry.training_defaults(registry.model_class(name))
    return sweep_defaults(name) | training | METHODS | own


def _declaration(model: str, name: str, given: Sequence[Any]) -> Setting:
    """A field that declares nothing takes any value of its default's type, or else of theirs."""
    cls = registry.model_class(model)
    if found := _UNIVERSAL.get(name) or declarations.declared(cls).get(name):
        return found
    field = cls.__dataclass_fields__[name]
    kind = None if field.default in (None, dataclasses.MISSING) else type(field.default)
    if name in _FLOAT_NAMES and kind in (int, None) and field.type not in (int, "int"):
        return Setting(float)
    if kind:
        return Setting(kind)
    for kind in (int, float, bool):
        try:
            _parsed(name, given, Setting(kind))
        except InputError:
            continue
        return Setting(kind)
    return Setting(str)


def _parse_models(models: Any) -> list[_Model]:
    listed = models.split(",") if isinstance(models, str) else models
    listed = _not_empty("models", [listed] if isinstance(listed, type) else listed)
    classes: dict[str, Any] = {}
    for model in (model for model in listed if not isinstance(model, str | ModelSpec)):
        if classes.setdefault(name := registry.name_of(model), model) is not model:
            raise InputError(f"Two classes are called {name}. Name each with `register_model`.")
    return [*map(_model, listed)]


def _model(given: Any) -> _Model:
    if isinstance(given, ModelSpec):
        options = {name: [value] for name, value in given.settings}
        return _Model(str(given), registry.canonical_name(given.name), options)
    return _parse_model(given if isinstance(given, str) else registry.name_of(given))


def _parse_model(text: str) -> _Model:
    name, *parts = (part.strip() for part in text.split(":"))
    name, options = registry.canonical_name(name), {}
    for part in parts:
        option, equals, given = (word.strip() for word in part.partition("="))
        if not equals:
            raise InputError(f"{part!r} in {text!r} has no value. Write {name}:{option}=VALUE.")
        options[option] = given.split("/")
    title = "/".join(options.pop("name", ())) or None
    return _Model(text.strip(), name, options, title)


def _not_empty(name: str, given: Iterable[Any]) -> list[Any]:
    values = list(itertools.islice(given, MAX_RUNS + 1))
    if not values:
        raise InputError(f"The list of {name} is empty. Give at least one.")
    return values


def _listed(name: str, given: Any) -> list[Any]:
    many = isinstance(given, Iterable) and not isinstance(given, str)
    return _not_empty(f"values for {name}", given if many else [given])


def _parsed(name: str, given: Iterable[Any], declaration: Setting) -> list[Any]:
    return list(dict.fromkeys(declaration.parse(name, value) for value in given))
