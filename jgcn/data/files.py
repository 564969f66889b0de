"""Opens files that may be compressed, damaged or far larger than they look."""

import bz2
import contextlib
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from jgcn.common.errors import InputError
from jgcn.data import limits

# Tables and arrays rarely shrink more than 300 times; a run of one byte shrinks 1,000 times.
_MAX_RATIO = 700
_RATIO_APPLIES_FROM = 2**28

_COMPRESSIONS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_DAMAGE = (EOFError, ValueError, OverflowError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@contextlib.contextmanager
def reading(path: Path, *also: type[Exception]) -> Iterator[None]:
    """Turns what libraries raise on a missing or damaged file into an `InputError`."""
    damage: tuple[type[Exception], ...] = (OSError, *_DAMAGE, *also)
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except (IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give a readable file.") from None
    except damage as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(
            f"{path} is damaged, cut short or in another format ({cause}). "
            "Save or download it again."
        ) from error


def check_unpacked(path: object, packed: int, unpacked: int) -> None:
    limits.check_bytes(f"Reading {path}", unpacked, "Use a smaller file.")
    if unpacked > max(_RATIO_APPLIES_FROM, _MAX_RATIO * packed):
        raise InputError(
            f"{path} unpacks to more than {_MAX_RATIO} times its size, as a decompression bomb "
            "does. If you trust it, save it without compression."
        )


class _Bounded(io.RawIOBase):
    """A decompressing stream that stops at the limits."""

    def __init__(self, path: Path, packed: BinaryIO, unpacked: BinaryIO) -> None:
        self._path, self._packed, self._unpacked = path, packed, unpacked

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._unpacked.read(len(buffer))
        check_unpacked(self._path, self._packed.tell(), self._unpacked.tell())
        buffer[: len(block)] = block
        return len(block)


@contextlib.contextmanager
def open_file(path: Path) -> Iterator[BinaryIO]:
    """Opens a file, and unpacks it on the fly if its first bytes say gzip, bzip2 or xz."""
    with reading(path), path.open("rb") as file:
        start = file.peek(16)
        if not start:
            raise InputError(f"{path} is empty. Save or download it again.")
        for magic, unpack in _COMPRESSIONS.items():
            if re.match(magic, start):
                with unpack(file) as unpacked:
                    yield io.BufferedReader(_Bounded(path, file, unpacked), 2**20)
                return
        limits.check_bytes(f"Reading {path}", path.stat().st_size, "Use a smaller file.")
        yield file


def is_workbook(path: Path) -> bool:
    """An old Excel file, or a zip archive that begins with one of a workbook's parts."""
    parts = rb"\[Content_Types\]|xl/|docProps/|_rels/|mimetype"
    return bool(
        re.match(rb"(?s)\xd0\xcf\x11\xe0|PK\x03\x04.{26}(%b)" % parts, read_bytes(path, 64))
    )


def read_bytes(path: Path, size: int = -1) -> bytes:
    with open_file(path) as file:
        return file.read(size)
