"""Progress on standard error: a bar on a terminal, and plain lines elsewhere."""

import contextlib
import datetime
import sys
import threading
import time
from collections.abc import Callable, Iterator

_SECONDS_BETWEEN_LINES = 10


@contextlib.contextmanager
def show(title: str = "", unit: str = "runs") -> Iterator[Callable[[float, int, int], None]]:
    """Yields a function of the share of the work done, the units ended, and all units."""
    start, prefix = time.monotonic(), f"{title}: " * bool(title)

    def status(share: float, ended: int, units: int) -> str:
        elapsed = time.monotonic() - start
        if not units:
            return f"{prefix}preparing" + f", for {_clock(elapsed)} so far" * (elapsed > 1)
        text = f"{prefix}{share:4.0%}  {ended}/{units} {unit}  {_clock(elapsed)} elapsed"
        # Before that, compilation is most of the time, and says little about the rest.
        known = ended or share > 0.02 or elapsed > 60
        return (
            f"{text}, about {_clock(elapsed / share - elapsed)} left" if share and known else text
        )

    with (_bar if sys.stderr.isatty() else _lines)(status) as update:
        yield update


def waiting(what: str) -> contextlib.AbstractContextManager:
    """For work of unknown length. It says nothing if that is short."""
    start = time.monotonic()
    return _lines(lambda *_: f"{what}, for {_clock(time.monotonic() - start)} so far")


@contextlib.contextmanager
def _lines(status: Callable[[float, int, int], str]) -> Iterator[Callable[[float, int, int], None]]:
    """Lines come by the clock, so also while a compiler or a long step reports nothing."""
    latest, over = (0.0, 0, 0), threading.Event()

    def update(share: float, ended: int, units: int) -> None:
        nonlocal latest
        latest = share, ended, units

    def write() -> None:
        print(status(*latest), file=sys.stderr, flush=True)

    def repeat() -> None:
        while not over.wait(_SECONDS_BETWEEN_LINES):
            write()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield update
    finally:
        over.set()
    if latest[2]:
        write()


@contextlib.contextmanager
def _bar(status: Callable[[float, int, int], str]) -> Iterator[Callable[[float, int, int], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn

    columns = SpinnerColumn(), BarColumn(), "{task.description}"
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(status(0, 0, 0), total=1)
        yield lambda share, *counts: bar.update(
            task, completed=share, description=status(share, *counts)
        )


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))
