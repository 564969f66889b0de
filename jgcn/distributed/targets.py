"""Devices that need not exist, for the compiler to compile for."""

import os
import re
from importlib.util import find_spec
from typing import Any

from jax.experimental import topologies

from jgcn.errors import InputError


def tpu_slice(target: str) -> tuple[list, int]:
    """Returns the devices of a slice such as "v5e:2x2", and the bytes that each has."""
    if not re.fullmatch(r"v\d\w*:[1-9]\d?(x[1-9]\d?){1,2}", target):
        raise InputError(f"Cannot read the target {target!r}. Write it like v5e:2x2.")
    if not find_spec("libtpu"):
        raise InputError("A target needs the TPU compiler. Install jgcn with the extra `tpu`.")
    # Without these, libtpu asks a cloud's metadata server what machine it is on.
    os.environ.setdefault("TPU_SKIP_MDS_QUERY", "1")
    os.environ.setdefault("TPU_WORKER_HOSTNAMES", "localhost")
    os.environ.setdefault("TPU_ACCELERATOR_TYPE", "v5litepod-4")
    os.environ.setdefault("ALLOW_MULTIPLE_LIBTPU_LOAD", "1")
    try:
        devices: Any = topologies.get_topology_desc(target, "tpu").devices
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"There is no slice {target} ({cause}). Try v5e:2x2.") from error
    return list(devices), devices[0].device_memory_bytes_limit
