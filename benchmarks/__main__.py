"""Runs the benchmarks and prints their tables as Markdown. Run nothing else meanwhile."""

import argparse
import importlib
import importlib.metadata
import os
import sys
import tempfile

from benchmarks.processes import CORES, ON_GPU, processor

PARTS = {
    "losses": "peers.check_losses",
    "small": "peers.small_epochs",
    "command": "peers.whole_command",
    "arxiv": "peers.large_epochs",
    "tuned": "tuned.epochs",
    "batching": "scaling.batching",
    "widths": "scaling.widths",
    "growth": "scaling.growth",
    "compilation": "scaling.compilation",
    "star": "scaling.star",
}
COMMANDS = {
    "accelerator": "accelerator.command",
    "fit": "fit.scores",
    "honesty": "honesty.scores",
    "relations": "relations.command",
    "large": "large.command",
    "predictor": "predictor.command",
    "tasks": "tasks.command",
    "portfolio": "fit.portfolio",
    "diagnosis": "diagnosis.scores",
}


def main() -> None:
    if module := COMMANDS.get("".join(sys.argv[1:2])):
        sys.exit(importlib.import_module(f"benchmarks.{module}").main(sys.argv[2:]))
    epilog = (
        "`python -m benchmarks accelerator` checks and times a GPU or TPU, `fit` scores "
        "`jgcn fit`, `honesty` tests the scores that it expects, `portfolio` orders its "
        "candidates, `relations` takes graphs with direction and types, `large` millions of "
        "nodes and a thousand layers, `predictor` a saved one's latency and explanations, "
        "`tasks` links and whole graphs, and `diagnosis` tests the verdicts. Each has a --help."
    )
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, epilog=epilog)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--rounds", type=int, default=3, help="how often each side is measured")
    parser.add_argument("--data_dir", help="where the data sets are, or are downloaded to")
    arguments = parser.parse_args()
    if set(arguments.parts) - set(PARTS) or arguments.rounds < 1:
        parser.error(f"give at least one round, and parts out of: {', '.join(PARTS)}")
    if arguments.data_dir:
        os.environ["JGCN_DATA_DIR"] = arguments.data_dir
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The sides take turns on one GPU.
    try:
        packages = ("jax", "torch", "torch_geometric")
        versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    except importlib.metadata.PackageNotFoundError as error:
        parser.error(f"{error.name} is missing: install the extra `bench`")
    print(f"{len(CORES)} cores of {processor()}{', and a GPU' * ON_GPU}; {versions}")
    with tempfile.TemporaryDirectory() as folder:
        for part in arguments.parts or PARTS:
            module, function = PARTS[part].split(".")
            getattr(importlib.import_module(f"benchmarks.{module}"), function)(
                folder, arguments.rounds
            )


if __name__ == "__main__":
    main()
