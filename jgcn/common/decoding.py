"""From bytes to text, in the encodings that the docs promise."""

import codecs

_ENCODINGS = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def decode(content: bytes, encoding: str | None = None, errors: str = "strict") -> tuple[str, str]:
    """Returns the text, without byte-order marks, and its encoding.

    Raises a `UnicodeError` if the bytes are not in that encoding.
    """
    import chardet

    content = content.replace(codecs.BOM_UTF8, b"")  # Files that were joined have several.
    if encoding is None:
        found = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) or 1)
        encoding = found["encoding"] or "utf-8"
    return content.decode(encoding, errors).replace("\ufeff", ""), codecs.lookup(encoding).name
