"""Reads a text file in whatever encoding and line endings it was saved with."""

import codecs
from collections.abc import Iterator
from pathlib import Path

from jgcn.data import files
from jgcn.errors import InputError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def read_text(path: Path, notes: list[str]) -> bytes:
    """Returns the text in UTF-8, with no byte-order mark and with lines that end in "\\n"."""
    content = files.read_bytes(path)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook or an archive. Save it as CSV, or unpack it.")
    if encoding := _wide_encoding(content):
        with files.reading(path):
            content = content.decode(encoding).encode()
    if b"\0" in content:
        raise InputError(f"{path} is not text: it holds NUL bytes. Save it again, as CSV in UTF-8.")
    if not content.isascii():
        content = content.replace(codecs.BOM_UTF8, b"")
        try:
            content.decode()
        except UnicodeDecodeError:
            notes.append(f"{path.name} is not UTF-8, so it was read as Windows-1252.")
            with files.reading(path):
                content = content.decode("cp1252").encode()
    if b"\r" in content:
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    content = content.removesuffix(b"\x1a")  # The end-of-file mark of DOS.
    if not content or content.isspace():
        raise InputError(f"{path} is empty. Save or download it again.")
    return content


def numbered_lines(path: Path, notes: list[str]) -> Iterator[tuple[int, str]]:
    """Yields each line that is neither blank nor a comment, with its number."""
    for number, line in enumerate(read_text(path, notes).decode().split("\n"), 1):
        if line.strip() and not line.startswith("#"):
            yield number, line


def _wide_encoding(content: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if content.startswith(mark):
            return encoding
    even, odd = content[0:400:2], content[1:400:2]
    for encoding, high, low in (("utf-16-le", odd, even), ("utf-16-be", even, odd)):
        if high.count(0) > len(high) / 2 and not low.count(0):
            return encoding
    return None
