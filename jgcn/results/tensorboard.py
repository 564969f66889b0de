"""A run's curves as TensorBoard's event files: a new file for each stretch of epochs."""

import io
import time
from importlib.util import find_spec

from jgcn.common.errors import InputError
from jgcn.results.folder import ResultFolder
from jgcn.training.snapshots import Snapshot


def check_installed() -> None:
    if not find_spec("tensorboard"):
        raise InputError("TensorBoard is missing. Install jgcn with the extra `tensorboard`.")


def log(folder: ResultFolder, run_name: str, snapshot: Snapshot, since: int) -> None:
    """Writes the epochs after `since`. Repeating that after a restart replaces the same file."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    buffer, curves = io.BytesIO(), snapshot.curves()
    writer = RecordWriter(buffer)
    writer.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
    for index in range(since, snapshot.epoch):
        event = Event(wall_time=time.time(), step=index + 1)
        for name, values in curves.items():
            event.summary.value.add(tag=name, simple_value=values[index])
        writer.write(event.SerializeToString())
    folder.write(f"tensorboard/{run_name}/events.out.tfevents.{since:010}.jgcn", buffer.getvalue())
