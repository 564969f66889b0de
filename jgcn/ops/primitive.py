"""Makes a JAX primitive from a CPU kernel and the plain JAX function that defines it.

The kernel is only a faster way to the function's values. Other platforms, `jax.export` and every
derivative without a rule of its own use the function, so no transformation can lose a term.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, mlir
from jax.interpreters.batching import bdim_at_front, primitive_batchers

Function = Callable[..., Sequence[jax.Array]]
# For each of our primitives: a platform -> the JAX function that it becomes there.
LOWERED_AS: dict[Primitive, Callable[[str], Callable[..., Any]]] = {}
_with_gradient: set[Primitive] = set()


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
    LOWERED_AS[primitive] = lambda platform: kernel if platform == "cpu" else plain
    ad.primitive_jvps[primitive] = functools.partial(_plain_jvp, plain)
    primitive_batchers[primitive] = functools.partial(_one_at_a_time, primitive)

    def on_cpu(context: Any, *operands: Any, **params: Any) -> Any:
        exported = context.module_context.lowering_parameters.for_export
        return mlir.lower_fun(plain if exported else kernel)(context, *operands, **params)

    mlir.register_lowering(primitive, mlir.lower_fun(plain))
    mlir.register_lowering(primitive, on_cpu, platform="cpu")
    return primitive


def define_with_gradient(
    name: str,
    formula: Function,
    shapes: Callable[..., Any],
    forward: Function,
    backward: Function,
    *,
    outputs: int,
    gradients: int,
    saved: Function = lambda operands, results, **_: results,
) -> Primitive:
    """As `define`, with a second kernel for the gradient of the first output.

    Three primitives share the work. The derivative of the first is a linear map, whose transpose is
    the third. So `jax.grad` runs the two kernels, while forward mode and higher derivatives go
    through the formula.

    Args:
        name: the primitive's.
        formula: returns the outputs, in plain JAX.
        shapes: returns the (shape, dtype) of each output, and then of what only `backward` needs.
        forward: returns all of those on a CPU.
        backward: takes (operands, saved arrays, cotangent, positions wanted), and returns the
            gradients by position.
        outputs: how many results `formula` has.
        gradients: how many of the first operands `backward` has gradients for.
        saved: takes (operands, results), and returns what `backward` needs of the results.
    """

    def plain(*operands: Any, **params: Any) -> list[jax.Array]:
        hidden = shapes(*operands, **params)[outputs:]
        return [*formula(*operands, **params), *(jnp.zeros(*one) for one in hidden)]

    def restricted(operands: Any, count: int, wrt: Any, **params: Any) -> tuple[Any, list[Any]]:
        function = varying(functools.partial(formula, **params), operands[:count], wrt)
        return function, [operands[i] for i in wrt]

    def jvp(operands: Any, tangents: Any, **params: Any) -> Any:
        results, wrt = primal.bind(*operands, **params), perturbed(tangents)
        arrays = *operands, *saved(operands, results, **params), *(tangents[i] for i in wrt)
        moved = tangent.bind(*arrays, count=len(operands), wrt=wrt, **params)
        unmoved = (ad.Zero(jax.typeof(one).to_tangent_aval()) for one in results[outputs:])
        return results, [*moved, *unmoved]

    def tangent_shapes(*avals: Any, count: int, wrt: Any, **params: Any) -> Any:
        return shapes(*avals[:count], **params)[:outputs]

    def tangent_plain(*arrays: Any, **params: Any) -> list[jax.Array]:
        return jax.jvp(*restricted(arrays, **params), list(arrays[-len(params["wrt"]) :]))[1]

    def transpose(cotangents: Any, *arrays: Any, **params: Any) -> list[Any]:
        wrt, first = params["wrt"], ad.instantiate_zeros(cotangents[0])
        known = arrays[: -len(wrt)]
        if max(wrt) < gradients and all(isinstance(one, ad.Zero) for one in cotangents[1:]):
            found = cotangent.bind(*known, first, **params)
        else:
            function, moved = restricted(arrays, **params)
            found = jax.vjp(function, *moved)[1]([*map(ad.instantiate_zeros, cotangents)])
        pairs = zip(found, arrays[len(known) :], strict=True)
        return [None] * len(known) + [g if ad.is_undefined_primal(t) else None for g, t in pairs]

    def backward_shapes(*avals: Any, wrt: Any, **_: Any) -> Any:
        return [(avals[i].shape, avals[i].dtype) for i in wrt]

    def backward_plain(*arrays: Any, **params: Any) -> list[jax.Array]:
        function, moved = restricted(arrays, **params)
        return list(jax.vjp(lambda *values: function(*values)[0], *moved)[1](arrays[-1]))

    def backward_kernel(*arrays: Any, count: int, wrt: Any, **params: Any) -> list[jax.Array]:
        found = backward(arrays[:count], arrays[count:-1], arrays[-1], wrt, **params)
        return [found[i] for i in wrt]

    primal = define(name, shapes, plain, forward)
    tangent = define(f"{name}_tangent", tangent_shapes, tangent_plain, tangent_plain)
    cotangent = define(f"{name}_backward", backward_shapes, backward_plain, backward_kernel)
    ad.primitive_jvps[primal], ad.primitive_transposes[tangent] = jvp, transpose
    _with_gradient.add(primal)
    return primal


def has_gradient_kernel(operation: Any, *_: Any, **__: Any) -> bool:
    """A `jax.checkpoint` policy: what such a kernel needs is small, and not worth a rerun."""
    return operation in _with_gradient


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
