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


class DefaultSplit(str):
    """Neither the data nor the user gave a split, so loading drew one."""


def log_others(notes: Iterable[str]) -> None:
    """Logs those that loading has not."""
    for note in notes:
        if not isinstance(note, Caution):
            _logger.info("%s", note)
