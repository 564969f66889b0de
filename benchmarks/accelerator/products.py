"""The device's bandwidth, and each back end's sparse product: is it right, and how fast?"""

import contextlib
import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

import jgcn
from benchmarks.accelerator import graphs
from jgcn.common.errors import InputError
from jgcn.common.settings import IMPLEMENTATIONS
from jgcn.ops.product import resolve

WIDTH = 128
TOLERANCE = 1e-4  # Float32 sums stay well within it, and operands rounded to TF32 do not.
_ROUNDS, _ROUND_SECONDS, _MOST_CALLS = 5, 0.05, 50


def device() -> dict[str, Any]:
    """`bandwidth` counts the bytes read and written by one pass over an array, per second."""
    first, back_ends = jax.devices()[0], []
    runtime = first.client.platform_version
    for name in IMPLEMENTATIONS:
        with contextlib.suppress(InputError):
            if resolve(name, "rocm" if "rocm" in runtime.lower() else first.platform) == name:
                back_ends.append(name)
    large = jnp.arange(1 << (24 if first.platform == "cpu" else 28), dtype=jnp.float32)
    arrays, negative = {"large": large, "tiny": large[:8]}, jax.jit(jnp.negative, donate_argnums=0)

    def copy(name: str) -> jax.Array:
        arrays[name] = negative(arrays[name])  # In place, so that allocating does not count.
        return arrays[name]

    return {
        "platform": first.platform,
        "kind": first.device_kind,
        "count": jax.device_count(),
        "runtime": runtime,
        "memory_bytes": (first.memory_stats() or {}).get("bytes_limit"),
        "back_ends": back_ends,
        "bandwidth": 2 * large.nbytes / _timed(copy, "large")["seconds"],
        "call_seconds": _timed(copy, "tiny")["seconds"],
    }


def check(back_end: str) -> dict[str, Any]:
    """On a directed, weighted graph with a hub each way and empty rows, beside SciPy's float64."""
    rng, nodes = np.random.default_rng(0), 700
    senders, receivers = rng.integers(10, nodes - 10, size=(2, 3_000))
    receivers[:600], senders[-600:] = 20, 30
    weights = rng.uniform(0.5, 1.5, len(senders))
    graph = jgcn.Graph.from_edges(senders, receivers, nodes, weights, "none", False)
    p = graph.operator.to_scipy().astype(np.float64)
    xs, cotangent = (rng.standard_normal((*n, nodes, 24), np.float32) for n in ((3,), ()))
    values = rng.standard_normal((3, graph.num_edges), np.float32)

    def forms(graph: jgcn.Graph, xs: Any, cotangent: Any, values: Any) -> dict[str, jax.Array]:
        def product(x: jax.Array, values: jax.Array) -> jax.Array:
            return jgcn.propagate(graph, x, weights=values)

        y, pull_back = jax.vjp(product, xs[0], graph.operator.values)
        found = dict(zip(("x_gradient", "weights_gradient"), pull_back(cotangent), strict=True))
        found |= {"product": y, "vmap": jax.vmap(functools.partial(jgcn.propagate, graph))(xs)}
        return found | {"vmap_of_weights": jax.vmap(product)(xs, values)}

    found = jax.jit(forms)(graph.with_implementation(back_end), xs, cotangent, values)
    members = (scipy.sparse.csr_array((v, p.indices, p.indptr), p.shape, float) for v in values)
    ends = cotangent[np.asarray(graph.receivers)], xs[0, np.asarray(graph.senders)]
    expected = {
        "product": p @ xs[0],
        "x_gradient": p.T @ cotangent,
        "weights_gradient": np.einsum("ew,ew->e", *ends, dtype=np.float64),
        "vmap": np.stack([p @ x for x in xs]),
        "vmap_of_weights": np.stack([member @ x for member, x in zip(members, xs, strict=True)]),
    }
    errors = {name: _error(found[name], value) for name, value in expected.items()}
    return verdict(float(np.max([*errors.values()])), TOLERANCE) | {"errors": errors}


def product(name: str, small: bool, back_end: str) -> dict[str, Any]:
    """Times P·X, and checks the very program that is timed."""
    graph = jax.device_put(graphs.graph(name, small).with_implementation(back_end))
    x, expected = _operands(name, small)
    x, start = jax.device_put(x), time.perf_counter()
    compiled: Any = jax.jit(jgcn.propagate).lower(graph, x).compile()
    compile_seconds = time.perf_counter() - start
    nodes, entries = graph.num_nodes, graph.num_edges
    return {
        **verdict(_error(compiled(graph, x), expected), TOLERANCE),
        **_timed(compiled, graph, x),
        "compile_seconds": compile_seconds,
        "temporary_bytes": getattr(compiled.memory_analysis(), "temp_size_in_bytes", None),
        "nodes": nodes,
        "entries": entries,
        "width": WIDTH,
        "traffic_bytes": 4 * (entries * (WIDTH + 2) + nodes * (WIDTH + 1)),
        "least_bytes": 4 * (2 * entries + nodes * (2 * WIDTH + 1)),
    }


def verdict(error: float, tolerance: float) -> dict[str, Any]:
    """NaN is wrong."""
    status = "ok" if error <= tolerance else "wrong"
    return {"status": status, "error": error, "tolerance": tolerance}


def _error(found: jax.Array, expected: np.ndarray) -> float:
    return float(np.abs(np.asarray(found) - expected).max() / np.abs(expected).max())


@functools.lru_cache(1)
def _operands(name: str, small: bool) -> tuple[Any, np.ndarray]:
    p = graphs.graph(name, small).operator.to_scipy().astype(np.float64)
    x = np.random.default_rng(0).standard_normal((p.shape[1], WIDTH), np.float32)
    return x, p @ x


def _timed(function: Callable[..., jax.Array], *arguments: Any) -> dict[str, float]:
    """Seconds per call. A round queues its calls, so that the device does not wait between them."""

    def per_call(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            result = function(*arguments)
        result.block_until_ready()
        return (time.perf_counter() - start) / calls

    per_call(1)
    first = per_call(1)
    calls = min(int(_ROUND_SECONDS / first) + 1, _MOST_CALLS)
    rounds = [per_call(calls) for _ in range(_ROUNDS)] if first < 1 else [first]
    return {"seconds": statistics.median(rounds), "least": min(rounds), "most": max(rounds)}
