"""A compiled training program, and a batch's way through it a few seconds at a time."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np

from jgcn.models import registry
from jgcn.ops.propagation import takes_kernel
from jgcn.training import compiling, snapshots
from jgcn.training.config import TrainConfig
from jgcn.training.device_data import DeviceData, Padded
from jgcn.training.objectives.base import Objective
from jgcn.training.readouts import Pooling
from jgcn.training.snapshots import Snapshot
from jgcn.training.trainer import CURVES, MAX_CHUNK, UNTESTED, Scores, Trainer, TrainState

Observer = Callable[[Trainer, TrainState, DeviceData], dict[str, jax.Array]]
CHUNK_SECONDS = 3.0


class Inputs(NamedTuple):
    """One run's arguments to a program. `fields` are the model's traced ones."""

    config: TrainConfig
    fields: dict[str, Any]


class Program:
    """Trains batches of one size. It compiles on first use, and threads may share it.

    Args:
        build: makes the model from traced fields.
        objective: the loss and the metrics.
        size: the runs in a batch. More than one are a `vmap` of the one, or on the CPU's kernels
            take turns within each call, which keeps a run's arrays in the cache.
        observe: gives the measures to record every `observe_every` epochs.
    """

    def __init__(
        self,
        build: Callable[..., nn.Module],
        objective: Objective,
        size: int,
        observe: Observer | None = None,
        observe_every: int = MAX_CHUNK,
    ) -> None:
        self._build, self._objective, self.size = build, objective, size
        self.observe, self.observe_every = observe, observe_every
        self.epoch_seconds: dict[int, float] = {}  # The latest, by the layers that are active.
        self._taken_as_given: set[type] = {Padded}  # Kinds of features with nothing to precompute.
        self.cache: dict[Any, Any] = {}  # The compiled functions, by name and arguments' types.
        self._locks: dict[Any, threading.Lock] = {}

    def train(
        self,
        data: DeviceData,
        runs: Sequence[Inputs],
        after_chunk: Callable[[Training, int], object] = lambda *_: None,
    ) -> list[Snapshot]:
        """Trains a batch from its start to its end. `after_chunk` also gets that chunk's epochs."""
        training = Training(self, data, runs)
        while not training.ended.all():
            after_chunk(training, training.advance(training.chunk_length()))
        return training.snapshots()

    def compiled_ahead(
        self, data: DeviceData, runs: Sequence[Inputs], name: str = "advance"
    ) -> jax.stages.Compiled:
        return _compiled(self.traced_ahead(data, runs, name), data, name)

    def traced_ahead(
        self, data: DeviceData, runs: Sequence[Inputs], name: str = "advance"
    ) -> jax.stages.Traced:
        """One of `large_functions`, for data that may be shapes alone. Nothing is allocated."""
        inputs, data, state, count = self._shapes(data, runs)
        return self._trace(name, inputs, data, state, *[count] * (name == "advance"))

    def prepare(self, data: DeviceData, runs: Sequence[Inputs]) -> None:
        """Compiles what a `Training` starts with, and allocates nothing."""
        arguments = self._shapes(data, runs)
        self.function("init", *arguments[:2])
        self.function("advance", *arguments)

    def _shapes(self, data: DeviceData, runs: Sequence[Inputs]) -> tuple[Any, ...]:
        """Of the arguments of `advance`."""
        inputs, replicated = self.stack(runs), _replicated(data)

        def placed(tree: Any) -> Any:
            return jax.tree.map(
                lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=replicated), tree
            )

        if not isinstance(data.features, Padded):
            data = placed(jax.eval_shape(lambda data: self.precomputed(data, runs[0]), data))
        state = placed(jax.eval_shape(self._mapped("init", data), inputs, data))
        return placed(inputs), data, state, placed(np.int32(0))

    def state_shapes(self, data: DeviceData, run: Inputs) -> dict[str, tuple[int, ...]]:
        """The shapes of one run's snapshot."""
        state = jax.eval_shape(self._init, run, data)
        blank = jax.tree.map(lambda leaf: np.empty(leaf.shape, bool), state)
        return {name: array.shape for name, array in snapshots.named(blank).items()}

    def precomputed(self, data: DeviceData, run: Inputs) -> DeviceData:
        """The data, with the propagation done that the model says is the same in every epoch."""
        model, kind = self._build(**run.fields), type(data.features)
        has_own_input = hasattr(model, "precompute") and not registry.takes_labels(model)
        is_needless = data.hops is not None or run.config.label_input is not None
        is_needless |= isinstance(data.readout, Pooling)  # Its steps take rows of the features.
        if kind in self._taken_as_given or not has_own_input or is_needless:
            return data
        features = model.precompute(data.graph, data.features)
        if features is data.features:
            self._taken_as_given.add(kind)
        return data._replace(features=features)

    def function(self, name: str, inputs: Inputs, data: DeviceData, *rest: Any) -> Any:
        leaves, structure = jax.tree.flatten((inputs, data))
        key = name, _replicated(data), structure, *((a.shape, a.dtype) for a in leaves)
        key += (jax.config.values["jax_enable_x64"],)
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self.cache:
                self.cache[key] = _compiled(self._trace(name, inputs, data, *rest), data, name)
                compiling.release_freed_memory()
            return self.cache[key]

    def stack(self, runs: Sequence[Any]) -> Any:
        return jax.tree.map(lambda *values: np.stack(values), *runs) if self.size > 1 else runs[0]

    def unstack(self, tree: Any) -> list[Any]:
        tree = jax.device_get(tree)
        if self.size == 1:
            return [tree]
        return [
            jax.tree.map(functools.partial(np.take, indices=i, axis=0), tree)
            for i in range(self.size)
        ]

    def _trace(self, name: str, inputs: Inputs, data: DeviceData, *rest: Any) -> jax.stages.Traced:
        donated = [2] if name == "advance" else []  # The new state takes the old one's place.
        options: Any = {"out_shardings": _replicated(data), "donate_argnums": donated}
        # A user's model would otherwise get float32 operands rounded on a TPU or GPU.
        with jax.default_matmul_precision(inputs.config.matmul_precision):
            return jax.jit(self._mapped(name, data), **options).trace(inputs, data, *rest)

    def _mapped(self, name: str, data: DeviceData) -> Callable[..., Any]:
        functions: dict[str, tuple[Callable[..., Any], tuple]] = {
            "init": (self._init, (0, None)),
            "advance": (self._advance, (0, None, 0, None)),
            "observe": (self._measures, (0, None, 0)),
            "test": (self._test, (0, None, 0)),
        }
        function, axes = functions[name]
        if self.size == 1:
            return function
        # Batched SVDs can deadlock a CPU (docs/reference/theory.md).
        if name in ("observe", "test") or (name == "advance" and takes_kernel(data.graph)):
            return lambda inputs, data, state, *count: jax.lax.map(
                lambda run: function(run[0], data, run[1], *count), (inputs, state)
            )
        return jax.vmap(function, axes)

    def _trainer(self, inputs: Inputs) -> Trainer:
        return Trainer(self._build(**inputs.fields), self._objective, inputs.config)

    def _init(self, inputs: Inputs, data: DeviceData) -> TrainState:
        return self._trainer(inputs).init(data.unpadded())

    def _advance(
        self, inputs: Inputs, data: DeviceData, state: TrainState, count: jax.Array
    ) -> Any:
        return self._trainer(inputs).advance(state, data.unpadded(), count)

    def _test(self, inputs: Inputs, data: DeviceData, state: TrainState) -> TrainState:
        return self._trainer(inputs).test(state, data.unpadded())

    def _measures(
        self, inputs: Inputs, data: DeviceData, state: TrainState
    ) -> dict[str, jax.Array]:
        assert self.observe
        return self.observe(self._trainer(inputs), state, data.unpadded())


