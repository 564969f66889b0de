"""Devices that need not exist, for the compiler to compile for."""

import os
import re
from importlib.util import find_spec
from typing import Any

import jax
from jax.experimental import topologies

from jgcn.common.errors import InputError
from jgcn.distributed import cards

_TAKEN_BY_JAX = 0.75  # Of a GPU's memory, by default.


def devices_of(target: str) -> tuple[list, int]:
    """Returns the devices of "v5e:2x2", "h100" or "h100:4", and the bytes that JAX has on each."""
    if re.fullmatch(r"v\d\w*:[1-9]\d?(x[1-9]\d?){1,2}", target):
        return _tpu_slice(target)
    match = re.fullmatch(r"([\w-]+)(?::([1-9]\d?))?", target.lower())
    if match and match[1] in cards.CARDS:
        return _gpus(match[1], int(match[2] or 1))
    raise InputError(
        f"Cannot read the target {target!r}. Write a TPU slice like v5e:2x2, or GPUs like h100 or "
        f"h100:4. The GPUs are {', '.join(cards.CARDS)}."
    )


def _gpus(card: str, count: int) -> tuple[list, int]:
    if not any(find_spec(f"jax_cuda{version}_plugin") for version in (12, 13)):
        raise InputError("A GPU target needs its compiler. Install jgcn with the extra `cuda13`.")
    jax.devices()  # Loads the plugin.
    options = {"target_config": cards.description(card), "topology": f"1x1x{count}"}
    devices = topologies.get_topology_desc(platform="cuda", **options).devices
    return list(devices), int(_TAKEN_BY_JAX * cards.CARDS[card].gigabytes * 1e9)


def _tpu_slice(target: str) -> tuple[list, int]:
    if not find_spec("libtpu"):
        raise InputError("This target needs the TPU compiler. Install jgcn with the extra `tpu`.")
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
