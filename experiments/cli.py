"""What every command shares: parsing, help, logging, and errors as one line and an exit status."""

import contextlib
import dataclasses
import difflib
import io
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from absl import flags

from experiments import flagfile, runtime, streams
from jgcn.common.errors import Aborted, InputError, LostContact

SUCCESS, FAILURE, USAGE_ERROR, INTERRUPTED = 0, 1, 2, 75
_HELP = {"-h", "-help", "--help", "--helpfull", "--helpshort"}


class Failure(Exception):
    """The input was fine, but the command could not do all that was asked."""


@dataclasses.dataclass(frozen=True)
class Command:
    """A command with flags of its own, so that importing several of them defines none twice."""

    name: str
    description: str | None
    define: Callable[[flags.FlagValues], None]
    main: Callable[[flags.FlagValues], None]

    def run(self, arguments: Sequence[str]) -> int:
        """Runs the command and returns its exit status."""
        flag_values = flags.FlagValues()
        self.define(flag_values)
        try:
            if _HELP.intersection(arguments):
                print(self._help(flag_values))
            else:
                _parse(flag_values, arguments)
                with _logging_to_stderr():
                    self.main(flag_values)
            sys.stdout.flush()  # Output that is lost is a failure.
        except InputError as error:
            return _stop(f"error: {error}", USAGE_ERROR)
        except (Failure, Aborted, OSError) as error:
            return _stop(f"error: {error}", FAILURE)
        except MemoryError:
            return _stop("error: Out of memory. Use a smaller graph or model.", FAILURE)
        except KeyboardInterrupt:
            return _stop("Interrupted. Run the same command again to resume.", INTERRUPTED)
        except LostContact:
            return _stop("Another process has died. Run the same command again.", INTERRUPTED)
        return SUCCESS

    def run_as_process(self, arguments: Sequence[str]) -> int:
        """As `run`. An interrupted process ends at once, not waiting for a compiler or a peer."""
        signal.signal(signal.SIGTERM, runtime.terminate)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # As standard error does.
        streams.outlive_readers()
        status = self.run(arguments)
        if status == INTERRUPTED:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)
        return status

    def _help(self, flag_values: flags.FlagValues) -> str:
        lines = [f"usage: jgcn {self.name} [flags]", "", (self.description or "").strip(), ""]
        entries = {"flagfile": "A file of flags, or the name of a preset. Later flags win."}
        for name in flag_values:
            flag = flag_values[name]
            default = "" if flag.default in (None, []) else f" (default: {flag.default_as_str})"
            entries[f"[no]{name}" if flag.boolean else name] = f"{flag.help}{default}"
        for name, text in entries.items():
            lines += [f"  --{name}", flags.text_wrap(text, 100, indent=" " * 6)]
        return "\n".join(lines)


def preset_name(flag_values: flags.FlagValues) -> str | None:
    """The first flagfile's name without its extension, if one was given."""
    return flag_values.__dict__.get("_preset")


def as_flagfile(flag_values: flags.FlagValues, omit: Sequence[str] = ()) -> str:
    """Returns a flagfile that repeats the flags that were given."""
    given = [flag_values[name] for name in flag_values if name not in omit]
    return "".join(
        f"{flagfile.format_flag(flag.name, flag.value)}\n"
        for flag in given
        if flag.present or flag.value != flag.default
    )


def _parse(flag_values: flags.FlagValues, arguments: Sequence[str]) -> None:
    expanded, first_file = flagfile.expand(arguments)
    flag_values.__dict__["_preset"] = first_file and first_file.stem
    flag_values.mark_as_parsed()
    while expanded:
        text, origin = expanded.pop(0)
        name, equals, value = text.lstrip("-").partition("=")
        if not text.startswith("-") or not name:
            raise InputError(f"{origin}{text!r} is not a flag. Write flags as --name=value.")
        if not equals and name in flag_values and not flag_values[name].boolean:
            if not expanded or expanded[0].text.startswith("--") or origin:
                raise InputError(f"{origin}--{name} needs a value: write --{name}=VALUE.")
            equals, value = "=", expanded.pop(0).text
        if len(value.splitlines()) > 1:
            raise InputError(f"The value of --{name} has a line break. Write it on one line.")
        if value.startswith("~/") or value == "~":
            value = str(Path(value).expanduser())
        try:
            flag_values(["", f"--{name}{equals}{value}"])
        except flags.UnrecognizedFlagError as error:
            nearest = difflib.get_close_matches(name.lower(), list(flag_values), n=1)
            hint = f"Did you mean --{nearest[0]}?" if nearest else "--help lists the flags."
            raise InputError(f"{origin}Unknown flag --{name}. {hint}") from error
        except flags.Error as error:
            raise InputError(f"{origin}{error}") from error


class _StandardError(logging.Handler):
    """Looks `sys.stderr` up at each record, since a progress bar swaps it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        is_unmarked = record.levelno >= logging.WARNING and not message.startswith("Warning:")
        sys.stderr.write(f"{'warning: ' if is_unmarked else ''}{message}\n")


@contextlib.contextmanager
def _logging_to_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("jgcn"), _StandardError()
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


@contextlib.contextmanager
def quiet(name: str, least: int = logging.WARNING) -> Iterator[None]:
    """Lets the logger of this name give only records of that level or above."""
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(least)
    try:
        yield
    finally:
        logger.setLevel(level)


def _stop(message: str, status: int) -> int:
    print(message, file=sys.stderr)
    return status
