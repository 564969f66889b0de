"""What a norm is to the layer that holds it."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from jgcn.models.norms import norm_class


class Norm(nn.Module):
    """The base of the modules in `jgcn.models.norms`. A subclass defines `__call__`.

    Attributes:
        scope_name: what its variables are stored under.
    """

    width: int
    param_dtype: Any = jnp.float32

    scope_name: ClassVar[str] = "norm"

    def __call__(self, h: jax.Array, node_mask: jax.Array | None, train: bool) -> jax.Array:
        """[nodes, width] -> [nodes, width]. Nodes marked False must stay out of any statistic."""
        raise NotImplementedError

    @classmethod
    def is_per_node(cls, train: bool) -> bool:
        """Whether each row's result depends on that row alone, which lets rows be skipped."""
        return False

    @nn.nowrap
    def describe(self, node_mask: jax.Array | None, train: bool) -> Callable[..., jax.Array]:
        """The norm as a part of a `Layer`."""
        return functools.partial(self, node_mask=node_mask, train=train)


def describe_norm(
    name: str,
    width: int,
    param_dtype: Any,
    node_mask: jax.Array | None,
    train: bool,
    prefix: str = "",
) -> tuple[Callable[..., jax.Array], ...]:
    """Creates the named norm in the calling module, and returns it as a `Layer`'s `norms`."""
    if (cls := norm_class(name)) is None:
        return ()
    return (cls(width, param_dtype, name=prefix + cls.scope_name).describe(node_mask, train),)
