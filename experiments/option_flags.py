"""Flags from the options that a dataclass declares."""

from collections.abc import Iterable
from typing import Any

from absl import flags

from jgcn.common.settings import declared

_DEFINERS: dict[type, Any] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    tuple: flags.DEFINE_list,
}


def define(
    flag_values: flags.FlagValues, options: type, names: Iterable[str] | None = None
) -> None:
    """By default all of them."""
    declarations = declared(options)
    for name in declarations if names is None else names:
        option = declarations[name]
        default = list(option.default) if option.kind is tuple else option.default
        _DEFINERS[option.kind](name, default, option.help, flag_values=flag_values)


def values(flag_values: flags.FlagValues, options: type) -> dict[str, Any]:
    """Of the options that this command has flags for."""
    return {name: flag_values[name].value for name in declared(options) if name in flag_values}


def define_platform(flag_values: flags.FlagValues) -> None:
    choices, text = ["cpu", "gpu", "tpu"], "Fail rather than use another."
    flags.DEFINE_enum("platform", None, choices, text, flag_values=flag_values)
