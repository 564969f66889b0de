"""Reads flagfiles as people save them, and writes them back.

absl's own reader keeps inline comments, quotes and `~` inside values and loses the first line
after a byte-order mark, all silently. So flagfiles are expanded here, before absl sees them.
"""

import csv
import io
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from jgcn.common.decoding import decode
from jgcn.common.errors import InputError

PRESETS = Path(__file__).parent / "flags"
# A value in the curly quotes of a word processor, up to the end of its line or a comment.
_CURLY = re.compile(r"^([^'\"#]*=\s*)[“‘](.*?)[”’](?=\s*(#.*)?$)")


class Argument(NamedTuple):
    """A word of the command line, and the "file, line n: " that it came from, if any."""

    text: str
    origin: str = ""


def expand(arguments: Sequence[str]) -> tuple[list[Argument], Path | None]:
    """Replaces each `--flagfile` by its flags. Also returns the first flagfile."""
    files: list[Path] = []
    expanded = list(_expand(map(Argument, arguments), (), files))
    return expanded, next(iter(files), None)


def format_flag(name: str, value: object) -> str:
    """Returns the flagfile line that gives a flag this value."""
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no{name}"
    text = str(value)
    if isinstance(value, list):
        buffer = io.StringIO()
        csv.writer(buffer, lineterminator="").writerow(value)
        text = buffer.getvalue()
    return f"--{name}={shlex.quote(text)}"


def _expand(
    arguments: Iterable[Argument], inside: tuple[Path, ...], files: list[Path]
) -> Iterator[Argument]:
    remaining = iter(arguments)
    for argument in remaining:
        flag, equals, value = argument.text.partition("=")
        if flag not in ("--flagfile", "-flagfile"):
            yield argument
            continue
        name = value if equals else next(remaining, Argument("")).text
        path = _find(name, inside, argument.origin)
        if path in inside:
            raise InputError(f"{argument.origin}{name} includes itself. Remove that line.")
        files.append(path)
        yield from _expand(_read(path), (*inside, path), files)


def _find(name: str, inside: tuple[Path, ...], origin: str) -> Path:
    given = Path(name).expanduser()
    beside = [parent.parent / given for parent in inside[-1:]]
    for path in (given, *beside, PRESETS / given):
        if path.exists() and not path.is_dir():
            return path.absolute()
    presets = ", ".join(sorted(path.name for path in PRESETS.glob("*.flags")))
    raise InputError(
        f"{origin}There is no flagfile {name!r}. Give the path of a file, or a preset: {presets}."
    )


def _read(path: Path) -> Iterator[Argument]:
    for number, line in enumerate(_decode(path).splitlines(), start=1):
        origin = f"{path.name}, line {number}: "
        yield from (Argument(word, origin) for word in _words(line, origin))


def _decode(path: Path) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the flagfile {path}: {error.strerror}.") from error
    text, _ = decode(content, errors="replace")  # A comment in another code page does no harm.
    if "\0" in text:
        raise InputError(f"The flagfile {path} is not plain text. Save it as UTF-8.")
    if not text.strip():
        raise InputError(f"The flagfile {path} is empty. Save it again, or leave it out.")
    return text


def _words(line: str, origin: str) -> list[str]:
    """Splits a line as a shell would, but keeps backslashes and the spaces in a bare value."""
    line = _CURLY.sub(lambda found: found[1] + shlex.quote(found[2]), line.strip())
    lexer = shlex.shlex(line.removesuffix(" \\"), posix=True)
    lexer.whitespace += "\u00a0"
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    words: list[str] = []
    try:
        # Looking at the raw text tells a comment from a quoted value that starts with "#".
        while not line[lexer.instream.tell() :].lstrip().startswith(("#", "//")):  # type: ignore[attr-defined]
            word = lexer.get_token()
            if word is None:
                break
            if not words or word.startswith("--"):
                words.append(word)
            elif "=" not in words[-1]:
                words[-1] += word if word.startswith("=") else f"={word}"
            else:
                words[-1] += word if words[-1].endswith("=") else f" {word}"
    except ValueError as error:
        raise InputError(f"{origin}A quote is not closed. Close it or remove it.") from error
    return words
