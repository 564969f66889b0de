"""A compiled training program, and the host's loop that drives it a few seconds at a time."""

from __future__ import annotations

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np

from jgcn.sweep import memory
from jgcn.training.recipe import Hyper, Recipe
from jgcn.training.task import Task
from jgcn.training.trainer import CURVES, MAX_CHUNK, Kept, State, Trainer

if TYPE_CHECKING:
    from jgcn.sweep.tracking import Observer

_CHUNK_SECONDS = 3.0
# These save about a quarter of the compile time on a CPU, and the program runs as fast.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_backend_optimization_level": 2,
}


class Inputs(NamedTuple):
    """What differs between the runs of a program: `fields` are the model's traced ones."""

    hyper: Hyper
    fields: dict[str, Any]


class Outcome(NamedTuple):
    """A finished run, on the host. `seconds` is its share of its batch's training time."""

    kept: Kept
    diverged: bool
    curves: dict[str, np.ndarray]
    tracked: dict[str, np.ndarray]
    seconds: float


class Program:
    """Trains batches of one size. It compiles on first use, and threads may share it.

    Args:
        build: makes the model from traced fields.
        recipe: the static training settings.
        size: the runs in a batch. More than one are a `vmap` of the one.
        observe: gives the measures to record every `observe_every` epochs.
    """

    def __init__(
        self,
        build: Callable[..., nn.Module],
        recipe: Recipe,
        size: int,
        observe: Observer | None = None,
        observe_every: int = MAX_CHUNK,
    ) -> None:
        self._build, self._recipe, self._size = build, recipe, size
        self._observe, self._observe_every = observe, observe_every
        self._compiled: dict[tuple[str, Any], Any] = {}
        self._lock = threading.Lock()
        self._epoch_seconds = _CHUNK_SECONDS

    def train(
        self, task: Task, runs: Sequence[Inputs], on_chunk: Callable[[int], None] = lambda _: None
    ) -> list[Outcome]:
        """Trains a batch to its end. `on_chunk` gets the epochs just done, and may raise."""
        inputs, ready = self._stack(runs), self._precomputed(task, runs[0])
        state = self._function("init", inputs, ready)(inputs, ready)
        advance = self._function("advance", inputs, ready, state, np.int32(0))
        curves: list[list[np.ndarray]] = [[] for _ in runs]
        tracked: list[dict[int, dict]] = [{} for _ in runs]
        limits, seconds = np.atleast_1d(inputs.hyper.epochs), 0.0
        epochs = np.zeros(self._size, int)
        while True:
            ended = np.atleast_1d(state.stopped) | (epochs >= limits)
            if self._observe:
                self._record(tracked, epochs, ended, inputs, task, state)
            if ended.all():
                break
            count, start = self._chunk_length(int(epochs.max())), time.perf_counter()
            state, rows = jax.block_until_ready(advance(inputs, ready, state, np.int32(count)))
            elapsed = time.perf_counter() - start
            ran = np.atleast_1d(state.epoch) - epochs
            for curve, own, length in zip(curves, self._unstack(rows), ran, strict=True):
                curve.append(own[:length])
            epochs, seconds = epochs + ran, seconds + elapsed
            self._epoch_seconds = elapsed / ran.max()
            on_chunk(int(ran.max()))
        finals = self._unstack((state.kept, state.diverged))
        return [
            Outcome(kept, bool(diverged), _columns(curve), _series(seen), seconds / self._size)
            for (kept, diverged), curve, seen in zip(finals, curves, tracked, strict=True)
        ]

    def measured_bytes(self, task: Task, runs: Sequence[Inputs]) -> int:
        """The memory of a batch according to the compiler, found without allocating it."""
        inputs = self._stack(runs)
        ready = jax.eval_shape(lambda task: self._precomputed(task, runs[0]), task)
        state = jax.eval_shape(self._mapped("init"), inputs, ready)
        lowered = jax.jit(self._mapped("advance")).lower(inputs, ready, state, np.int32(0))
        analysis: Any = lowered.compile().memory_analysis()
        return analysis.temp_size_in_bytes + 2 * analysis.output_size_in_bytes

    def _chunk_length(self, epoch: int) -> int:
        count = min(max(int(_CHUNK_SECONDS / self._epoch_seconds), 1), MAX_CHUNK)
        until_record = self._observe_every - epoch % self._observe_every
        return min(count, until_record) if self._observe else count

    def _record(
        self, tracked: list[dict], epochs: np.ndarray, ended: np.ndarray, *arguments: Any
    ) -> None:
        due = ended | (epochs % self._observe_every == 0)
        due &= [epoch not in seen for epoch, seen in zip(epochs, tracked, strict=True)]
        if due.any():
            measures = self._unstack(self._function("observe", *arguments)(*arguments))
            for i in np.flatnonzero(due):
                tracked[i][int(epochs[i])] = measures[i]

    def _precomputed(self, task: Task, run: Inputs) -> Task:
        """The task, with the propagation done that the model says is the same in every epoch."""
        model = self._build(**run.fields)
        if not hasattr(model, "precompute"):
            return task
        return task._replace(features=model.precompute(task.graph, task.features))

    def _function(self, name: str, inputs: Inputs, task: Task, *rest: Any) -> Any:
        key = name, task.splits.train.nodes.device
        with self._lock:
            if key not in self._compiled:
                lowered = jax.jit(self._mapped(name)).lower(inputs, task, *rest)
                self._compiled[key] = _compile(lowered)
                memory.release_freed()
            return self._compiled[key]

    def _mapped(self, name: str) -> Callable[..., Any]:
        functions: dict[str, tuple[Callable[..., Any], tuple]] = {
            "init": (self._init, (0, None)),
            "advance": (self._advance, (0, None, 0, None)),
            "observe": (self._measures, (0, None, 0)),
        }
        function, axes = functions[name]
        return jax.vmap(function, axes) if self._size > 1 else function

    def _trainer(self, inputs: Inputs) -> Trainer:
        return Trainer(self._build(**inputs.fields), self._recipe, inputs.hyper)

    def _init(self, inputs: Inputs, task: Task) -> State:
        return self._trainer(inputs).init(task)

    def _advance(self, inputs: Inputs, task: Task, state: State, count: jax.Array) -> Any:
        return self._trainer(inputs).advance(state, task, count)

    def _measures(self, inputs: Inputs, task: Task, state: State) -> dict[str, jax.Array]:
        assert self._observe
        return self._observe(self._trainer(inputs), state, task)

    def _stack(self, runs: Sequence[Inputs]) -> Inputs:
        return jax.tree.map(lambda *values: np.stack(values), *runs) if self._size > 1 else runs[0]

    def _unstack(self, tree: Any) -> list[Any]:
        tree = jax.device_get(tree)
        if self._size == 1:
            return [tree]
        return [
            jax.tree.map(functools.partial(np.take, indices=i, axis=0), tree)
            for i in range(self._size)
        ]


def _compile(lowered: jax.stages.Lowered) -> jax.stages.Compiled:
    if jax.default_backend() == "cpu":
        with contextlib.suppress(jax.errors.JaxRuntimeError):  # Another XLA may lack an option.
            return lowered.compile(_CPU_OPTIONS)
    return lowered.compile()


def _columns(chunks: list[np.ndarray]) -> dict[str, np.ndarray]:
    return dict(zip(CURVES, np.concatenate(chunks).T, strict=True))


def _series(seen: dict[int, dict]) -> dict[str, np.ndarray]:
    if not seen:
        return {}
    return {"epoch": np.array(list(seen)), **jax.tree.map(lambda *v: np.stack(v), *seen.values())}
