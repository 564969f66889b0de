"""The kinds of sentence in `Dataset.notes` that code tells apart. Any other is a plain `str`."""

import logging
from collections.abc import Iterable
from typing import Self

MARK = "Warning: "
_logger = logging.getLogger(__name__)


class Caution(str):
    """A note that may call for the user's action. Loading logs it as a warning."""

    @classmethod
    def of(cls, clause: str) -> Self:
        return cls(f"{MARK}{clause}")


class UnevenScale(Caution):
    """Some feature is so large that it drowns the others."""


class ForSweeps(str):
    """A note that does not hold for `fit`: on the split that loading drew, or on what P merges."""


def of_type(name: str, note: str) -> str:
    """The same kind of note, about one type of node."""
    mark = MARK if isinstance(note, Caution) else ""
    return type(note)(f"{mark}{name}: {note.removeprefix(mark)}")


def log_others(notes: Iterable[str]) -> None:
    """Logs those that loading has not."""
    for note in notes:
        if not isinstance(note, Caution):
            _logger.info("%s", note)
