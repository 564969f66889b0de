"""What each of a model's parameters is for, which weight decay and the per-layer measures ask."""

import fnmatch
from collections.abc import Mapping

from jgcn.common.errors import check_choice

# "first_layer" reads the input features and "last_layer" gives the logits. Both are graph layers.
ROLES = ("input", "first_layer", "layer", "last_layer", "head")
# The names that `Ops` gives. They also serve a user's model that declares no roles.
STANDARD_ROLES = {
    "stem": "input",
    "first": "first_layer",
    "layers": "layer",
    "last": "last_layer",
    "head": "head",
    "gate": "head",
}


def role_of(model: object, name: str) -> str | None:
    """The role of a top-level module or parameter, by the model's `parameter_roles`."""
    roles: Mapping[str, str] = getattr(model, "parameter_roles", STANDARD_ROLES)
    for role in roles.values():
        check_choice(f"parameter role of {type(model).__name__}", role, ROLES)
    return next((role for key, role in roles.items() if fnmatch.fnmatchcase(name, key)), None)
