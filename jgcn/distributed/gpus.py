"""The host's NVIDIA cards, as they are known before JAX starts on them."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence

from jgcn.common.errors import InputError


def visible() -> list[str]:
    """A name for each card that this process may use. Those of other hosts' cards differ."""
    program = shutil.which("nvidia-smi")
    listing = program and subprocess.run([program, "-L"], capture_output=True, text=True).stdout
    cards = re.findall(r"UUID: (GPU-[\w-]+)", listing or "")
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is None or not cards:
        return cards
    numbered = {str(number): card for number, card in enumerate(cards)}
    names = [name.strip() for name in chosen.split(",")]
    return [numbered.get(n, n) for n in names if n in numbered or n.startswith(("GPU-", "MIG-"))]


def own_share(seen: Sequence[Sequence[str]], process: int) -> list[int]:
    """Which of its cards a process takes, given those that each process of the job sees."""
    cards = seen[process]
    sharing = [other for other, own in enumerate(seen) if own == cards]
    if len(sharing) > len(cards) > 0:
        raise InputError(
            f"{len(sharing)} processes share {len(cards)} GPU{'s' * (len(cards) > 1)}. Start at "
            "most one process for each."
        )
    rank, count = sharing.index(process), len(sharing)
    return list(range(len(cards) * rank // count, len(cards) * (rank + 1) // count))
