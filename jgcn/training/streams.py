"""A seed's random streams, one for each purpose."""

import jax

from jgcn.ops.hashing import hash_key

_INIT, DROPOUT, DROP_NODE, LABEL_INPUT, ORDER, NEGATIVES = range(6)


def init_key(seed: jax.Array | int) -> jax.Array:
    """The key that a seed's parameters are drawn with."""
    return jax.random.fold_in(hash_key(seed), _INIT)


def draw_key(seed: jax.Array | int, purpose: int, number: jax.Array) -> jax.Array:
    """`number` counts the draws, such as epochs or steps."""
    return jax.random.fold_in(jax.random.fold_in(hash_key(seed), purpose), number)
