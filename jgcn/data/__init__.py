"""Graphs for node classification: named sets, your own files, and objects already in Python.

Names load on first use, so that checking a command's flags does not import JAX.
"""

import lazy_loader

# The names are in `__init__.pyi`. Each is imported on first use, so `--help` does not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
