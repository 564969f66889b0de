"""Makes a JAX primitive from a CPU kernel and the plain JAX function that defines it.

The kernel is only a faster way to the function's values. Other platforms, `jax.export` and every
derivative without a rule of its own use the function, so no transformation can lose a term.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, mlir
from jax.interpreters.batching import bdim_at_front, primitive_batchers

Function = Callable[..., Sequence[jax.Array]]


def define(name: str, shapes: Callable[..., Any], plain: Function, kernel: Function) -> Primitive:
    """Each function takes the operands, and the primitive's parameters by keyword.

    Args:
        name: the primitive's.
        shapes: returns the (shape, dtype) of each result.
        plain: returns the results, in plain JAX.
        kernel: returns the same on a CPU.
    """
    primitive = Primitive(name)
    primitive.multiple_results = True
    primitive.def_abstract_eval(
        lambda *avals, **params: [jax.core.ShapedArray(*one) for one in shapes(*avals, **params)]
    )
    run_eagerly(primitive)
    ad.primitive_jvps[primitive] = functools.partial(_plain_jvp, plain)
    primitive_batchers[primitive] = functools.partial(_one_at_a_time, primitive)

    def on_cpu(context: Any, *operands: Any, **params: Any) -> Any:
        exported = context.module_context.lowering_parameters.for_export
        return mlir.lower_fun(plain if exported else kernel)(context, *operands, **params)

    mlir.register_lowering(primitive, mlir.lower_fun(plain))
    mlir.register_lowering(primitive, on_cpu, platform="cpu")
    return primitive


def run_eagerly(primitive: Primitive) -> None:
    """Outside `jit`, a primitive runs as a program of its own."""

    @functools.cache
    def compiled(**params: Any) -> Callable[..., Any]:
        return jax.jit(functools.partial(primitive.bind, **params))

    @primitive.def_impl
    def run(*operands: jax.Array, **params: Any) -> Any:
        with jax.disable_jit(False), jax.debug_nans(False), jax.debug_infs(False):
            return compiled(**params)(*operands)  # Each of those would call this function again.


def varying(function: Function, operands: Sequence[Any], positions: Sequence[int]) -> Function:
    """`function` of the operands at these positions alone."""

    def restricted(*values: jax.Array) -> list[jax.Array]:
        given = dict(zip(positions, values, strict=True))
        return list(function(*(given.get(i, operand) for i, operand in enumerate(operands))))

    return restricted


def perturbed(tangents: Sequence[Any]) -> tuple[int, ...]:
    return tuple(i for i, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero))


def _plain_jvp(plain: Function, operands: Any, tangents: Any, **params: Any) -> Any:
    moved = perturbed(tangents)
    function = varying(functools.partial(plain, **params), operands, moved)
    return jax.jvp(function, [operands[i] for i in moved], [tangents[i] for i in moved])


def _one_at_a_time(primitive: Primitive, operands: Any, axes: Any, **params: Any) -> Any:
    batched = [i for i, axis in enumerate(axes) if axis is not None]
    size = operands[batched[0]].shape[axes[batched[0]]]
    member = varying(functools.partial(primitive.bind, **params), operands, batched)
    members = [bdim_at_front(operands[i], axes[i], size) for i in batched]
    results = jax.lax.map(lambda values: member(*values), members)
    return results, [0] * len(results)
