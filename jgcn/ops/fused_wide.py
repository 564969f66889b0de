"""X·W for wide dense features, in float32 on a CPU. XLA would transpose X for W's gradient."""

from typing import Any

import jax

from jgcn.ops import primitive
from jgcn.ops.kernels import library
from jgcn.ops.layer import matmul

LEAST_WIDTH = 256


def product(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return _product.bind(kernel, x)[0]


def _shapes(kernel: Any, x: Any) -> list[tuple[tuple[int, ...], Any]]:
    return [((x.shape[0], kernel.shape[1]), x.dtype)]


def _forward(kernel: jax.Array, x: jax.Array) -> list[jax.Array]:
    return [library.call("wide_forward", jax.ShapeDtypeStruct(*_shapes(kernel, x)[0]))(x, kernel)]


def _backward(operands: Any, _: Any, d_out: jax.Array, wrt: Any) -> list[jax.Array]:
    kernel, x = operands
    return [library.call("wide_backward", jax.ShapeDtypeStruct(kernel.shape, x.dtype))(x, d_out)]


_product = primitive.define_with_gradient(
    "jgcn_wide",
    lambda kernel, x: [matmul(x, kernel)],
    _shapes,
    _forward,
    _backward,
    outputs=1,
    gradients=1,
    saved=lambda *_: [],
)
