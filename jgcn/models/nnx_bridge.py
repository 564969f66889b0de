"""An NNX module's class as a Linen one, which is what the trainer takes."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
from flax import nnx
from flax.traverse_util import flatten_dict, unflatten_dict

from jgcn.common.errors import InputError

_NEEDED = ("features", "depth", "width", "num_classes", "rngs")
_DECLARATIONS = (
    "parameter_roles",
    "sparse_input",
    "traced_settings",
    "training_defaults",
    "version",
)
_KEPT = {"params": nnx.Param, "state": nnx.Not(nnx.Any(nnx.Param, nnx.RngState))}


@functools.cache
def from_nnx(module: type) -> type[nn.Module]:
    """Returns a Linen class with a field for each argument of an NNX module's constructor.

    That must take `features`, `depth`, `width`, `num_classes` and `rngs`. The module is called as
    `(graph, x)`, or with `train` if it takes that, after its `train()` or `eval()`. Sweeps take the
    NNX class itself.

    >>> class Linear(nnx.Module):
    ...     def __init__(self, features, depth, width, num_classes, rngs):
    ...         self.head = nnx.Linear(features, num_classes, rngs=rngs)
    ...     def __call__(self, graph, x):
    ...         return self.head(x)
    >>> from_nnx(Linear)(depth=1, width=8, num_classes=2).width
    8
    """
    is_class = isinstance(module, type) and issubclass(module, nnx.Module)
    if not set(_NEEDED) <= set(arguments := _of_constructor(module) if is_class else {}):
        raise InputError(
            f"{getattr(module, '__name__', type(module).__name__)} is not a model's class. An NNX "
            f"module's constructor takes {', '.join(_NEEDED)}."
        )
    own = {k: v for k, v in arguments.items() if k not in ("features", "rngs")}
    names = sorted(own, key=lambda name: own[name].default is not inspect.Parameter.empty)
    takes_train = "train" in inspect.signature(module.__call__).parameters

    def call(self: nn.Module, graph: Any, x: Any, train: bool = False) -> jax.Array:
        stream = "params" if self.is_initializing() else "dropout"
        key = self.make_rng(stream) if self.has_rng(stream) else jax.random.key(0)
        fields = {name: getattr(self, name) for name in names}
        built = module(features=x.shape[1], rngs=nnx.Rngs(key), **fields)
        return _applied(self, built, train, (graph, x, *[train] * takes_train))

    members = {name: getattr(module, name) for name in _DECLARATIONS if hasattr(module, name)}
    members |= {k: v.default for k, v in own.items() if v.default is not inspect.Parameter.empty}
    members |= {"__annotations__": dict.fromkeys(names, Any), "__call__": nn.compact(call)}
    bridge: Any = type(module.__name__, (nn.Module,), members | {"__module__": __name__})
    bridge.nnx_class = module
    return bridge


def _of_constructor(module: type) -> dict[str, inspect.Parameter]:
    _, *given = inspect.signature(module.__init__).parameters.values()  # type: ignore[misc]
    return {one.name: one for one in given if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}


def _applied(linen: nn.Module, built: Any, train: bool, arguments: tuple[Any, ...]) -> jax.Array:
    """The module gets the Linen variables, and hands back those that it changes or sows."""
    if not linen.is_initializing():
        for collection, kind in _KEPT.items():
            stored = flatten_dict(linen.variables.get(collection, {}))
            for path, variable in _variables(built, kind).items():
                variable.set_value(stored[path])
    (built.train if train else built.eval)()
    losses = nnx.variable_type_from_name("losses", allow_register=True)
    output, sown, _ = nnx.capture(built, losses, nnx.Intermediate)(*arguments)
    found = {
        k: {p: v.get_value() for p, v in _variables(built, own).items()} for k, own in _KEPT.items()
    }
    found["losses"] = {(str(k),): leaf for k, leaf in enumerate(jax.tree.leaves(sown))}
    for collection in filter(linen.is_mutable_collection, found):
        for name, tree in unflatten_dict(found[collection]).items():
            linen.put_variable(collection, name, tree)
    return output


def _variables(module: Any, kind: Any) -> Mapping[tuple[str, ...], Any]:
    """The module's own, and no copies."""
    is_wanted = nnx.filterlib.to_predicate(kind)
    return {
        tuple(map(str, path)): value
        for path, value in nnx.iter_graph(module)
        if isinstance(value, nnx.Variable) and is_wanted(path, value)
    }
