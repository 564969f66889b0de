"""How a setting is declared: once, on the dataclass field that uses it.

Flags, range checks, run ids and what `vmap` may batch all derive from that declaration. A released
default never changes, since a run's id leaves out the settings that have theirs. This module and
those that declare flags import no JAX, so that a bad flag is reported at once.
"""

import dataclasses
import inspect
import math
import textwrap
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from jgcn.common.errors import InputError, check_choice

IMPLEMENTATIONS = ("auto", "csr", "segment_sum", "gather", "cusparse", "dense", "deterministic")
PRECISIONS = ("float32", "float64", "bfloat16")
SYMMETRIZATIONS = ("max", "sum", "none")
NORMALIZATIONS = ("symmetric", "random_walk", "none")
NESTED = "nested"  # The `remat` under which memory grows with the root of the depth.
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

Function = TypeVar("Function", bound=Callable[..., Any])


class Range(NamedTuple):
    """The numbers that a setting takes: their type, in words, and as a test."""

    kind: type
    words: str
    holds: Callable[[float], bool]


COUNT = Range(int, "1 or more", lambda value: 1 <= value < 2**31)
WHOLE = Range(int, "0 or more", lambda value: 0 <= value < 2**31)
POSITIVE = Range(float, "above 0", lambda value: 0 < value < math.inf)
NOT_NEGATIVE = Range(float, "0 or more", lambda value: 0 <= value < math.inf)
RATE = Range(float, "at least 0 and below 1", lambda value: 0 <= value < 1)
WEIGHT = Range(float, "from 0 to 1", lambda value: 0 <= value <= 1)
OPEN_WEIGHT = Range(float, "above 0 and below 1", lambda value: 0 < value < 1)


class Setting(NamedTuple):
    """A declaration.

    Attributes:
        kind: the type of its values.
        default: what a sweep uses if none is given.
        allowed: a range, the choices, or None for any value.
        help: the text of its flag.
        traced: whether it may be an array, so that runs that differ in it share a program.
    """

    kind: type
    default: Any = None
    allowed: Range | tuple[str, ...] | None = None
    help: str = ""
    traced: bool = False

    def parse(self, name: str, given: Any) -> Any:
        """Returns the value that text or a Python value stands for, or raises an `InputError`."""
        if given is None or (self.kind is not str and str(given).lower() == "none"):
            if self.allowed and self.default is not None:
                raise InputError(f"{name} needs a value.")
            return None
        text = str(given).strip()
        try:
            value = _BOOLEANS[text.lower()] if self.kind is bool else self.kind(text)
        except (KeyError, ValueError) as error:
            wanted = {bool: "true or false", int: "a whole number"}.get(self.kind, "a number")
            raise InputError(f"{name} must be {wanted}, got {text!r}.") from error
        self.check(name, value)
        return value

    def check(self, name: str, value: Any) -> None:
        """Raises an `InputError` if the value is out of range. Traced values pass."""
        if isinstance(self.allowed, Range):
            if isinstance(value, int | float) and not self.allowed.holds(value):
                raise InputError(f"{name} must be {self.allowed.words}, got {value}.")
        elif self.allowed and value is not None:
            check_choice(name, value, self.allowed)


COVERAGE = Setting(float, 0.9, OPEN_WEIGHT, "How often a set or an interval is to hold the truth.")


def setting(
    default: Any,
    allowed: Range | tuple[str, ...],
    help: str = "",
    *,
    sweep_default: Any = None,
    traced: bool = False,
) -> Any:
    """Returns a dataclass field that declares a setting."""
    kind = allowed.kind if isinstance(allowed, Range) else str
    in_sweeps = default if sweep_default is None else sweep_default
    declaration = Setting(kind, in_sweeps, allowed, help, traced)
    return dataclasses.field(default=default, metadata={Setting: declaration})


def option(
    default: Any,
    help: str,
    allowed: Range | tuple[str, ...] | None = None,
    kind: type | None = None,
) -> Any:
    """Returns a dataclass field that is a flag and a keyword argument, and no run's setting."""
    if kind is None:
        usual = str if default is None else type(default)
        kind = allowed.kind if isinstance(allowed, Range) else usual
    return dataclasses.field(
        default=default, metadata={Setting: Setting(kind, default, allowed, help)}
    )


def takes_options(options: type, but: Iterable[str] = ()) -> Callable[[Function], Function]:
    """Shows the fields of a dataclass in the signature and the help of a function's `**options`."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        added = [
            inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default)
            for field in dataclasses.fields(options)
            if field.name not in (*signature.parameters, *but)
        ]
        lines = [
            textwrap.fill(
                f"{name}: {one.help}", 100, initial_indent=" " * 8, subsequent_indent=" " * 12
            )
            for name, one in declared(options).items()
            if any(parameter.name == name for parameter in added)
        ]
        function.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
        function.__doc__ = (function.__doc__ or "").replace("        **options", "\n".join(lines))
        return function

    return decorate


def check_names(options: type, given: Iterable[str]) -> None:
    for name in given:
        check_choice("option", name, [field.name for field in dataclasses.fields(options)])


def declared(cls: Any) -> dict[str, Setting]:
    """The settings that a dataclass declares, by name."""
    found: dict[str, Setting] = {}
    for base in reversed(cls.__mro__):
        for name, field in vars(base).get("__dataclass_fields__", {}).items():
            if Setting in field.metadata:
                found[name] = field.metadata[Setting]
    return found


def check_fields(instance: object, prefix: str = "") -> None:
    for name, declaration in declared(type(instance)).items():
        declaration.check(prefix + name, getattr(instance, name))
