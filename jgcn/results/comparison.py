"""Whether two model checks agree. Merging folders needs this, and no JAX."""

from typing import Any

import numpy as np

from jgcn.common.errors import InputError

VERSION = 1
Check = dict[str, Any]


def agree(stored: Check, found: Check | None) -> bool:
    """Compares the parts that `found` has."""
    if stored["version"] > VERSION:
        raise InputError("A model check in this folder is from a later release. Upgrade jgcn.")
    if found is None:
        return False
    # An id leaves out the fields that have their defaults, so those must have stayed.
    defaults = found["defaults"].items() if "training" in found else ()
    tolerance = max(stored["tolerance"], found["tolerance"])
    return all(stored["defaults"].get(name, value) == value for name, value in defaults) and all(
        _close(stored[part], found[part], tolerance)
        for part in ("inference", "training")
        if part in found
    )


def _close(a: list[Any], b: list[Any], tolerance: float) -> bool:
    if [one is None for one in a] != [one is None for one in b]:
        return False
    pairs = np.array([[one, other] for one, other in zip(a, b, strict=True) if one]).reshape(
        -1, 2, 3
    )
    norms = pairs[:, :, 0].max(axis=1, initial=0)
    # An array that should be 0, such as the gradient of a bias before a norm, is rounding noise.
    allowed = tolerance * (norms + tolerance**0.5 * 1e-2 * norms.max(initial=0))
    return bool((np.abs(pairs[:, 0] - pairs[:, 1]) <= allowed[:, None]).all())
