"""Standard output and error whose reader may leave, as `head` does, without harming the command."""

import io
import sys
from typing import Any


class _Stream(io.FileIO):
    """Drops what cannot be written any more. Any cause but a closed pipe is raised, once."""

    _failed = False

    def write(self, content: Any) -> int:
        if not self._failed:
            try:
                return super().write(content)
            except OSError as error:
                self._failed = True
                if not isinstance(error, BrokenPipeError):
                    raise OSError(f"Cannot write the output: {error.strerror}.") from error
        return len(content)


def outlive_readers() -> None:
    """Then the command ends its work, and its exit status is its own."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is not None and stream is getattr(sys, f"__{name}__") and not stream.isatty():
            stream.flush()
            buffer = io.BufferedWriter(_Stream(stream.fileno(), "w", closefd=False))
            by_line = stream.line_buffering or stream.write_through
            setattr(
                sys, name, io.TextIOWrapper(buffer, stream.encoding, stream.errors, None, by_line)
            )
