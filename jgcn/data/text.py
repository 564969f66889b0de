"""Reads a text file in whatever encoding and line endings it was saved with."""

from collections.abc import Iterator
from pathlib import Path

from jgcn.common.decoding import decode
from jgcn.common.errors import InputError
from jgcn.data import files


def read_text(path: Path, notes: list[str]) -> bytes:
    """Returns the text in UTF-8, with no byte-order mark and with lines that end in "\\n"."""
    content = files.read_bytes(path)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook or an archive. Save it as CSV, or unpack it.")
    if b"\0" in content or not content.isascii():  # ASCII is UTF-8 already.
        content = _as_utf8(path, content, notes)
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


def _as_utf8(path: Path, content: bytes, notes: list[str]) -> bytes:
    if (decoded := decode(content)) is None:
        cause = "holds NUL bytes" if b"\0" in content else "is not UTF-8, UTF-16 or Windows-1252"
        raise InputError(f"{path} is not text: it {cause}. Save it again, as CSV in UTF-8.")
    if decoded[1] == "cp1252":
        notes.append(f"{path.name} is not UTF-8, so it was read as Windows-1252.")
    return decoded[0].encode()
