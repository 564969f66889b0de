"""Sets JAX up for a command. The library itself changes no setting."""

import contextlib
import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator

from jgcn.cache import cache_dir
from jgcn.errors import InputError


@contextlib.contextmanager
def configured_jax(platform: str | None = None, precision: str = "float32") -> Iterator[None]:
    """Picks the platform and precision, turns on the compilation cache, and heeds SIGTERM."""
    gc.set_threshold(50_000)  # Importing and tracing make many objects that live on.
    import jax

    if "" not in sys.path:  # `python -m` finds a user's model in this folder; so must `jgcn`.
        sys.path.append("")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with contextlib.suppress(OSError):  # Without a cache, programs are compiled each time.
            (cache_dir() / "programs").mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(cache_dir() / "programs"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if platform == "cpu":
        jax.config.update("jax_platforms", "cpu")
    if platform and jax.default_backend() != platform:
        extra = "tpu" if platform == "tpu" else "cuda13"
        raise InputError(
            f"JAX finds no {platform.upper()}, and would use the {jax.default_backend().upper()}. "
            f"Install jax[{extra}] on a machine that has one, or leave out --platform."
        )
    with jax.enable_x64(precision == "float64"), _terminate_as_interrupt():
        yield


@contextlib.contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
