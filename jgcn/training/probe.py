"""Runs a model on a tiny fixed graph with fixed variables, to see what it computes.

Source files cannot tell: a model may read a constant, import late or be patched. The numbers are
taken in float64 and compared with a tolerance, so other machines and versions of JAX agree.
Stored checks depend on every draw here. Never change one.
"""

import dataclasses
import functools
import hashlib
import math
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jgcn.graph import Graph
from jgcn.ops.hashing import hash_key
from jgcn.training import compiling

# The norm of each array, and its projections on two directions. None where one is not finite.
Summary = list[list[float] | None]
_TOLERANCES = {8: 1e-5, 4: 2e-3, 2: 1e-1}  # By the bytes of the output's type.


def inference(model: nn.Module, variables: Any, graph: Graph, x: Any) -> Any:
    return model.apply(variables, graph, x, False)


def training(model: nn.Module, variables: Any, graph: Graph, x: Any) -> Any:
    """The output in training mode, and the statistics after it."""
    mutable = [name for name in variables if name != "params"]
    return model.apply(variables, graph, x, True, rngs={"dropout": hash_key(1)}, mutable=mutable)


def learning(model: nn.Module, variables: Any, graph: Graph, x: Any) -> Any:
    """All that a step depends on: `training`, the gradient, and the initial values."""

    def loss(params: Any) -> tuple[jax.Array, Any]:
        found = training(model, {**variables, "params": params}, graph, x)
        return jnp.sum(found[0] * _normal("loss", found[0].shape)), found

    gradients, found = jax.grad(loss, has_aux=True)(variables.get("params", {}))
    return found, gradients, _init(model, graph, x)


def summarise(
    model: nn.Module, graph: Graph, x: Any, parts: list[Callable[..., Any]]
) -> tuple[list[Summary], float]:
    """Runs each of the functions above. Also returns the tolerance that the output's type needs."""
    variables = jax.tree.map_with_path(_filled, variable_shapes(model, graph, x))
    program = jax.jit(lambda *arguments: [part(model, *arguments) for part in parts])
    lowered, (device,) = program.lower(variables, graph, x), graph.weights.devices()
    run = compiling.compiled(lowered, device, compiling.FOR_TINY_ARRAYS)
    found = jax.device_get(run(variables, graph, x))
    summaries = [[_summary(leaf) for leaf in jax.tree.leaves(part)] for part in found]
    return summaries, _TOLERANCES.get(jax.tree.leaves(found)[0].itemsize, 0.0)


def inputs(features: int, dtype: str = "float32", nodes: int = 24) -> tuple[Graph, np.ndarray]:
    """A weighted graph whose last node is isolated, and features that a logarithm can take."""
    draws = _draws("graph")
    senders, receivers = draws.randint(nodes - 1, size=(2, 2 * nodes), dtype=np.int32)
    graph = Graph.from_edges(senders, receivers, nodes, draws.uniform(0.5, 2, 2 * nodes))
    graph = dataclasses.replace(graph, relations=_relations(senders, receivers, nodes))
    return graph, np.abs(_normal("features", (nodes, features))).astype(dtype)


def _relations(senders: np.ndarray, receivers: np.ndarray, nodes: int) -> dict[str, Graph]:
    found = {}
    for name, ends in (("in", (senders, receivers)), ("out", (receivers, senders))):
        own = Graph.from_edges(*ends, nodes, symmetrize="none", self_loops=False)
        columns = jnp.asarray(_normal(name, (own.num_edges, 2)), own.operator.dtype)
        found[name] = dataclasses.replace(own, columns=columns)
    return found


def abstract_inputs() -> tuple[Graph, Any]:
    """For tracing alone. They are large, so that a setting that sizes cap still shows."""
    return inputs(1, nodes=1024)[0], jax.ShapeDtypeStruct((1024, 2048), np.float32)


def variable_shapes(model: nn.Module, graph: Graph, x: Any) -> Any:
    return jax.eval_shape(functools.partial(_init, model), graph, x)


def programs(model: nn.Module) -> Iterator[str]:
    """Texts that are all equal for models that compute the same. The cheapest comes first."""
    graph, x = abstract_inputs()
    yield str(variables := variable_shapes(model, graph, x))
    for part in (training, inference, learning):
        yield jax.jit(functools.partial(part, model)).lower(variables, graph, x).as_text()


def trace_digest(model: nn.Module, graph: Graph, x: Any) -> str | None:
    """Within one process, equal just when a model still traces to the same operations.

    None for one that calls back into Python, which a trace cannot see into.
    """

    def everything(graph: Graph, x: Any) -> Any:
        variables = _init(model, graph, x)

        def total(params: Any) -> jax.Array:
            output, others = training(model, {**variables, "params": params}, graph, x)
            return sum(map(jnp.sum, jax.tree.leaves(others.get("losses"))), output.sum())

        return inference(model, variables, graph, x), jax.grad(total)(variables.get("params", {}))

    traced = jax.make_jaxpr(everything)(graph, x)
    return None if "callback" in str(traced) else digest_of(traced)


def digest_of(traced: Any) -> str:
    """Of a jaxpr's operations and constants."""
    digest = hashlib.sha256(re.sub(r"0x[0-9a-f]+", "", str(traced)).encode())
    for constant in _constants(traced):
        is_key = jax.dtypes.issubdtype(jax.typeof(constant).dtype, jax.dtypes.prng_key)
        digest.update(np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes())
    return digest.hexdigest()


def _constants(traced: Any) -> Iterator[Any]:
    """The arrays that a jaxpr, or one inside it, has closed over."""
    yield from getattr(traced, "consts", ())
    for equation in traced.eqns:
        yield from (variable.val for variable in equation.invars if hasattr(variable, "val"))
        for inner in jax.tree.leaves(list(equation.params.values())):
            if hasattr(inner, "eqns"):
                yield from _constants(inner)


def _init(model: nn.Module, graph: Graph, x: Any) -> dict[str, Any]:
    return dict(model.init(hash_key(0), graph, x, False))


def _filled(path: Any, leaf: jax.ShapeDtypeStruct) -> np.ndarray:
    """Values that keep a signal's size through many layers, so that the first ones still show."""
    name = jax.tree_util.keystr(path, simple=True, separator="/")
    values, kind = _normal(name, leaf.shape), name.rpartition("/")[2]
    if kind in ("scale", "var"):
        values = np.exp(values / 8)
    elif kind in ("bias", "offset", "mean") or leaf.ndim < 2:
        values = values / 8
    else:
        values = values * math.sqrt(2 / max(leaf.shape[-2], 1))
    wide = jax.dtypes.canonicalize_dtype(float) if leaf.dtype == np.float32 else leaf.dtype
    return np.asarray(values).astype(wide)


def _summary(array: np.ndarray) -> list[float] | None:
    values = np.asarray(array, np.float64).ravel()
    with np.errstate(over="ignore", invalid="ignore"):
        found = [np.linalg.norm(values), *_normal("summary", (2, len(values))) @ values]
    return [float(f"{value:.9g}") for value in found] if np.isfinite(found).all() else None


def _normal(name: str, shape: tuple[int, ...]) -> np.ndarray:
    return _draws(name).standard_normal(shape)


def _draws(name: str) -> np.random.RandomState:
    """NumPy promises that this generator's streams never change."""
    return np.random.RandomState(zlib.crc32(name.encode()))
