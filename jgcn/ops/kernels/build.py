"""How the kernels are compiled. `setup.py` runs this file too, so it imports no part of jgcn."""

import os
import shlex
import subprocess
import sys
import tempfile
import zlib
from importlib.util import find_spec
from pathlib import Path

SOURCE = Path(__file__).with_name("kernels.cc")


def source_checksum() -> int:
    return zlib.crc32(b"".join(map(Path.read_bytes, [SOURCE, *sorted(SOURCE.parent.glob("*.h"))])))


def compiler_flags() -> list[str]:
    """No `-march`: the kernels pick their instruction set when they run."""
    jaxlib = find_spec("jaxlib")
    folders = (jaxlib and jaxlib.submodule_search_locations) or []
    return [
        *("-std=c++17", "-O2", "-g0", "-w", "-ffp-contract=fast", "-fvisibility=hidden"),
        "-fno-schedule-insns",  # On Arm, GCC would load so early that a tile's sums spill.
        f"-DJGCN_SOURCE_CHECKSUM={source_checksum()}u",
        *(f"-I{folder}/include" for folder in folders),
    ]


def compile_to(library: Path) -> None:
    """Compiles the kernels with `$CXX`, or else `c++`. The file appears whole or not at all."""
    library.parent.mkdir(parents=True, exist_ok=True)
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    link = ["-shared", "-fPIC"] + ([] if sys.platform == "darwin" else ["-pthread"])
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        output = Path(scratch, library.name)
        command = [*compiler, *compiler_flags(), *link, str(SOURCE), "-o", str(output)]
        subprocess.run(command, check=True, capture_output=True)
        output.replace(library)
