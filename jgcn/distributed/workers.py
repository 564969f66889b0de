"""A thread per batch in training, and their way out when the job is told to stop."""

import atexit
import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence

from jgcn.common.errors import LostContact, Terminated
from jgcn.distributed.hosts import Hosts, follow

_POLL_SECONDS = 0.2


class Workers:
    """Runs functions until all have ended, in this process and in the job's others."""

    def __init__(self, hosts: Hosts, stopping: threading.Event | None = None) -> None:
        self.stopping = stopping or threading.Event()
        self._hosts, self._changed = hosts, threading.Condition()
        self._running = self._unsaved = 0
        self._errors: list[BaseException] = []

    @contextlib.contextmanager
    def unsaved(self) -> Iterator[None]:
        """Marks work that an interruption waits for. A worker that compiles is left behind."""
        self._count(unsaved=1)
        try:
            yield
        finally:
            self._count(unsaved=-1)

    def run(self, functions: Sequence[Callable[[], None]]) -> None:
        """On an error or an interruption, sets `stopping`, lets the functions save, and raises."""
        threads: list[threading.Thread] = []
        try:
            for function in functions:
                self._count(running=1)
                threads.append(threading.Thread(target=self._call, args=[function], daemon=True))
                threads[-1].start()
            while not self._wait():
                self._check_other_hosts()
            if self._errors:
                raise self._errors[0]
            self._hosts.announce("done")
            while self._hosts.others_announcing("done") < self._hosts.count - 1:
                self._check_other_hosts()
                time.sleep(_POLL_SECONDS)
        except BaseException as error:
            self._stop(failed=not isinstance(error, KeyboardInterrupt | LostContact))
            # Python would abort if it ended while a worker is within XLA's compiler.
            for thread in filter(threading.Thread.is_alive, threads):
                atexit.register(thread.join)
            if self._errors and not isinstance(error, Exception):  # Saving failed: say so.
                raise self._errors[0] from None
            raise

    def _stop(self, failed: bool) -> None:
        self.stopping.set()
        with contextlib.suppress(LostContact):
            self._hosts.announce("failed" if failed else "interrupted")
        leave_compiling = not failed and self._hosts.count == 1
        while self._unsaved if leave_compiling else self._running:
            with contextlib.suppress(Terminated):
                time.sleep(_POLL_SECONDS / 10)

    def _check_other_hosts(self) -> None:
        for news in ("failed", "interrupted"):
            if self._hosts.others_announcing(news):
                raise follow(news == "failed")

    def _call(self, function: Callable[[], None]) -> None:
        try:
            function()
        except BaseException as error:
            self._errors.append(error)
        finally:
            self._count(running=-1)

    def _count(self, running: int = 0, unsaved: int = 0) -> None:
        with self._changed:
            self._running, self._unsaved = self._running + running, self._unsaved + unsaved
            self._changed.notify_all()

    def _wait(self) -> bool:
        with self._changed:
            return self._changed.wait_for(
                lambda: not self._running or bool(self._errors), _POLL_SECONDS
            )
