"""Layers of one shape, scanned, so that compile time does not grow with depth."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from jgcn.common.settings import NESTED
from jgcn.ops.executor import active_layers, checkpoint_policy

Carry = TypeVar("Carry")
LayerFunction = Callable[[Carry, jax.Array], tuple[Carry, Any]]
LOSSES = "losses"  # What a model sows into this collection is added to its training loss.
_LEAST_NESTED = 6  # Fewer layers store as much either way.


class _Scope(nn.Module):
    """The parent of the modules that one layer creates."""

    layer: LayerFunction

    @nn.compact
    def __call__(self, carry: Any, number: jax.Array) -> tuple[Any, jax.Array]:
        return self.layer(carry, number)


def layer_stack(
    module: nn.Module,
    layer: LayerFunction,
    carry: Carry,
    depth: int,
    *,
    first: int = 1,
    active_depth: jax.Array | int | None = None,
    remat: bool | str | None = False,
    name: str = "layers",
) -> tuple[Carry, jax.Array]:
    """Applies `layer` for the numbers `first` to `depth`, each with variables of its own.

    A layer's parameters and random draws depend on its number, not on the depth of the stack.

    Args:
        module: the calling module. It holds the layers' variables under `name`, stacked on a
            leading axis, and sows each layer's hidden state as `hidden`.
        layer: `(carry, number) -> (carry, hidden)`. It may create Flax modules, which may sow
            `losses`.
        carry: the first layer's input: any pytree whose shapes the layer keeps.
        depth: the last layer's number.
        first: the first layer's number.
        active_depth: may be traced. Layers beyond it change nothing, so that models of several
            depths can share one `vmap`.
        remat: stores only each layer's sparse products for the backward pass, and not its dense
            ones too. That about halves the memory, for one more dense product per layer.
            "nested" stores the carry of every √L-th layer, and runs the layers between them again.
            None computes nothing twice, and stores whatever differentiation asks for.
        name: tells several stacks in one module apart.

    Returns:
        The last carry, and the hidden states as [layers, ...].

    >>> class Deep(nn.Module):
    ...     @nn.compact
    ...     def __call__(self, h):
    ...         def layer(h, number):
    ...             h = nn.relu(nn.Dense(4)(h))
    ...             return h, h
    ...         return layer_stack(self, layer, h, depth=3)[0]
    >>> variables = Deep().init(jax.random.key(0), jnp.ones((5, 4)))
    >>> variables["params"]["layers"]["Dense_0"]["kernel"].shape
    (3, 4, 4)
    """
    carry, hidden = scan_layers(module, layer, carry, depth, first, active_depth, remat, name)
    sow_hidden(module, hidden)
    return carry, hidden


def sow_hidden(module: nn.Module, states: jax.Array) -> None:
    if module.is_mutable_collection("intermediates"):
        for state in states:
            module.sow("intermediates", "hidden", state)


def scan_layers(
    module: nn.Module,
    layer: LayerFunction,
    carry: Carry,
    depth: int,
    first: int,
    active_depth: jax.Array | int | None,
    remat: bool | str | None,
    name: str = "layers",
    is_lean: Callable[[Callable[[], Any]], bool] | None = None,
) -> tuple[Carry, Any]:
    """As `layer_stack`, for any pytree of outputs, and without sowing them.

    `is_lean`, given a function that traces one layer, says whether it needs no checkpoint.
    """
    numbers = jnp.arange(first, depth + 1, dtype=jnp.int32)
    scope = _Scope(layer, parent=None)
    keys = {"dropout": module.make_rng("dropout")} if module.has_rng("dropout") else {}

    def folded(keys: dict[str, jax.Array], number: jax.Array) -> dict[str, jax.Array]:
        return {stream: jax.random.fold_in(key, number) for stream, key in keys.items()}

    if module.is_initializing():
        keys["params"] = module.make_rng("params")
        init = jax.vmap(lambda number: scope.init(folded(keys, number), carry, number))
        for collection, values in jax.jit(init)(numbers).items():
            module.put_variable(collection, name, values)

    variables = {key: tree[name] for key, tree in module.variables.items() if name in tree}
    variables = {
        key: tree for key, tree in variables.items() if key not in ("intermediates", LOSSES)
    }
    _check_length(variables, len(numbers), name)
    mutable = [k for k in (*variables, LOSSES) if k != "params" and module.is_mutable_collection(k)]

    def step(carry: Carry, own: tuple[jax.Array, dict]) -> tuple[Carry, Any]:
        number, variables = own
        (new, hidden), updates = scope.apply(
            variables, carry, number, rngs=folded(keys, number), mutable=mutable
        )
        return new, (hidden, dict(updates))

    scan: Any = jax.lax.scan if active_depth is None else functools.partial(_padded, active_depth)
    if remat == NESTED and len(numbers) >= _LEAST_NESTED:
        scan = functools.partial(_nested, scan)
    if is_lean:
        one = jax.tree.map(
            lambda a: jax.ShapeDtypeStruct(a.shape[1:], a.dtype), (numbers, variables)
        )
        remat = None if is_lean(lambda: jax.eval_shape(step, carry, one)) else remat
    policy = checkpoint_policy(bool(remat))
    body: Any = step if remat is None else jax.checkpoint(step, prevent_cse=False, policy=policy)
    carry, (hidden, updates) = scan(body, carry, (numbers, variables))
    if not module.is_initializing():
        for collection, values in updates.items():
            module.put_variable(collection, name, values)
    return carry, hidden


def _nested(scan: Any, step: Any, carry: Carry, layers: Any) -> tuple[Carry, Any]:
    """A scan over √L blocks of √L layers, of which only the carries are stored, and the rest."""
    size = math.isqrt(length := len(layers[0]))
    end = length - length % size
    blocks = jax.tree.map(lambda a: a[:end].reshape(end // size, size, *a.shape[1:]), layers)
    block = jax.checkpoint(functools.partial(scan, step), prevent_cse=False)
    carry, outputs = jax.lax.scan(block, carry, blocks)
    outputs = jax.tree.map(lambda a: a.reshape(end, *a.shape[2:]), outputs)
    if end == length:
        return carry, outputs
    carry, rest = scan(step, carry, jax.tree.map(lambda a: a[end:], layers))
    return carry, jax.tree.map(lambda *parts: jnp.concatenate(parts), outputs, rest)


def _padded(active_depth: Any, step: Any, carry: Carry, layers: Any) -> tuple[Carry, Any]:
    """A scan in which the layers beyond `active_depth` keep the carry, and their own variables."""
    numbers, variables = layers
    active = active_layers(numbers, active_depth)

    def either(is_active: jax.Array, new: Any, old: Any) -> Any:
        return jax.tree.map(functools.partial(jnp.where, is_active), new, old)

    def masked(carry: Carry, layer: Any) -> tuple[Carry, Any]:
        new, outputs = step(carry, layer[1])
        return either(layer[0], new, carry), outputs

    carry, (hidden, updates) = jax.lax.scan(masked, carry, (active, layers))
    idle = {k: variables.get(k) or jax.tree.map(jnp.zeros_like, own) for k, own in updates.items()}
    updates = jax.vmap(either)(active, updates, idle)
    return carry, (hidden, updates)


def _check_length(variables: dict, length: int, name: str) -> None:
    for leaf in jax.tree.leaves(variables):
        if leaf.shape[:1] != (length,):
            raise ValueError(
                f"The stack {name!r} needs variables of shape {(length, *leaf.shape[1:])}, but "
                f"got {leaf.shape}. They belong to a model of another depth."
            )


def with_sown(loss: jax.Array, updates: dict[str, Any]) -> jax.Array:
    """Plus all that the model has sown into `losses`, which is taken out of the updates."""
    for term in jax.tree.leaves(updates.pop(LOSSES, ())):
        loss = loss + jnp.sum(term).astype(loss.dtype)
    return loss
