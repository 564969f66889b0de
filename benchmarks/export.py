"""Writes the data and the starting parameters, so that every side trains the very same model."""

import functools
import json
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict

import jgcn
from benchmarks.sides.job import Job
from jgcn.models.registry import model_class
from jgcn.training.streams import init_key


def load(name: str) -> jgcn.Dataset:
    """ogbn-arxiv gets random features, which time the same as its own and need no download."""
    return jgcn.load_dataset(
        name, synthetic_features="random:128" if name == "ogbn-arxiv" else None
    )


def export(job: Job, dataset: jgcn.Dataset) -> None:
    if not (path := Path(job.folder, f"{job.dataset}.npz")).exists():
        p = dataset.graph.operator.to_scipy()
        arrays = {"starts": p.indptr, "columns": p.indices, "values": p.data}
        arrays |= {"features": dataset.dense_features(), "labels": dataset.labels}
        np.savez(path, **arrays, **dataset.splits[0]._asdict())

    model = model_class(job.model)(job.depth, job.width, dataset.num_classes, **job.switches)
    params = jax.jit(model.init)(init_key(0), dataset.graph, dataset.dense_features())["params"]
    first = 2 if "first" in params else 1
    outer = {
        "first": "conv1",
        "last": f"conv{job.depth}",
    }
    outer |= {norm: f"{norm}{first - 1}" for norm in ("bn", "ln")}
    named: dict[str, Any] = {}
    for (part, *rest), value in flatten_dict(jax.device_get(params)).items():
        if part == "layers":
            named |= {f"{rest[0]}{first + i}.{rest[1]}": one for i, one in enumerate(value)}
        else:
            named[".".join([outer.get(part, part), *rest])] = value
    np.savez(Path(job.folder, f"{job.name}.npz"), **named)


if __name__ == "__main__":
    datasets = functools.cache(load)
    for fields in json.loads(sys.argv[1]):
        export(Job(**fields), datasets(fields["dataset"]))
