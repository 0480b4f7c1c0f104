"""Count the work that each benchmark kernel does.

The simulator counts the loads, index divisions and multiply-adds that the source asks
for, so that needs no GPU. Executed machine instructions come from NVIDIA's profiler.
"""

import csv
import ctypes
import subprocess
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import shadowref as sr
from shadowref.backends.cuda import runner
from shadowref.backends.cuda.device import WARP
from shadowref.backends.cuda.machine import GpuMachine
from shadowref.backends.cuda.nvcc import find_tool
from shadowref.backends.cuda.sim.runner import SimulatedDevice
from shadowref.backends.evaluation import run_program
from tools.gpu_check.layers import layers
from tools.gpu_check.report import Row
from tools.gpu_check.stand_in import SIMULATED
from tools.gpu_check.workload import LARGE, SMALL, Workload, as_list
from tools.gpu_check.workloads import workloads

_LAYERS = layers(LARGE)
_OF_LAYERS = {workload.name for workload in _LAYERS}
WORKLOADS = [
    *(w for w in workloads(SMALL) if w.kind != "compute" and w.name not in _OF_LAYERS),
    *_LAYERS,
]
#: The lines to count, which are in prelude.cu and tile.cu. A load of 16 bytes is one.
_COUNTED = {
    "return data[i];": "loads",
    "return *reinterpret_cast<const Pack<T, N>*>(data + i);": "loads",
    "return (high + Count(n)) >> shift;": "divisions",
    "return fmaf(a, b, c);": "multiply_adds",
    "return packs[term][place];": "shared_loads",
}
_COUNTERS = list(dict.fromkeys(_COUNTED.values()))
#: An H100 has this many multiprocessors.
LEAST_BLOCKS, LEAST_USEFUL, MOST_SHARED_LOADS = 132, 0.7, 0.3
_MARK = "launches: "


class Counting(SimulatedDevice):
    """Compiles a counter into each of the counted lines, and counts each launch."""

    def __init__(self) -> None:
        super().__init__()
        self.launches: list[Counter[str]] = []

    def compile(self, source: str) -> Any:
        for line, name in _COUNTED.items():
            is_due = name != "shared_loads" or " Panel {" in source
            assert (line in source) == is_due, f"the source no longer has {line!r}"
            source = source.replace(line, f"return ++{name}, {line[len('return ') :]}")
        return super().compile(f"long {', '.join(_COUNTERS)};\n{source}")

    def launch(self, module: Any, kernel: str, arguments: bytes, blocks: int) -> None:
        super().launch(module, kernel, arguments, blocks)
        self.launches.append(Counter(blocks=blocks))
        for name in _COUNTERS:
            counter = ctypes.c_long.in_dll(module.library, name)
            self.launches[-1][name], counter.value = counter.value, 0


def simulated(number: int) -> tuple[int, dict[str, float]]:
    """Return a workload's multiply-adds, or else outputs, and its figures for each."""
    workload, device = WORKLOADS[number], Counting()
    roots = as_list(workload.ours(sr, *workload.inputs("cpu")))
    outs = [sr.Tensor.empty(e.shape, e.dtype) for e in roots]
    run_program(GpuMachine(device), roots, outs, are_fresh=True)
    total: Counter[str] = sum(device.launches, Counter())
    busiest = max(device.launches, key=lambda one: one["loads"] + one["multiply_adds"])
    figures: dict[str, float] = {"launches": len(device.launches)}
    if workload.name in _OF_LAYERS:
        figures["blocks"] = busiest["blocks"]
    if needed := workload.multiply_adds:
        # A kernel that skips the padding does fewer than the definition counts.
        figures["useful"] = min(needed / total["multiply_adds"], 1)
    names = ["loads", "divisions", *["shared_loads"] * bool(needed)]
    each = total["multiply_adds"] if needed else roots[0].size
    return each, figures | {name: total[name] / each for name in names}


def row_of(workload: Workload, figures: dict[str, float]) -> Row:
    """Counts do not vary, so a missed target is a failure."""
    is_met = (
        figures.get("blocks", LEAST_BLOCKS) >= LEAST_BLOCKS
        and figures.get("useful", 1) > LEAST_USEFUL
        and figures.get("shared_loads", 0) <= MOST_SHARED_LOADS
    )
    detail = ", ".join(f"{value:.4g} {name}" for name, value in figures.items())
    detail += " for each " + ("multiply-add" if workload.multiply_adds else "output")
    return Row("counts", workload.name, "ok" if is_met else "FAIL", detail, figures)


def run_for_the_profiler() -> None:
    """Run each workload once, and print which workload each launch belongs to."""
    device: Any = runner.machine().device
    launch, libcuda = device.launch, ctypes.CDLL("libcuda.so.1")
    for number, workload in enumerate(WORKLOADS):
        inputs = workload.inputs("cuda")

        def profiled(*arguments: Any, number: int = number) -> None:
            with device.current():
                libcuda.cuProfilerStart()
                launch(*arguments)
                libcuda.cuProfilerStop()
            print(f"{_MARK}{number}", flush=True)

        device.launch = profiled
        workload.run(inputs)
        device.launch = launch


def executed(profiler: str) -> dict[int, float]:
    """Count each workload's instructions. A lane that sits out a branch counts."""
    command = [profiler, "--clock-control=none", "--profile-from-start=off", "--csv"]
    command += ["--metrics=smsp__inst_executed.sum", "--print-units=base"]
    command += [sys.executable, "-m", "tools.gpu_check.counts", "--profiled"]
    done = subprocess.run(command, capture_output=True, text=True)
    if "ERR_NVGPUCTRPERM" in done.stdout + done.stderr:  # as in most containers
        return {}
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    lines = done.stdout.splitlines()
    owners = [int(line.removeprefix(_MARK)) for line in lines if line.startswith(_MARK)]
    launches = csv.DictReader(line for line in lines if line.startswith('"'))
    totals: dict[int, float] = defaultdict(float)
    for owner, launch in zip(owners, launches, strict=True):
        totals[owner] += WARP * float(launch["Metric Value"].replace(",", ""))
    return totals


def main() -> int:
    with ProcessPoolExecutor() as pool:
        counted = list(pool.map(simulated, range(len(WORKLOADS))))
    profiler = "--with-gpu" in sys.argv and not SIMULATED and find_tool("ncu")
    instructions = executed(profiler) if profiler else {}
    rows = []
    for number, (each, figures) in enumerate(counted):
        if number in instructions:  # and cuBLAS has not done the work
            figures["instructions"] = instructions[number] / each
        rows.append(row_of(WORKLOADS[number], figures))
        rows[-1].emit()
    if not instructions:
        why = "needs a GPU, ncu, and leave to read the GPU's counters"
        Row("counts", "executed instructions", "not run", why).emit()
    return any(row.status == "FAIL" for row in rows)


if __name__ == "__main__":
    sys.exit(run_for_the_profiler() if "--profiled" in sys.argv else main())
