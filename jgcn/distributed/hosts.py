"""Messages between the processes of a `jax.distributed` job. Alone, each call returns at once.

They go through the key-value store of JAX's coordinator. A collective would have to be ordered
among those of the training programs, which other threads start.
"""

import contextlib
import itertools
import json
from collections.abc import Iterator
from typing import Any

import jax

from jgcn.common.errors import Aborted, LostContact

_POLL_MS, _LEFT = 2000, "jgcn/left"
_numbers = itertools.count()


class Hosts:
    """One sweep's channel. Every process must make them in the same order. It starts no device.

    `index` is the number that the coordinator knows this process by. On a TPU slice, that need not
    be the `process_index` of its devices.
    """

    def __init__(self) -> None:
        self.count, self.index = _state().num_processes, _state().process_id
        self._prefix, self._turns = f"jgcn/{next(_numbers)}", dict[str, int]()

    def broadcast(self, topic: str, value: Any, source: int = 0) -> Any:
        """Returns the source's value, which is plain JSON. Each call on a topic is a new turn."""
        if self.count == 1:
            return value
        self._turns[topic] = self._turns.get(topic, 0) + 1
        key = f"{self._prefix}/{topic}/{source}/{self._turns[topic]}"
        with _client() as client:
            if self.index != source:
                return json.loads(_awaited(client, key, source))
            client.key_value_set(key, json.dumps(value))
        return value

    def all_gather(self, topic: str, value: Any) -> list[Any]:
        """Waits for every process's value."""
        return [self.broadcast(topic, value, source) for source in range(self.count)]

    def announce(self, news: str) -> None:
        if self.count > 1:
            with _client() as client:
                client.key_value_set(f"{self._prefix}/{news}/{self.index}", "1", True)

    def others_announcing(self, news: str) -> int:
        if self.count == 1:
            return 0
        with _client() as client:
            found = client.key_value_dir_get(f"{self._prefix}/{news}/")
        return sum(not key.endswith(f"/{self.index}") for key, _ in found)


def leave(index: int, failed: bool) -> None:
    """Tells the processes that wait for a message from this one that none will come."""
    with contextlib.suppress(LostContact), _client() as client:
        client.key_value_set(f"{_LEFT}/{index}", str(int(failed)), True)


def follow(failed: bool) -> BaseException:
    """What a process raises because another one is leaving."""
    return (
        Aborted("Another process has failed. Its log says why.") if failed else KeyboardInterrupt()
    )


def _awaited(client: Any, key: str, source: int) -> str:
    """JAX's heartbeat ends the wait for a source that has died."""
    gone = None
    while True:
        try:
            return client.blocking_key_value_get(key, _POLL_MS)
        except jax.errors.JaxRuntimeError as error:
            if "DEADLINE_EXCEEDED" not in str(error):
                raise
        if gone is not None:
            raise follow(failed=gone == "1")
        gone = dict(client.key_value_dir_get(f"{_LEFT}/")).get(f"{_LEFT}/{source}")


@contextlib.contextmanager
def _client() -> Iterator[Any]:
    try:
        yield _state().client
    except jax.errors.JaxRuntimeError as error:
        raise LostContact from error


def _state() -> Any:
    from jax._src.distributed import global_state  # JAX has no public name for its store.

    return global_state
