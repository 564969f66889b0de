"""Prints the results as Markdown, with each goal beside its figure."""

from collections.abc import Mapping
from typing import Any

from benchmarks.accelerator.steps import LARGE
from benchmarks.processes import print_table, spread

Results = Mapping[str, Mapping[str, Any]]

TRAFFIC = (
    "The floor is traffic / copy bandwidth, where traffic = 4 bytes × (entries × (width + 2) + "
    "nodes × (width + 1)): each entry reads its value, its column and a row of X, and each row "
    "reads its start and writes its sum. Where a cache holds rows of X, a product can beat it."
)
_CASES = {
    "sweep": "Cora-shaped, 40 runs",
    "gcn": "arxiv-shaped, GCN, depth 4",
    "dgcn": "arxiv-shaped, DGCN, depth 12",
    "hops": "arxiv-shaped, the plain DGCN, depth 12, on hops",
    "partitions": "arxiv-shaped, GCNII, depth 8, in 8 partitions",
}


def print_tables(results: Results) -> None:
    done = {name: found for name, found in results.items() if found["status"] == "ok"}
    if device := done.get("device"):
        rate, call = spread([device["bandwidth"]], 1e9), spread([device["call_seconds"]], 1e-6)
        print(f"{device['kind']}: a copy moves {rate} GB/s, and a call takes at least {call} µs.")
        _checks(results)
        _products(results, device["bandwidth"])
        _training(done)
        _goals(done, device)
    rows = [
        [name, found["status"], " ".join(found.get("reason", "").replace("|", "/").split())[:120]]
        for name, found in results.items()
        if name not in done
    ]
    if rows:
        print_table("Wrong or not measured", ["step", "status", "reason"], rows)


def _checks(results: Results) -> None:
    rows = [
        [name, _error(found), f"{found['tolerance']:.0e}", found["status"]]
        for name, found in results.items()
        if name.startswith("check/") and "error" in found
    ]
    print_table("Against the CPU's numbers", ["check", "relative error", "limit", "status"], rows)


def _products(results: Results, bandwidth: float) -> None:
    rows = []
    for name, found in results.items():
        if name.startswith("product/") and "seconds" in found:
            floor = found["traffic_bytes"] / bandwidth
            times = [found[key] for key in ("least", "seconds", "most")]
            rows.append(
                [*name.split("/")[1:], spread(times, 1e-3), spread([floor], 1e-3)]
                + [f"{found['seconds'] / floor:.2f}", _cell(found, "compile_seconds")]
                + [_cell(found, "temporary_bytes", 1e6), _error(found)]
            )
    header = ["shape", "back end", "ms", "floor, ms", "over floor", "compile, s", "temporary MB"]
    print_table(f"One P·X. {TRAFFIC}", [*header, "error"], rows)


def _training(done: Results) -> None:
    times, memory = [], []
    for case, title in _CASES.items():
        ours, theirs = done.get(f"jgcn/{case}", {}), done.get(f"pyg/{case}", {})
        key, unit, label = ("seconds", 1, "s") if case == "sweep" else ("epoch_seconds", 1e-3, "ms")
        extra = spread([ours["first_seconds"] - ours["seconds"]]) if ours else "–"
        both = _cell(ours, key, unit), _cell(theirs, key, unit)
        times.append([f"{title}, {label}", *both, extra, ours.get("implementation", "–")])
        ratio = f"{ours['planned_bytes'] / ours['peak_bytes']:.2f}" if ours else "–"
        sizes = (_cell(ours, key, 1e6) for key in ("planned_bytes", "peak_bytes"))
        memory.append([title, *sizes, ratio, _cell(theirs, "peak_bytes", 1e6)])
    print_table(
        "A whole sweep, and an epoch. PyG's sweep is extrapolated from each configuration.",
        ["case", "jgcn", "PyG", "compiling and choosing, s", "back end"],
        times,
    )
    print_table(
        "Memory, MB. A peak includes compiling and choosing, and on a CPU the whole process.",
        ["case", "planned", "peak", "planned / peak", "PyG's peak"],
        memory,
    )


def _goals(done: Results, device: Mapping[str, Any]) -> None:
    def row(title: str, goal: str, figure: float | None, met: bool) -> list[str]:
        if figure is None:
            return [title, goal, "not measured", "–"]
        verdict = ("met" if met else "missed") if device["platform"] == "gpu" else "–"
        return [title, goal, f"{figure:.2f}×", verdict]

    rows = []
    for case, note, own, other, goal in (
        ("sweep", "", "seconds", "seconds", 10),
        ("sweep", ", with compiling", "first_seconds", "seconds", 10),
        ("gcn", ", an epoch", "epoch_seconds", "epoch_seconds", 2),
        ("dgcn", ", an epoch", "epoch_seconds", "epoch_seconds", 2),
    ):
        ours, theirs = done.get(f"jgcn/{case}"), done.get(f"pyg/{case}")
        lead = theirs[other] / ours[own] if ours and theirs else None
        rows.append(row(_CASES[case] + note, f"≥ {goal}× PyG", lead, (lead or 0) >= goal))
    gaps = {
        one: found["seconds"] * device["bandwidth"] / found["traffic_bytes"]
        for one in device["back_ends"]
        if (found := done.get(f"product/{LARGE}/{one}"))
    }
    best = min(gaps, key=gaps.__getitem__, default="any back end")
    gap = gaps.get(best)
    rows.append(row(f"arxiv-shaped, P·X by {best}", "≤ 1.5× the floor", gap, (gap or 0) <= 1.5))
    print_table("Goals, which are for a GPU", ["case", "goal", "measured", "verdict"], rows)


def _cell(found: Mapping[str, Any], key: str, unit: float = 1) -> str:
    return "–" if found.get(key) is None else spread([found[key]], unit)


def _error(found: Mapping[str, Any]) -> str:
    return "not finite" if found["error"] is None else f"{found['error']:.1e}"
