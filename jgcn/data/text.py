"""Reads a text file in whatever encoding and line endings it was saved with."""

from collections.abc import Iterator
from pathlib import Path

from jgcn.common.decoding import decode
from jgcn.common.errors import InputError
from jgcn.data import files


def read_text(path: Path, notes: list[str]) -> bytes:
    return read_encoded(path, None, notes)[0]


def read_encoded(path: Path, encoding: str | None, notes: list[str]) -> tuple[bytes, str]:
    """Returns the text in UTF-8, with lines that end in "\\n", and the file's own encoding."""
    content = files.read_bytes(path)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook or an archive. Save it as CSV, or unpack it.")
    if encoding or b"\0" in content or not content.isascii():  # ASCII is UTF-8 already.
        content, encoding = _as_utf8(path, content, encoding, notes)
    if b"\r" in content:
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    content = content.removesuffix(b"\x1a")  # The end-of-file mark of DOS.
    if not content or content.isspace():
        raise InputError(f"{path} is empty. Save or download it again.")
    return content, encoding or "utf-8"


def numbered_lines(path: Path, notes: list[str]) -> Iterator[tuple[int, str]]:
    """Yields each line that is neither blank nor a comment, with its number."""
    for number, line in enumerate(read_text(path, notes).decode().split("\n"), 1):
        if line.strip() and not line.startswith("#"):
            yield number, line


def _as_utf8(path: Path, content: bytes, given: str | None, notes: list[str]) -> tuple[bytes, str]:
    try:
        text, encoding = decode(content, given)
    except UnicodeError:
        raise InputError(
            f"{path} is not text in {given or 'UTF-8, UTF-16 or Windows-1252'}. Save it again, as "
            "CSV in UTF-8, or name its encoding with --file_encoding."
        ) from None
    if "\0" in text:
        raise InputError(f"{path} is not text: it holds NUL bytes. Save it again, as CSV in UTF-8.")
    if encoding == "cp1252" and not given:
        notes.append(f"{path.name} is not UTF-8, so it was read as Windows-1252.")
    return text.encode(), encoding
