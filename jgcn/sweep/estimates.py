"""About how much memory a run needs."""

from collections.abc import Mapping
from typing import Any

from jgcn.data.catalogue import Shape
from jgcn.training.config import METHODS


def run_bytes(
    shape: Shape, settings: Mapping[str, Any], depth: int, remat: bool, shards: int = 1
) -> int:
    """An estimate per shard, from sizes alone. It errs high for models with light layers."""
    item = 8 if settings["precision"] == "float64" else 4
    width = settings["width"]
    stored_per_layer, live = (1 if remat else 2), 10
    views = (METHODS | dict(settings))["consistency_views"] if settings.get("consistency") else 1
    stored = stored_per_layer * depth * views
    activations = shape.nodes * (width * (stored + live) + 4 * views * shape.classes)
    parameters = width * (shape.features + depth * width + shape.classes)
    return item * ((activations + 2 * shape.entries) // shards + 8 * parameters)