class Training:
    """A batch in training. Making one compiles its program. Its runs may be at different epochs."""

    def __init__(
        self,
        program: Program,
        data: DeviceData,
        runs: Sequence[Inputs],
        resumed: Sequence[Snapshot | None] = (),
    ) -> None:
        self._program, self._task, self._inputs = program, data, program.stack(runs)
        self._layers = sum(int(run.fields.get("active_depth", 0)) for run in runs)
        self._ready = self._inputs, program.precomputed(data, runs[0])
        self._state = program.function("init", *self._ready)(*self._ready)
        self._advance = program.function("advance", *self._ready, self._state, np.int32(0))
        if any(resumed):
            pairs = zip(program.unstack(self._state), resumed, strict=True)
            states = [snapshots.restored(new, old.state) if old else new for new, old in pairs]
            self._state = program.stack(states)
        blank = Snapshot({}, np.zeros((0, len(CURVES)), runs[0].config.learning_rate.dtype), {}, 0)
        past = [old or blank for old in resumed or [None] * len(runs)]
        self._rows, self._tracked = [[p.rows] for p in past], [dict(p.tracked) for p in past]
        self._seconds = np.array([p.seconds for p in past], float)
        self.epochs = np.array([p.epoch for p in past])
        self._after_chunk()

    def chunk_length(self, seconds: float = CHUNK_SECONDS) -> int:
        each = self._program.epoch_seconds.get(self._layers, CHUNK_SECONDS)
        count = min(max(int(seconds / each), 1), MAX_CHUNK)
        every = self._program.observe_every
        until_record = int((every - self.epochs[~self.ended] % every).min())
        return min(count, until_record) if self._program.observe else count

    def advance(self, count: int) -> int:
        """Trains at most `count` epochs, and returns the most that a run did."""
        start = time.perf_counter()
        results = self._advance(*self._ready, self._state, np.int32(count))
        self._state, rows = jax.block_until_ready(results)
        elapsed, ran = time.perf_counter() - start, np.atleast_1d(self._state.epoch) - self.epochs
        for curve, own, length in zip(self._rows, self._program.unstack(rows), ran, strict=True):
            curve.append(own[:length])
        self.epochs, self._seconds = self.epochs + ran, self._seconds + elapsed / len(ran)
        self._program.epoch_seconds[self._layers] = elapsed / ran.max()
        self._after_chunk()
        return int(ran.max())

    def snapshots(self) -> list[Snapshot]:
        states = map(snapshots.named, self._program.unstack(self._state))
        rows, seconds = map(np.concatenate, self._rows), self._seconds.tolist()
        return [*map(Snapshot, states, rows, map(dict, self._tracked), seconds)]

    def _after_chunk(self) -> None:
        """Notes which runs have ended, and records the measures and scores that are due."""
        program, limits = self._program, self._inputs.config.epochs
        self.ended = np.atleast_1d(self._state.stopped) | (self.epochs >= limits)
        scores = Scores(*np.asarray(self._state.best.scores).T)
        if self.ended.all() and np.any(scores.test_score == UNTESTED):
            arguments = *self._ready, self._state
            self._state = program.function("test", *arguments)(*arguments)
        due = self.ended | (self.epochs % program.observe_every == 0)
        due &= [epoch not in seen for epoch, seen in zip(self.epochs, self._tracked, strict=True)]
        if program.observe and due.any():
            arguments = self._inputs, self._task, self._state
            measures = program.unstack(program.function("observe", *arguments)(*arguments))
            for i in np.flatnonzero(due):
                self._tracked[i][int(self.epochs[i])] = measures[i]


def large_functions(data: DeviceData) -> tuple[str, ...]:
    """Those of a `Program` that take much memory, one after the other."""
    return ("advance", "test") if data.hops else ("advance",)


def _compiled(traced: jax.stages.Traced, data: DeviceData, name: str) -> jax.stages.Compiled:
    device = next(iter(_replicated(data).device_set))
    if device.platform == "gpu":
        options = compiling.EACH_PROCESS_ALONE if jax.process_count() > 1 else {}
        if data.graph.operator.implementation == "deterministic":
            options = options | compiling.DETERMINISTIC
        return traced.lower().compile(options)
    is_short = name == "init" or (
        takes_kernel(data.graph) and data.graph.num_nodes <= compiling.FEW_NODES
    )
    options = compiling.FOR_ONE_CALL if is_short else compiling.FOR_EPOCHS
    return compiling.compiled(traced.lower(), device, options)


def _replicated(data: DeviceData) -> Any:
    """The sharding that gives each of the data's devices a copy."""
    sharding = jax.tree.leaves(data.splits)[0].sharding
    if isinstance(sharding, jax.sharding.NamedSharding):
        return jax.sharding.NamedSharding(sharding.mesh, jax.sharding.PartitionSpec())
    return sharding
