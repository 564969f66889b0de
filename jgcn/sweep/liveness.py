"""The most memory that a traced program's own values take at once, from their shapes.

It follows XLA this far: a value lives from its operation to its last use, and a cheap operation
with one reader is computed within that reader, so that its value is never stored.
"""

import collections
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
from jax.extend.core import Literal
from jax.interpreters.partial_eval import dce_jaxpr

from jgcn.data.catalogue import Shape
from jgcn.ops.padding import uncut, unstacked_counts
from jgcn.ops.primitive import LOWERED_AS

_CALLS = {"jit", "closed_call", "checkpoint", "remat2", "custom_jvp_call", "custom_vjp_call"}
_SAME_MEMORY = {"reshape", "squeeze", "name", "stop_gradient", "pvary"}
_REPEATED = {"broadcast_in_dim", "iota"}  # Each reader computes these for itself.
_CHEAP = _REPEATED | {
    *("abs", "add", "add_any", "div", "exp", "integer_pow", "log", "logistic", "max", "min", "mul"),
    *("neg", "rsqrt", "sqrt", "square", "sub", "tanh", "convert_element_type", "select_n"),
    *("and", "eq", "ge", "gt", "le", "lt", "ne", "not", "or", "shift_right_logical", "xor"),
    *("concatenate", "dynamic_slice", "gather", "pad", "slice", "transpose"),
}
# Where a model joins all its layers' states, XLA pads and transposes them and their gradient.
_COPIES_OF_JOINED = 2.25
_READERS = _CHEAP | {"argmax", "reduce_and", "reduce_max", "reduce_or", "reduce_sum", "scatter-add"}


@dataclasses.dataclass(eq=False)
class _Value:
    size: int
    readers: set["_Step"] = dataclasses.field(default_factory=set)


@dataclasses.dataclass(eq=False)
class _Step:
    """An operation.

    Attributes:
        scratch: what it needs beside its results, while it runs.
        updates: the operands that its results may overwrite.
        stacks: the results that a scan over layers has stacked.
    """

    name: str
    operands: list[_Value]
    results: list[_Value]
    scratch: int = 0
    updates: Sequence[_Value] = ()
    stacks: Sequence[_Value] = ()


@dataclasses.dataclass(frozen=True)
class Liveness:
    """For a graph of this `shape`, split over so many `shards`."""

    platform: str
    shape: Shape
    shards: int

    def size(self, array: Any) -> int:
        """On one device."""
        is_split = {self.shape.nodes, self.shape.entries} & set(array.shape)
        return math.prod(array.shape) * array.dtype.itemsize // (self.shards if is_split else 1)

    def peak(self, jaxpr: Any) -> int:
        """Without the arguments and the results, which its caller holds."""
        jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
        jaxpr = dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars), instantiate=True)[0]
        steps: list[_Step] = []
        results = self._inline(jaxpr, [_Value(0) for _ in jaxpr.invars], steps)
        for value in results:
            value.size = 0
        steps.append(_Step("return", results, []))
        for step in steps:
            for value in step.operands:
                value.readers.add(step)
        in_order = {step: position for position, step in enumerate(steps)}
        live = _most_live(_earliest(steps) if self.platform == "cpu" else in_order)
        joined = (value.size for step in steps for value in step.stacks if _is_joined(value))
        return live + int(_COPIES_OF_JOINED * max(joined, default=0))

    def _inline(self, jaxpr: Any, arguments: list[_Value], steps: list[_Step]) -> list[_Value]:
        values = collections.defaultdict(
            lambda: _Value(0), zip(jaxpr.invars, arguments, strict=True)
        )

        def read(atoms: Any) -> list[_Value]:
            return [_Value(0) if isinstance(atom, Literal) else values[atom] for atom in atoms]

        for equation in map(uncut, jaxpr.eqns):
            name, operands = equation.primitive.name, read(equation.invars)
            if name in _CALLS:
                results = self._inline(next(_inner(equation)), operands, steps)
            elif equation.primitive in LOWERED_AS:
                results = self._inline(self._lowered(equation), operands, steps)
            elif name in _SAME_MEMORY:
                results = operands[: len(equation.outvars)]
            else:
                results = [_Value(self.size(result.aval)) for result in equation.outvars]
                scratch = max(map(self.peak, _inner(equation)), default=0)
                step = _Step(name, operands, results, scratch, operands[: name == "scatter-add"])
                steps += self._scan(equation, step) if name == "scan" else [step]
            values.update(zip(equation.outvars, results, strict=True))
        return read(jaxpr.outvars)

    def _lowered(self, equation: Any) -> Any:
        function = LOWERED_AS[equation.primitive](self.platform)
        shapes = (jax.ShapeDtypeStruct(a.aval.shape, a.aval.dtype) for a in equation.invars)
        return jax.make_jaxpr(functools.partial(function, **equation.params))(*shapes).jaxpr

    def _scan(self, equation: Any, step: _Step) -> Iterator[_Step]:
        body = next(_inner(equation))
        # It holds its body's results, until it stores them.
        in_place = {e.outvars[0] for e in body.eqns if e.primitive.name == "scatter-add"}
        results = {atom for atom in body.outvars if not isinstance(atom, Literal)} - in_place
        step.scratch += sum(self.size(atom.aval) for atom in results)

        first_stack, carries = unstacked_counts(equation)
        step.updates = step.operands[first_stack - carries : first_stack]
        step.stacks = step.results[carries:] if carries else ()
        # Under a `vmap`, XLA for a GPU transposes the largest stack before the backward pass.
        batched = [i for i, atom in enumerate(equation.invars) if atom.aval.ndim > 3]
        if self.platform == "cuda" and equation.params["reverse"] and batched:
            largest = max(batched, key=lambda i: step.operands[i].size)
            copy = _Value(step.operands[largest].size)
            yield _Step("copy", step.operands[:], [copy])
            step.operands[largest] = copy
        yield step


def _inner(equation: Any) -> Iterator[Any]:
    for value in jax.tree.leaves(dict(equation.params), is_leaf=lambda v: hasattr(v, "eqns")):
        if hasattr(value, "eqns"):
            yield getattr(value, "jaxpr", value)


def _is_joined(value: _Value) -> bool:
    return any(
        reader.name == "concatenate"
        or (reader.name == "transpose" and _is_joined(reader.results[0]))
        for reader in value.readers
    )


def _earliest(steps: list[_Step]) -> dict[_Step, int]:
    """The time of each step if all that are ready run at once, as XLA has them on a CPU."""
    times, made = dict[_Step, int](), dict[_Value, int]()
    for step in steps:
        ready = max((made.get(value, 0) for value in step.operands), default=0)
        times[step] = ready + 1
        made.update(dict.fromkeys(step.results, ready + 1))
    return times


def _most_live(times: dict[_Step, int]) -> int:
    """`times` has the steps in the program's order."""
    changes: collections.Counter[int] = collections.Counter()
    for step in reversed(times):
        readers = [reader for value in step.results for reader in value.readers]
        read_at = {times[reader] for reader in readers}
        is_fusible = step.name in _CHEAP and all(reader.name in _READERS for reader in readers)
        if read_at and is_fusible and (len(read_at) == 1 or step.name in _REPEATED):
            times[step] = max(read_at)
            continue
        now = times[step]
        changes.update({now: step.scratch, now + 1: -step.scratch})
        for value in step.results:
            last = max(
                (times[r] + (value not in r.updates) for r in value.readers), default=now + 1
            )
            changes.update({now: value.size, last: -value.size})
    return max(itertools.accumulate(changes[time] for time in sorted(changes)))
