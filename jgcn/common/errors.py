"""The errors that do not mean "jgcn has a bug"."""

import difflib
from collections.abc import Collection


class InputError(ValueError):
    """A bad flag, file or argument. The message names the cause and the fix.

    The commands print it as one line, without a traceback.
    """


class NoFeatures(InputError):
    """The data lacks the node features that training needs."""


class LostContact(RuntimeError):
    """Another process of a distributed job has died."""


class Aborted(RuntimeError):
    """A distributed job cannot go on, and running it again would not help."""


class Terminated(KeyboardInterrupt):
    """SIGTERM, or the end of `--max_time`. Unlike a second Ctrl-C, it never cuts saving short."""


def check_choice(what: str, given: object, choices: Collection[str]) -> None:
    """Raises an `InputError` that suggests the nearest name, unless `given` is in `choices`."""
    if given in choices:
        return
    nearest = difflib.get_close_matches(str(given).lower(), list(choices), n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise InputError(f"Unknown {what} {given!r}.{hint} Choose from: {', '.join(choices)}.")
