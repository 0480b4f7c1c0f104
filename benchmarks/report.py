"""Turning measurements into a table and a plot."""

import statistics
from pathlib import Path
from typing import Any

from benchmarks.libraries import PEERS
from benchmarks.limits import Limits

Row = dict[str, Any]


def summarised(name: str, results: dict[str, Any], machine: Limits) -> Row:
    """Add the ratios. Each is a peer's time over ours, so higher is better."""
    ours = results["shadowref"]
    times = {library: result["seconds"] for library, result in results.items()}
    fastest = min(times[peer] for peer in PEERS if peer in times)
    best = times.get("sr.compile", ours["seconds"])
    moved = ours["input_bytes"] + ours["output_bytes"]
    return {
        "workload": name,
        "ratio": fastest / ours["seconds"],
        "ratio_with_compile": min(fastest, times.get("compile", fastest))
        / ours["seconds"],
        "ratio_without_spares": fastest / times.get("no-spares", ours["seconds"]),
        "ratio_replayed": fastest / times.get("sr.compile", ours["seconds"]),
        "ratio_to_engines": _ratio_to_engines(times),
        "share_of_bandwidth": moved / ours["seconds"] / machine.bandwidth,
        "share_of_peak": results.get("torch", {}).get("operations", 0)
        / best
        / machine.operations,
        "memcpy_bytes_per_second": machine.bandwidth,
        "peak_operations_per_second": machine.operations,
        "libraries": results,
    }


def _ratio_to_engines(times: dict[str, float]) -> float | None:
    """Compare a replay with the faster inference engine, where one has run."""
    engines = [times[name] for name in ("onnx", "openvino") if name in times]
    ours = times.get("sr.compile", times["shadowref"])
    return min(engines) / ours if engines else None


def header(libraries: list[str]) -> str:
    names = [
        "workload",
        "ratio",
        *libraries,
        "bandwidth",
        "peak",
        "extra MB",
        "first call",
    ]
    return f"| {' | '.join(names)} |\n{'|---' * len(names)}|"


def line(row: Row, libraries: list[str]) -> str:
    """Write one row of a Markdown table. Times are in milliseconds."""
    results = row["libraries"]
    cells = [
        row["workload"].replace("*", r"\*"),
        f"{row['ratio']:.2f}",
        *(
            _ms(results[name]["seconds"]) if name in results else ""
            for name in libraries
        ),
        f"{row['share_of_bandwidth']:.0%}",
        f"{row['share_of_peak']:.0%}" if row["share_of_peak"] else "",
        f"{results['shadowref']['extra_bytes'] / 1e6:.1f}",
        _ms(results["shadowref"]["first_call"]),
    ]
    return f"| {' | '.join(cells)} |"


def first_calls(rows: list[Row], libraries: list[str]) -> str:
    """Tabulate each library's first call, in which it plans, traces or compiles."""
    table = [["workload", *libraries], ["---"] * (1 + len(libraries))]
    for row in rows:
        times = {name: _ms(one["first_call"]) for name, one in row["libraries"].items()}
        table.append([row["workload"], *(times.get(name, "") for name in libraries)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in table)


def _ms(seconds: float) -> str:
    return f"{1e3 * seconds:.3g}" if seconds < 1 else f"{1e3 * seconds:.0f}"


def conclusion(rows: list[Row], libraries: list[str]) -> str:
    keys = {"ratio": "Against the fastest peer"}
    if "compile" in libraries:
        keys["ratio_with_compile"] = "With torch.compile as a peer"
    if "no-spares" in libraries:
        keys["ratio_without_spares"] = "Against the fastest peer, with no spare memory"
    if "sr.compile" in libraries:
        keys["ratio_replayed"] = "Against the fastest peer, under sr.compile"
    if any(row["ratio_to_engines"] for row in rows):
        keys["ratio_to_engines"] = "Against the faster engine, under sr.compile"
    ratios = {key: [row[key] for row in rows if row[key]] for key in keys}
    peak = max(row["peak_operations_per_second"] for row in rows) / 1e9
    bandwidth = max(row["memcpy_bytes_per_second"] for row in rows) / 1e9
    machine = f"The limits: {peak:.0f} GFLOP/s in float32, {bandwidth:.0f} GB/s\n"
    return machine + "\n".join(
        f"{title}: geometric mean "
        f"{statistics.geometric_mean(ratios[key]):.2f}, "
        f"lowest {min(ratios[key]):.2f}"
        for key, title in keys.items()
    )


def plot(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure  # only the parent process needs it

    figure = Figure(figsize=(9, 1 + 0.3 * len(rows)), layout="constrained")
    axes, ratios = figure.subplots(), [row["ratio"] for row in rows]
    colours = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in ratios]
    names = [row["workload"] for row in rows]
    bars = axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlim(min(*ratios, 1) / 1.4, max(*ratios, 1) * 1.4)
    axes.set_xlabel("the fastest peer's time over shadowref's")
    axes.invert_yaxis()
    figure.savefig(path)
