"""Random bits from a counter hash: a few integer operations that fuse into the loop beside them.

On a CPU, JAX's Threefry costs several times the sparse product, and a tenth of a second of
compilation for each key derived. This is no cryptographic generator; the tests hold its
uniformity, and its independence across elements, layers, epochs and seeds.
"""

import functools
import math
from typing import Any

import jax
import jax.extend.random
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

_GOLDEN = np.uint32(0x9E3779B9)  # 2³² / φ: its multiples are spread evenly.
_LANES = np.array([0x243F6A88, 0x85A308D3], np.uint32)  # They keep a key's two words apart.


def hash_key(seed: ArrayLike) -> jax.Array:
    """Returns a key that works with all of `jax.random` and Flax, and draws on the hash."""
    return jax.random.key(seed, impl=_implementation())


def grid_bits(key_data: jax.Array, rows: jax.Array, columns: jax.Array) -> jax.Array:
    """Returns 32 random bits for each (row, column), from the data of any JAX key.

    The bits depend on those numbers and not on a position in an array, so some rows of an array,
    or its non-zero entries, draw what they would draw as part of the whole.
    """
    by_row = _counter_bits(key_data[0], key_data[-1], rows.astype(jnp.uint32))
    return _mix(by_row + columns.astype(jnp.uint32) * _GOLDEN)


def _mix(h: jax.Array) -> jax.Array:
    """A bijection of 32-bit words, with the multipliers of Chris Wellons's `lowbias32`."""
    h = (h ^ (h >> 16)) * np.uint32(0x7FEB352D)
    h = (h ^ (h >> 15)) * np.uint32(0x846CA68B)
    return h ^ (h >> 16)


def _counter_bits(low: jax.Array, high: jax.Array, counters: jax.Array) -> jax.Array:
    return _mix(_mix(counters + low) ^ high)


def _fold_in(key: jax.Array, data: Any) -> jax.Array:
    data = jnp.asarray(data).astype(jnp.uint32)[..., None]
    key, lanes = (jnp.broadcast_to(part, (*data.shape[:-1], 2)) for part in (key, _LANES))
    return _counter_bits(key, key[..., ::-1] + lanes, data * _GOLDEN)


def _seed(seed: jax.Array) -> jax.Array:
    return _fold_in(jnp.array([0x13198A2E, 0x03707344], jnp.uint32), seed)


def _counters(shape: tuple[int, ...]) -> jax.Array:
    return jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)


def _split(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return _fold_in(key, ~_counters(shape))


def _random_bits(key: jax.Array, bit_width: int, shape: tuple[int, ...]) -> jax.Array:
    bits = _counter_bits(key[0], key[1], _counters(shape)).astype(f"uint{bit_width}")
    if bit_width == 64:
        return bits << 32 | _counter_bits(key[1], ~key[0], _counters(shape))
    return bits


@functools.cache
def _implementation() -> Any:
    return jax.extend.random.define_prng_impl(
        key_shape=(2,),
        seed=_seed,
        split=_split,
        random_bits=_random_bits,
        fold_in=_fold_in,
        name="jgcn_hash",
        tag="hash",
    )
