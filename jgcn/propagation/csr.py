"""The CPU back end: finds or builds the C++ kernel, and calls it through XLA's FFI."""

import ctypes
import functools
import logging
import platform
import subprocess
import threading
from importlib.util import find_spec
from pathlib import Path

import jax
import jaxlib

from jgcn.cache import cache_dir
from jgcn.propagation import build
from jgcn.sparse import Pattern

# Compiled programs in the persistent cache refer to this name: change it with the signature.
_TARGET = "jgcn_csr_product_v1"
_LOCK = threading.Lock()
_logger = logging.getLogger(__name__)


def available() -> bool:
    """Whether the kernel can run. The first call loads it, building it if need be."""
    with _LOCK:
        return _load()


def multiply(pattern: Pattern, values: jax.Array, x: jax.Array) -> jax.Array:
    """[entries] or [..., entries], [..., columns, width] -> [..., rows, width]."""
    shape = (*x.shape[:-2], pattern.starts.shape[0] - 1, x.shape[-1])
    call = jax.ffi.ffi_call(_TARGET, jax.ShapeDtypeStruct(shape, values.dtype))
    return call(pattern.starts, pattern.columns, values, x.astype(values.dtype)).astype(x.dtype)


@functools.cache
def _load() -> bool:
    installed = find_spec("jgcn.propagation._csr")
    if installed and installed.origin and _register(Path(installed.origin)):
        return True
    name = f"csr-{build.source_checksum():08x}-{jaxlib.__version__}-{platform.machine()}.so"
    library = cache_dir() / "kernels" / name
    if _register(library):
        return True
    try:
        build.compile_to(library)
    except (OSError, subprocess.CalledProcessError) as error:
        _logger.debug("Building the kernel failed: %s", getattr(error, "stderr", error))
    else:
        if _register(library):
            return True
    _logger.warning(
        "jgcn could not build its CSR kernel, so sparse products on the CPU take the slower "
        "segment_sum path. Install a C++17 compiler (or name one in $CXX), make sure that %s "
        "is writable, and run again.",
        library.parent,
    )
    return False


def _register(path: Path) -> bool:
    """Registers a library with XLA, unless it is missing, stale or made for a newer jaxlib."""
    # Once the CPU client runs, XLA refuses a library that it does not fit with an error that we
    # can catch. Registered earlier, such a library would stop the client from starting.
    jax.devices("cpu")
    try:
        library = ctypes.CDLL(str(path))
        library.jgcn_source_checksum.restype = ctypes.c_uint32
        if library.jgcn_source_checksum() != build.source_checksum():
            return False
        handler = jax.ffi.pycapsule(library.jgcn_csr_product)
        jax.ffi.register_ffi_target(_TARGET, handler, platform="cpu")
    except (OSError, AttributeError, jax.errors.JaxRuntimeError) as error:
        _logger.debug("Cannot use the kernel %s: %s", path, error)
        return False
    return True
