"""Layers that only pad a model to a program's depth, and how a CPU leaves them out.

JAX cannot differentiate a loop of traced length. So a padded stack is a scan over all its layers,
and its scans are cut short afterwards, in the program that differentiation has made.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal
from jax.interpreters.partial_eval import dce_jaxpr

from jgcn.ops import primitive
from jgcn.ops.kernels import library

ACTIVE = "jgcn_active_layers"  # The name of the mask by which a padded scan is known.


def skipping_padding(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with its scans ending at the last active layer. The others' outputs are 0."""

    def shortened(*arguments: Any) -> Any:
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        jaxpr = dce_jaxpr(closed.jaxpr, [True] * len(closed.out_avals), instantiate=True)[0]
        results = jax.core.eval_jaxpr(_cut(jaxpr), closed.consts, *jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return shortened


def uncut(equation: Any) -> Any:
    """The equation as it was before any cut. A scan takes the same memory either way."""
    if equation.primitive is not _short_scan:
        return equation
    return equation.params["scan"].replace(invars=equation.invars, outvars=equation.outvars)


def unstacked_counts(scan: Any) -> tuple[int, int]:
    """How many of a scan's operands, and of its results, are not stacked. Those come first."""

    def count(outer: Any, inner: Any) -> int:
        return sum(a.aval.shape == b.aval.shape for a, b in zip(outer, inner, strict=True))

    body = scan.params["jaxpr"].jaxpr
    return count(scan.invars, body.invars), count(scan.outvars, body.outvars)


def _cut(jaxpr: Any) -> Any:
    masks = [e.outvars[0] for e in jaxpr.eqns if e.params.get("name") == ACTIVE]
    mask_at = {
        equation: position
        for equation in jaxpr.eqns
        if equation.primitive.name == "scan" and equation.params["length"]
        for position, atom in enumerate(equation.invars)
        if any(atom is mask for mask in masks)
    }
    read_whole = list(jaxpr.outvars)
    for equation in jaxpr.eqns:
        end = unstacked_counts(equation)[0] if equation in mask_at else None
        read_whole += equation.invars[:end]
    zeroed = {atom for atom in read_whole if not isinstance(atom, Literal)}

    def cut(scan: Any) -> Any:
        zeros = tuple(result in zeroed for result in scan.outvars)
        params = {"scan": scan, "mask_at": mask_at[scan], "zeros": zeros}
        return scan.replace(primitive=_short_scan, params=params)

    return jaxpr.replace(eqns=[cut(e) if e in mask_at else e for e in jaxpr.eqns])


def _shapes(*_: Any, scan: Any, **__: Any) -> list[tuple[tuple[int, ...], Any]]:
    return [(result.aval.shape, result.aval.dtype) for result in scan.outvars]


def _whole(*operands: jax.Array, scan: Any, **_: Any) -> list[jax.Array]:
    return scan.primitive.bind(*operands, **scan.params)


def _short(*operands: Any, scan: Any, mask_at: int, zeros: tuple[bool, ...]) -> list[jax.Array]:
    """`zeros` is false for a stack that only short scans read, which is left unfilled."""
    body, count = scan.params["jaxpr"], operands[mask_at].sum(dtype=jnp.int32)
    first_stack, carries = unstacked_counts(scan)
    first_carry, stacked = first_stack - carries, operands[first_stack:]
    constants, start = operands[:first_carry], operands[first_carry:first_stack]

    def step(turn: jax.Array, state: list[jax.Array]) -> list[jax.Array]:
        layer = (count - 1 - turn if scan.params["reverse"] else turn).astype(jnp.uint32)
        own: list[Any] = [jax.lax.dynamic_index_in_dim(a, layer, keepdims=False) for a in stacked]
        own[mask_at - first_stack] = np.True_
        found = jax.core.eval_jaxpr(body.jaxpr, body.consts, *constants, *state[:carries], *own)
        pairs = zip(state[carries:], found[carries:], strict=True)
        return found[:carries] + [jax.lax.dynamic_update_index_in_dim(*p, layer, 0) for p in pairs]

    def stack(index: int, shape: tuple[int, ...], dtype: Any) -> jax.Array:
        if zeros[index] or jax.dtypes.issubdtype(dtype, jax.dtypes.extended):
            return jnp.zeros(shape, dtype)
        # XLA would merge equal calls, or move one without operands out of the epochs' loop.
        call = library.call("unfilled", jax.ShapeDtypeStruct(shape, dtype))
        return call(*start[:1], index=np.int32(index))

    stacks = [stack(i, *shape) for i, shape in enumerate(_shapes(scan=scan)) if i >= carries]
    return jax.lax.fori_loop(jnp.int32(0), count, step, [*start, *stacks])


_short_scan = primitive.define("jgcn_short_scan", _shapes, _whole, _short)
