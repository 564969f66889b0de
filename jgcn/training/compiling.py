"""XLA's options, by how long a program will run."""

import contextlib
import ctypes
import os
from collections.abc import Callable
from typing import Any

import jax

# These save about a quarter of the compile time on a CPU, and the program runs as fast.
FOR_EPOCHS: dict[str, Any] = {
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_backend_optimization_level": 2,
}
# XLA's older code generator takes under half the time, for slower code.
FOR_ONE_CALL = FOR_EPOCHS | {"xla_cpu_use_fusion_emitters": False}
FOR_TINY_ARRAYS = FOR_ONE_CALL | {"xla_backend_optimization_level": 0}
# Up to here it serves the epochs too. At 1,000 nodes, 2,000 epochs lose what compiling saves.
FEW_NODES = 512
# For a GPU: no atomic sums, and no choice of kernels by timing.
DETERMINISTIC: dict[str, Any] = {"xla_gpu_deterministic_ops": True}
# GPUs' processes would share the timing of kernels, and wait for one whose program was cached.
EACH_PROCESS_ALONE: dict[str, Any] = {"xla_gpu_shard_autotuning": False}


def compiled(lowered: jax.stages.Lowered, device: Any, options: Any) -> jax.stages.Compiled:
    """Options that the user's `XLA_FLAGS` set are left as they are."""
    if device.platform == "cpu":
        asked = os.environ.get("XLA_FLAGS", "")
        options = {name: value for name, value in options.items() if f"--{name}=" not in asked}
        with contextlib.suppress(jax.errors.JaxRuntimeError):  # Another XLA may lack an option.
            return lowered.compile(options)
    return lowered.compile()


def for_few_calls(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `jax.jit`, with the options that compile soonest."""
    programs: dict[Any, jax.stages.Compiled] = {}

    def call(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        device = jax.config.values["jax_default_device"] or jax.local_devices()[0]
        if (key := (structure, device, *map(jax.typeof, leaves))) not in programs:
            programs[key] = compiled(jax.jit(function).lower(*arguments), device, FOR_ONE_CALL)
        return programs[key](*arguments)

    return call


def release_freed_memory() -> None:
    """Hands back what loading and compiling have freed, which glibc would otherwise keep."""
    with contextlib.suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
