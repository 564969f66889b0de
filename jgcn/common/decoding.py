"""From bytes to text, in the encodings that the docs promise."""

import codecs
import math
import re

import charset_normalizer

_WIDE = ["utf_32", "utf_16", "utf_16_le", "utf_16_be"]


def decode(content: bytes, legacy: tuple[str, ...] = ("cp1252",)) -> tuple[str, str] | None:
    """Returns the text, without byte-order marks, and its encoding. None if it is not text.

    Of the encodings that fit, the first listed wins: the library's own ranking takes some valid
    UTF-8 for Windows-1252. Only the wide encodings have NUL bytes.
    """
    wide = b"\0" in content
    encodings = _WIDE if wide else ["utf_16", "utf_8", *legacy]
    matches = charset_normalizer.from_bytes(
        content if wide else content.replace(codecs.BOM_UTF8, b""),
        cp_isolation=encodings,
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    texts = {name: str(match) for match in matches for name in match.could_be_from_charset}
    for name in filter(texts.__contains__, encodings):
        text = texts[name]
        # Without a mark any bytes are UTF-16, in either order. Text has lines.
        has_lines = name not in _WIDE[2:] or text.isascii() or re.search("[\r\n]", text)
        if has_lines and "\0" not in text:
            return text.replace("\ufeff", ""), name
    return None
