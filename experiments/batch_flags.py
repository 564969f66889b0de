"""The flags of a batch job: its share of the sweep, and the processes that it runs in."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

from absl import flags

from experiments import option_flags
from jgcn.common.errors import InputError, LostContact
from jgcn.sweep.execution import Execution

# These differ between the processes, or between one launch and the next.
OF_ONE_LAUNCH = ("distributed", "coordinator", "num_processes", "process_id")
_HEARTBEAT_SECONDS, _SHUTDOWN_SECONDS = 30, 120


def define(flag_values: flags.FlagValues) -> None:
    own: dict[str, Any] = {"flag_values": flag_values}
    option_flags.define(flag_values, Execution, ("job", "graph_shards", "tensorboard"))
    flags.DEFINE_bool(
        "distributed", False, "Join the other hosts of this TPU slice or Slurm job.", **own
    )
    flags.DEFINE_string(
        "coordinator", None, "HOST:PORT of process 0, to join where no cluster is found.", **own
    )
    flags.DEFINE_integer("num_processes", None, "With --coordinator: how many join.", **own)
    flags.DEFINE_integer("process_id", None, "With --coordinator: this one, from 0.", **own)


def check(flag_values: flags.FlagValues) -> None:
    address, count, index = (getattr(flag_values, name) for name in OF_ONE_LAUNCH[1:])
    if (address, count, index) == (None, None, None):
        return
    if None in (address, count, index):
        raise InputError("--coordinator, --num_processes and --process_id go together. Give all.")
    if not re.fullmatch(r".+:\d{1,5}", address):
        raise InputError(f"--coordinator={address} has no port. Write it like node1:12345.")
    if not 0 <= index < count:
        raise InputError(f"--process_id must be from 0 to {count - 1}, got {index}.")


@contextlib.contextmanager
def joined(flag_values: flags.FlagValues) -> Iterator[None]:
    """Joins the job's other processes, if there are any. Enter it before JAX finds its devices."""
    if flag_values.dry_run or not (flag_values.distributed or flag_values.coordinator):
        yield
        return
    import jax

    from jgcn.distributed import gpus, hosts

    jax.config.update("jax_enable_preemption_service", False)  # It would take SIGTERM from us.
    address = flag_values.coordinator
    local = address and address.startswith(("127.", "localhost:"))
    try:
        jax.distributed.initialize(
            address,
            flag_values.num_processes,
            flag_values.process_id,
            cluster_detection_method="deactivate" if address else None,
            coordinator_bind_address=address if local else None,
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
            shutdown_timeout_seconds=_SHUTDOWN_SECONDS,
        )
    except ValueError as error:
        raise InputError(
            "--distributed finds no TPU slice or Slurm job. Start it with srun, or give "
            "--coordinator, --num_processes and --process_id."
        ) from error
    processes = hosts.Hosts()
    try:
        # JAX would give a process every GPU of its host, or under Slurm a single one.
        seen = processes.all_gather("gpus", [] if flag_values.platform == "cpu" else gpus.visible())
        is_chosen = "JAX_LOCAL_DEVICE_IDS" in os.environ
        if not is_chosen and (own := gpus.own_share(seen, processes.index)):
            jax.config.update("jax_cuda_visible_devices", ",".join(map(str, own)))
        yield
    except LostContact:
        raise  # Leaving in order would wait for the process that is gone.
    except BaseException as error:
        hosts.leave(processes.index, failed=not isinstance(error, KeyboardInterrupt))
        if isinstance(error, KeyboardInterrupt):  # Otherwise JAX does this, after our message.
            jax.distributed.shutdown()
        raise
    jax.distributed.shutdown()
