"""Counts and lists, as messages give them."""

from typing import Any


def count(number: Any, noun: str) -> str:
    """
    >>> count(1, "edge"), count(1200, "edge")
    ('1 edge', '1,200 edges')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Any, most: int = 12) -> str:
    """Quotes the first few names for a message."""
    shown = ", ".join(repr(str(name)[:60]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
