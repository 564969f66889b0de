"""Lets a user's subclass of a built-in model keep a name that jgcn has since given to a field."""

import contextlib
import dis
import inspect
from collections.abc import Iterator

from jgcn.models.config import SWITCHES, ModelConfig


@contextlib.contextmanager
def own_names_kept(cls: type) -> Iterator[None]:
    """While `cls` is made a dataclass, hides from it the switches whose names it uses itself.

    Otherwise our field would shadow its attribute or method, or move its field in the order.
    """
    others = [base for base in cls.__mro__ if base is not ModelConfig]
    taken = {name for name in SWITCHES if any(_defines(base, name) for base in others)}
    fields = "__dataclass_fields__"
    tables = {base: vars(base)[fields] for base in cls.__mro__ if taken and fields in vars(base)}
    for base, table in tables.items():
        kept = {name: f for name, f in table.items() if not (name in taken and f.metadata)}
        setattr(base, fields, kept)
    try:
        yield
    finally:
        for base, table in tables.items():
            setattr(base, fields, table)


def _defines(cls: type, name: str) -> bool:
    if name in vars(cls) or name in inspect.get_annotations(cls):
        return True
    setup = vars(cls).get("setup")
    steps = dis.get_instructions(inspect.unwrap(setup)) if setup else ()
    return any(step.opname == "STORE_ATTR" and step.argval == name for step in steps)
