"""The usual NVIDIA cards by their nominal figures, which XLA needs to compile for them."""

from typing import NamedTuple


class Card(NamedTuple):
    capability: tuple[int, int]
    multiprocessors: int
    gigabytes: float
    gigabytes_per_second: int
    cache_mebibytes: int
    gigahertz: float


CARDS = {
    "t4": Card((7, 5), 40, 15.6, 320, 4, 1.59),
    "a10g": Card((8, 6), 80, 23.6, 600, 6, 1.71),
    "l4": Card((8, 9), 58, 23.6, 300, 48, 2.04),
    "rtx4090": Card((8, 9), 128, 25.2, 1008, 72, 2.52),
    "l40s": Card((8, 9), 142, 47.6, 864, 96, 2.52),
    "a100": Card((8, 0), 108, 42.3, 1555, 40, 1.41),
    "a100-80gb": Card((8, 0), 108, 85.0, 2039, 40, 1.41),
    "h100": Card((9, 0), 132, 85.0, 3352, 50, 1.98),
    "h200": Card((9, 0), 132, 150.0, 4800, 50, 1.98),
    "b200": Card((10, 0), 148, 191.0, 7700, 126, 1.96),
}
# A multiprocessor's threads and float32 units, and the KiB of shared memory that a block may take.
_MULTIPROCESSORS = {
    (7, 5): (1024, 64, 64),
    (8, 0): (2048, 64, 163),
    (8, 6): (1536, 128, 99),
    (8, 9): (1536, 128, 99),
    (9, 0): (2048, 128, 227),
    (10, 0): (2048, 128, 227),
}


def description(name: str) -> str:
    """The card as the text of XLA's `GpuTargetConfigProto`."""
    card = CARDS[name]
    threads, units, shared = _MULTIPROCESSORS[card.capability]
    figures = {
        "cuda_compute_capability": "{{ major: {} minor: {} }}".format(*card.capability),
        "core_count": card.multiprocessors,
        "clock_rate_ghz": card.gigahertz,
        "device_memory_size": int(card.gigabytes * 1e9),
        "memory_bandwidth": card.gigabytes_per_second * 10**9,
        "l2_cache_size": card.cache_mebibytes << 20,
        "fpus_per_core": units,
        "threads_per_core_limit": threads,
        "threads_per_block_limit": 1024,
        "threads_per_warp": 32,
        "shared_memory_per_block": 48 << 10,
        "shared_memory_per_block_optin": shared << 10,
        "shared_memory_per_core": shared << 10,
        "registers_per_core_limit": 1 << 16,
        "registers_per_block_limit": 1 << 16,
        "block_dim_limit_x": 2**31 - 1,
        "block_dim_limit_y": 2**16 - 1,
        "block_dim_limit_z": 2**16 - 1,
    }
    fields = " ".join(f"{key}: {value}" for key, value in figures.items())
    return (
        f'gpu_device_info {{ {fields} }} platform_name: "CUDA" '
        f'device_description_str: "NVIDIA {name.upper()}" dnn_version_info {{ major: 9 minor: 10 }}'
    )
