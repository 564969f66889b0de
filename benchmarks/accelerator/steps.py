"""What is measured on a device, and in which order."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

from benchmarks.accelerator import graphs
from benchmarks.peers import MODELS
from benchmarks.sides.job import Job

LARGE = "ogbn-arxiv"
_DENSE_UP_TO = 3_000


class Step(NamedTuple):
    """One measurement.

    Attributes:
        name: its key in the results. Those that begin with "check/" must pass.
        function: in this package.
        seconds: its time limit, several times what it should take.
        side: "device", "cpu" for JAX kept off the device, or "pyg".
        fresh: whether it needs a new process, for its peak memory and its time to compile.
        needs: a step that must have succeeded.
        skip: why it cannot be taken here.
    """

    name: str
    function: str
    arguments: tuple[Any, ...]
    seconds: float
    side: str = "device"
    fresh: bool = False
    needs: str | None = None
    skip: str | None = None


DEVICE = Step("device", "products.device", (), 120)


def steps(platform: str, back_ends: Sequence[str], folder: str) -> list[Step]:
    """The checks and the three goals come first. Neighbours on one side share a process."""
    small = platform == "cpu"

    def cora(models: Sequence[str], seeds: int, epochs: int) -> list[Job]:
        return [
            Job(folder, "cora", model, "plain", depth, 64, 0.5, epochs - 3, 3, seeds=seeds)
            for model in models
            for depth in (2, 8)
        ]

    def large(model: str, depth: int, family: str = "ogb", options: str = "") -> list[Job]:
        epochs = 2 if small else 27
        return [Job(folder, LARGE, model, family, depth, 128, 0.5, epochs, 3, options=options)]

    def checks(some: Sequence[str]) -> list[Step]:
        return [Step(f"check/product/{one}", "products.check", (one,), 45) for one in some]

    def products(some: Sequence[str], *names: str) -> list[Step]:
        return [
            Step(f"product/{name}/{one}", "products.product", (name, small, one), 45)
            for name in names
            for one in some
            if one != "dense" or graphs.shape(name, small).nodes <= _DENSE_UP_TO
        ]

    def short_sweep(models: Sequence[str], back_end: str) -> Step:
        name, arguments = f"check/sweep/{back_end}", (cora(models, 2, 8), small, back_end)
        return Step(name, "training.check", arguments, 90, needs=reference.name)

    def ours(case: str, seconds: float) -> Step:
        return Step(f"jgcn/{case}", "training.sweep", (cases[case], small), seconds, fresh=True)

    def theirs(case: str, epochs: int) -> Step:
        arguments = cases[case], small, 3 if small else epochs
        return Step(f"pyg/{case}", "peer.sweep", arguments, 75, "pyg", False, "export", no_peer)

    no_peer = "PyG does not run on a TPU" if platform == "tpu" else None
    if not no_peer and not (find_spec("torch") and find_spec("torch_geometric")):
        no_peer = "PyG is not installed"
    cases = {
        "sweep": cora(["gcn"], 20, 10) if small else cora(MODELS, 4, 200),
        "gcn": large("gcn", 4),
        "dgcn": large("dgcn", 12),
    }
    checked, jobs = ["gcn", "dgcn"], [job for own in cases.values() for job in own]
    cases["hops"] = large("dgcn", 12, "plain", ":batch_size=8192")  # These have no peer.
    cases["partitions"] = large("gcnii", 8, options=":partitions=8")
    reference = Step("check/cpu", "training.reference", (cora(checked, 2, 8), small), 120, "cpu")
    slow = ["deterministic"]  # To compile, and "auto" never picks it.
    quick, others = [one for one in back_ends if one not in slow], ("cora", "tolokers", "star")
    return [
        *checks(quick),
        *products(quick, LARGE),
        reference,
        Step("export", "training.export_for_peer", (jobs, small), 60, "cpu", skip=no_peer),
        ours("gcn", 100),
        short_sweep(checked, "auto"),
        theirs("gcn", 20),
        theirs("sweep", 50),
        theirs("dgcn", 10),
        ours("sweep", 200),
        *products(quick, *others),
        *checks(slow),
        ours("dgcn", 120),
        ours("hops", 90),
        ours("partitions", 120),
        *products(slow, LARGE, *others),
        *(short_sweep(checked[:1], one) for one in back_ends if not small or one == "gather"),
    ]
