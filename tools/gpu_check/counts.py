"""Count the work that each benchmark kernel does for one element of its output.

The simulator counts the loads and index divisions that the source asks for, so that
needs no GPU. Executed machine instructions come from NVIDIA's profiler, which does.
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
from tools.gpu_check.report import SIMULATED, Row
from tools.gpu_check.workload import SMALL
from tools.gpu_check.workloads import workloads

WORKLOADS = [workload for workload in workloads(SMALL) if workload.kind != "compute"]
#: The lines of prelude.cu to count. A load of 16 bytes counts once.
_COUNTED = {
    "return data[i];": "loads",
    "return *reinterpret_cast<const Pack<T, N>*>(data + i);": "loads",
    "return (high + Count(n)) >> shift;": "divisions",
}
_MARK = "launches: "


class Counting(SimulatedDevice):
    """Compiles a counter into each of the counted lines."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()

    def compile(self, source: str) -> Any:
        for line, name in _COUNTED.items():
            assert line in source, f"prelude.cu no longer has {line!r}"
            source = source.replace(line, f"{{ ++{name}; {line} }}")
        return super().compile(f"long loads, divisions;\n{source}")

    def launch(self, module: Any, kernel: str, arguments: bytes, blocks: int) -> None:
        super().launch(module, kernel, arguments, blocks)
        for name in dict.fromkeys(_COUNTED.values()):
            counter = ctypes.c_long.in_dll(module.library, name)
            self.counts[name] += counter.value
            counter.value = 0


def simulated(number: int) -> tuple[int, dict[str, float]]:
    """Return a workload's number of outputs, and its counts for each."""
    workload, device = WORKLOADS[number], Counting()
    e = workload.ours(sr, *workload.inputs("cpu"))
    run_program(
        GpuMachine(device), [e], [sr.Tensor.empty(e.shape, e.dtype)], are_fresh=False
    )
    return e.size, {name: count / e.size for name, count in device.counts.items()}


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


def main() -> None:
    with ProcessPoolExecutor() as pool:
        counted = list(pool.map(simulated, range(len(WORKLOADS))))
    profiler = "--with-gpu" in sys.argv and not SIMULATED and find_tool("ncu")
    instructions = executed(profiler) if profiler else {}
    for number, (outputs, figures) in enumerate(counted):
        if instructions:
            figures["instructions"] = instructions[number] / outputs
        detail = ", ".join(f"{value:.2f} {name}" for name, value in figures.items())
        Row("counts", WORKLOADS[number].name, "ok", detail, figures).emit()
    if not instructions:
        why = "needs a GPU, ncu, and leave to read the GPU's counters"
        Row("counts", "executed instructions", "not run", why).emit()


if __name__ == "__main__":
    run_for_the_profiler() if "--profiled" in sys.argv else main()
