"""Sets JAX up for a command. The library itself changes no setting."""

import contextlib
import gc
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

from jgcn.common.cache import cache_dir
from jgcn.common.capacity import cores
from jgcn.common.errors import InputError, Terminated
from jgcn.distributed import gpus

_CUDA_EXTRAS = "the extra `cuda13`, or `cuda12` for a driver before 580"
_logger = logging.getLogger("jgcn.commands")


@contextlib.contextmanager
def configured_jax(
    platform: str | None = None,
    precision: str = "float32",
    max_time: float | None = None,
    cluster: AbstractContextManager | None = None,
) -> Iterator[None]:
    """Picks the platform and precision, and turns on the compilation cache.

    Within it SIGTERM, and the end of `max_time` seconds, act as Ctrl-C does.
    """
    gc.set_threshold(50_000)  # Importing and tracing make many objects that live on.
    with _interruptible(max_time):
        # XLA would start a thread for each core of the machine, whatever our quota.
        os.environ.setdefault("PJRT_NPROC", os.environ.get("NPROC", str(cores())))
        import jax

        if "" not in sys.path:  # `python -m` finds a user's model in this folder; so must `jgcn`.
            sys.path.append("")
        if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
            with contextlib.suppress(OSError):  # Without a cache, programs are compiled each time.
                (cache_dir() / "programs").mkdir(parents=True, exist_ok=True)
                jax.config.update("jax_compilation_cache_dir", str(cache_dir() / "programs"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        # One worker may read what another is still writing. JAX then compiles the program itself.
        warnings.filterwarnings("ignore", "Error reading persistent compilation cache entry")
        if platform == "cpu":
            jax.config.update("jax_platforms", "cpu")
        with cluster or contextlib.nullcontext(), jax.enable_x64(precision == "float64"):
            if platform and jax.default_backend() != platform:
                extra = "the extra `tpu`" if platform == "tpu" else _CUDA_EXTRAS
                raise InputError(
                    f"JAX finds no {platform.upper()}, and would use the "
                    f"{jax.default_backend().upper()}. On a machine that has one, install jgcn "
                    f"with {extra}. Or leave out --platform."
                )
            asked_for_cpu = jax.config.values["jax_platforms"] == "cpu"
            if jax.default_backend() == "cpu" and not asked_for_cpu and gpus.visible():
                _logger.warning(
                    "This machine has an NVIDIA GPU, but JAX uses the CPU. Install jgcn with %s, "
                    "or give --platform=cpu.",
                    _CUDA_EXTRAS,
                )
            yield


def terminate(*_: object) -> None:
    """The handler of SIGTERM."""
    raise Terminated


@contextlib.contextmanager
def _interruptible(max_time: float | None) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, terminate)
    timer = threading.Timer(max_time or 0, signal.raise_signal, [signal.SIGTERM])
    usual_hook = sys.unraisablehook

    def repeat(lost: Any) -> None:
        """Python drops what is raised in a destructor, or in JAX's hook on garbage collection."""
        if isinstance(lost.exc_value, KeyboardInterrupt):
            number = signal.SIGTERM if isinstance(lost.exc_value, Terminated) else signal.SIGINT
            threading.Timer(0.05, signal.raise_signal, [number]).start()
        else:
            usual_hook(lost)

    try:
        sys.unraisablehook = repeat
        if max_time:
            timer.start()
        yield
    finally:
        timer.cancel()
        sys.unraisablehook = usual_hook
        signal.signal(signal.SIGTERM, previous)
