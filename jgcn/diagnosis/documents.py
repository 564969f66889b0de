"""Plain JSON values for the stored diagnosis and stability, which `jgcn.report` reads."""

import math
from typing import Any


def plain(value: Any) -> Any:
    """Rounds floats to the seven digits that float32 has. One that is not finite becomes None."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.7g}") if math.isfinite(value) else None
    return value
