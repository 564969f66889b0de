"""Memory plans against the compilers. `.ci/full gpu` brings the one for an H100."""

from importlib.util import find_spec

import jax
import numpy as np
import pytest

import jgcn
from jgcn.data.catalogue import Shape
from jgcn.distributed import placeholders, targets
from jgcn.distributed.devices import DeviceGroup, Hardware
from jgcn.models.registry import BUILT_IN, is_cheap_to_pad
from jgcn.sweep import batches
from jgcn.sweep.batch import Batch
from jgcn.sweep.estimates import Estimates
from jgcn.sweep.execution import Execution
from jgcn.sweep.grid import Grid
from jgcn.sweep.plan import make_plan
from jgcn.sweep.programs import Programs, with_metric

ARXIV = Shape(169_343, 2_484_941, 128, 40)
# A shape, settings, the depth, the runs in the batch, and whether it rematerialises.
CASES = {
    "arxiv": (ARXIV, {"width": 128}, 8, 1, False),
    "citeseer": (Shape(3327, 12_431, 3703, 6), {"dropout": 0.5}, 16, 3, False),
    "proteins": (
        Shape(132_534, 79_255_038, 8, 112, "multilabel"),
        *({"width": 128, "dropout": 0.5}, 4, 2, True),
    ),
}
QUICK = [("cpu", "gcn", "proteins"), ("cpu", "linear_dgcn", "citeseer")]


def marks(device, model, case):
    found = [] if (device, model, case) in QUICK else [pytest.mark.slow]
    if device != "cpu":
        lacks = not find_spec("jax_cuda13_plugin")
        found.append(pytest.mark.skipif(lacks, reason="needs the extra `cuda13`"))
    return found


@pytest.mark.parametrize(
    ("device", "model", "case"),
    [
        pytest.param(device, model, case, marks=marks(device, model, case))
        for device in ("cpu", "h100")
        for model in BUILT_IN
        for case in CASES
    ],
)
def test_the_estimate_is_never_under_and_at_most_half_over(device, model, case):
    shape, settings, depth, count, remat = CASES[case]
    runs = Grid([model], [depth], settings, range(count)).runs(warn=False)
    batch = Batch(tuple(with_metric(run, shape.task) for run in runs), (), remat, None)
    group = DeviceGroup(((jax.devices() if device == "cpu" else targets.devices_of(device)[0])[0],))
    data = placeholders.data_shapes(shape, group, "float32", "auto")
    compiled = Programs(shape, Execution()).measured_bytes(batch, data)
    estimates = Estimates(shape, Execution(), group)
    estimate, bound = estimates.of(batch), estimates.of(batch, enough=np.inf)
    assert compiled <= min(estimate, bound)
    if (device, model, case) == ("h100", "gat", "proteins") and estimate > 1.5 * compiled:
        pytest.xfail("XLA fuses more of a softmax over 600 edges a node than the estimate does")
    assert estimate <= 1.5 * compiled


@pytest.mark.slow
@pytest.mark.parametrize("model", [model for model in BUILT_IN if is_cheap_to_pad(model)])
def test_the_estimate_holds_for_a_program_that_depths_share(model):
    shape = Shape(19_717, 108_365, 500, 3)
    (run,) = Grid([model], [2], {"dropout": 0.5}, [0]).runs(warn=False)
    batch = Batch((with_metric(run, shape.task),), (), False, None, shared_depth=16)
    group = DeviceGroup((jax.devices()[0],))
    data = placeholders.data_shapes(shape, group, "float32", "auto")
    compiled = Programs(shape, Execution()).measured_bytes(batch, data)
    assert compiled <= Estimates(shape, Execution(), group).of(batch) <= 1.5 * compiled


def test_workers_on_one_accelerator_share_its_memory(caplog):
    runs = Grid(["gcn"], [4], {"width": 128}, range(8)).runs()
    card = Hardware.of("gpu", jax.devices()[:1], 6 * 10**9, 1, None)

    def plan(workers):
        how = Execution("seeds", "segment_sum", workers=workers)
        made = make_plan(runs, ARXIV, how, card)
        assert made.workers * max(batch.bytes for batch in made.batches) <= card.budget
        return made.workers, len(made.batches)

    (_, alone), (workers, shared) = plan(1), plan(2)
    assert workers == 2 and shared > alone and not caplog.text
    assert plan(8)[0] < 8 and "of the 8 workers" in caplog.text


def test_a_batch_that_runs_out_of_memory_is_split(monkeypatch, caplog):
    data, training = jgcn.load_dataset("csbm:nodes=100:features=8"), batches.Training
    how = {"num_seeds": 3, "epochs": 3, "width": 8, "workers": 1}

    def with_room_for(most):
        def start(program, *arguments):
            if program.size > most:
                raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
            return training(program, *arguments)

        monkeypatch.setattr(batches, "Training", start)
        return jgcn.run_sweep(data, "gcn", [2], batching="seeds", **how)

    expected, found = jgcn.run_sweep(data, "gcn", [2], **how), with_room_for(1)
    assert found.train_loss.tolist() == expected.train_loss.tolist()
    assert "A batch of 3 runs ran out of memory" in caplog.text
    assert set(with_room_for(0).status) == {"failed"}


def test_two_thousand_runs_are_planned_with_a_few_traces(monkeypatch):
    traced, trace = [], Estimates._traced
    monkeypatch.setattr(Estimates, "_traced", lambda *both: traced.append(1) or trace(*both))
    runs = Grid(["gcn"], [2], {}, range(2000)).runs()
    how = Execution("seeds", workers=1, memory_limit=100)
    (batch,) = make_plan(runs, Shape(2708, 13_264, 1433, 7), how).batches
    assert len(batch.runs) == 2000 and len(traced) <= 2 and batch.bytes > 2000 * 1433 * 64 * 4
