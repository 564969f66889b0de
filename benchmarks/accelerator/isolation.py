"""Calls functions in another process, which may hang or crash without ending this one."""

import importlib
import multiprocessing
import os
import time
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

_EXIT_SECONDS = 5
_MESSAGE_LENGTH = 1200


class Worker:
    """Holds at most one process, so that two never share the device.

    Calls with the same variables share a process, which saves starting it, until one of them fails.
    """

    def __init__(self, log: Path) -> None:
        self._log, self._variables = log, dict[str, str]()
        self._process: Any = None

    def call(
        self, function: str, arguments: Sequence[Any], variables: Mapping[str, str], seconds: float
    ) -> dict[str, Any]:
        """Returns the dictionary that the function, named with its module, does; and a `status`."""
        end = time.monotonic() + seconds
        if variables != self._variables:
            self.close()
        if not self._process:
            self._start(variables)
        try:
            self._pipe.send((function, arguments))
            if self._pipe.poll(max(end - time.monotonic(), 0)):
                result = self._pipe.recv()
            else:
                result = {"status": "timeout", "reason": f"no answer in {seconds:.0f} s"}
                self._process.kill()
        except (EOFError, OSError):
            self._process.join(_EXIT_SECONDS)
            result = {"status": "failed", "reason": f"exit status {self._process.exitcode}"}
        if result["status"] in ("failed", "timeout"):  # The device's context may be spoilt.
            self.close()
            result["log"] = self._log.read_text(errors="replace")[-_MESSAGE_LENGTH:]
        return result

    def close(self) -> None:
        """Ends the process, and waits until it has let go of the device."""
        if process := self._process:
            self._process = None
            self._pipe.close()
            process.join(_EXIT_SECONDS)
            process.kill()
            process.join(_EXIT_SECONDS)

    def _start(self, variables: Mapping[str, str]) -> None:
        context, self._variables = multiprocessing.get_context("spawn"), dict(variables)
        self._pipe, theirs = context.Pipe()
        self._log.write_text("")
        self._process = context.Process(target=_serve, args=(theirs, self._variables, self._log))
        self._process.start()
        theirs.close()


def _serve(pipe: Any, variables: dict[str, str], log: Path) -> None:
    os.environ.update(variables)
    with log.open("a") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    while True:
        try:
            function, arguments = pipe.recv()
        except EOFError:
            return
        module, _, name = function.rpartition(".")
        try:
            result = {"status": "ok"} | getattr(importlib.import_module(module), name)(*arguments)
        except Exception as error:
            traceback.print_exc()
            reason = f"{type(error).__name__}: {error}"
            result = {"status": "failed", "reason": reason[:_MESSAGE_LENGTH]}
        pipe.send(result)
