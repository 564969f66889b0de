"""Finds or builds the kernels' shared library, and calls it through XLA's FFI."""

import contextlib
import ctypes
import functools
import logging
import platform
import subprocess
import threading
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jax
import jaxlib

from jgcn.common.cache import cache_dir
from jgcn.ops.kernels import build

# Programs in the persistent cache name their kernels with this: raise it when a signature changes.
_VERSION = 4
_LOCK = threading.Lock()
_logger = logging.getLogger(__name__)


def available() -> bool:
    """Whether the CSR kernel can run. The first call loads it, building it if need be."""
    return _library() is not None


def has_dense() -> bool:
    """Whether the fused dense and attention kernels can run too. They need AVX2 or NEON."""
    library = _library()
    return library is not None and bool(library.jgcn_has_simd())


def call(name: str, results: Any) -> Callable[..., Any]:
    """A kernel as a JAX function. Under `vmap` it is called once for each member."""
    return jax.ffi.ffi_call(f"jgcn_{name}_v{_VERSION}", results, vmap_method="sequential")


@contextlib.contextmanager
def sharing_threads() -> Iterator[None]:
    """Programs that run inside this at the same time divide the kernels' threads among them."""
    library = _library()
    add = library.jgcn_add_running_programs if library else lambda _: None
    add(1)
    try:
        yield
    finally:
        add(-1)


def _library() -> ctypes.CDLL | None:
    with _LOCK:
        return _load()


@functools.cache
def _load() -> ctypes.CDLL | None:
    name = f"{build.source_checksum():08x}-{jaxlib.__version__}-{platform.machine()}.so"
    installed, cached = find_spec("jgcn.ops.kernels._native"), cache_dir() / "kernels" / name
    library = _register(Path(installed.origin)) if installed and installed.origin else None
    if library := library or _register(cached):
        return library
    _logger.info("Building the CPU kernels, once, into %s.", cached.parent)
    try:
        build.compile_to(cached)
    except (OSError, subprocess.CalledProcessError) as error:
        _logger.debug("Building the kernels failed: %s", getattr(error, "stderr", error))
    if library := _register(cached):
        return library
    _logger.warning(
        "jgcn could not build its CSR kernel, so sparse products on the CPU take the slower "
        "segment_sum path. Install a C++17 compiler (or name one in $CXX), make sure that %s "
        "is writable, and run again.",
        cached.parent,
    )
    return None


def _register(path: Path) -> ctypes.CDLL | None:
    """Registers a library with XLA, unless it is missing, stale or made for a newer jaxlib."""
    # Once the CPU client runs, XLA refuses a library that it does not fit with an error that we
    # can catch. Registered earlier, such a library would stop the client from starting.
    jax.devices("cpu")
    try:
        library = ctypes.CDLL(str(path))
        library.jgcn_source_checksum.restype = ctypes.c_uint32
        if library.jgcn_source_checksum() != build.source_checksum():
            return None
        fused = ["dense_forward", "dense_backward", "attention_forward", "attention_backward"]
        fused += ["wide_forward", "wide_backward", "power_mean", "hops_forward", "hops_backward"]
        fused += ["softmax_scores"]
        portable = ["csr_product", "csr_mix", "csr_hops", "unfilled"]
        for name in portable + fused * library.jgcn_has_simd():
            handler = jax.ffi.pycapsule(getattr(library, f"jgcn_{name}"))
            jax.ffi.register_ffi_target(f"jgcn_{name}_v{_VERSION}", handler, platform="cpu")
    except (OSError, AttributeError, jax.errors.JaxRuntimeError) as error:
        _logger.debug("Cannot use the kernels in %s: %s", path, error)
        return None
    return library
