"""Why a depth does well or badly on a graph. See `docs/diagnose.md` and `docs/stability.md`."""

import lazy_loader

# The names are in `__init__.pyi`. Each is imported on first use, so `--help` does not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
