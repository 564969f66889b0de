"""Progress on standard error: a bar on a terminal, and plain lines elsewhere."""

import contextlib
import datetime
import sys
import time
from collections.abc import Callable, Iterator

_SECONDS_BETWEEN_LINES = 10


@contextlib.contextmanager
def show() -> Iterator[Callable[[float, int, int], None]]:
    """Yields a function of the share of the work done, the runs ended, and all runs."""
    start = last_line = time.monotonic()

    def status(share: float, ended: int, runs: int) -> str:
        elapsed = time.monotonic() - start
        text = f"{share:4.0%}  {ended}/{runs} runs  {_clock(elapsed)} elapsed"
        # Before that, compilation is most of the time, and says little about the rest.
        known = ended or share > 0.02 or elapsed > 60
        return (
            f"{text}, about {_clock(elapsed / share - elapsed)} left" if share and known else text
        )

    def write_line(share: float, ended: int, runs: int) -> None:
        nonlocal last_line
        if ended == runs or time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            print(status(share, ended, runs), file=sys.stderr, flush=True)

    if not sys.stderr.isatty():
        yield write_line
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn

    columns = SpinnerColumn(), BarColumn(), "{task.description}"
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("compiling", total=1)
        yield lambda share, *counts: bar.update(
            task, completed=share, description=status(share, *counts)
        )


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))
