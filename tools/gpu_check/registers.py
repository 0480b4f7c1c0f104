"""Ask ptxas whether the benchmark's kernels spill. This needs nvcc, but no GPU."""

import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import shadowref as sr
from shadowref.backends.cuda.nvcc import OPTIONS, find_nvcc
from shadowref.backends.cuda.source import sources_of
from tools.gpu_check import stand_in
from tools.gpu_check.report import Row
from tools.gpu_check.workload import Workload, as_list
from tools.gpu_check.workloads import with_the_same_kernels

#: The size of one machine instruction, from compute capability 7.0 on.
_INSTRUCTION_BYTES = 16
#: A tile gives up registers so that two blocks fit on a multiprocessor. That is faster
#: even if it then spills a few bytes, which misses the target but is no failure. The
#: allowance covers every kernel of a workload that has such a tile.
_SMALL_SPILL = 64


def inspect(workload: Workload) -> Row:
    inputs = workload.inputs("cpu")
    if workload.in_place:  # on an expression, `+=` would be refused
        e = inputs[0] + inputs[1] @ inputs[2]
    else:
        e = workload.ours(sr, *inputs)
    modules = [text for text in sources_of(as_list(e)) if "__global__" in text]
    if not modules:
        return Row("registers", workload.name, "ok", "cuBLAS")
    with tempfile.TemporaryDirectory() as folder:
        reports, lengths = zip(
            *(compiled(m, Path(folder)) for m in modules), strict=True
        )
    report = "".join(reports)
    registers = [int(n) for n in re.findall(r"Used (\d+) registers", report)]
    local = max(map(int, re.findall(r"(\d+) bytes stack frame", report)))
    detail = f"at most {max(registers, default=0)} registers, {local} bytes local"
    detail += f", {max(lengths)} instructions long"
    status = "FAIL" if local or not registers else "ok"
    if 0 < local <= _SMALL_SPILL and any("bounds__(BLOCK, 2)" in m for m in modules):
        status = "MISS"
    return Row("registers", workload.name, status, detail)


def compiled(source: str, folder: Path) -> tuple[str, int]:
    """Return the assembler's report, and the instructions in the longest kernel."""
    (folder / "kernel.cu").write_text(source)
    command = [
        stand_in.real_nvcc() or find_nvcc(),
        *OPTIONS,
        "--cubin",
        "-arch=sm_90",
        "-Xptxas=-v",
        "kernel.cu",
    ]
    report = _run(command, folder).stderr
    sections = _run(["size", "-A", "kernel.cubin"], folder).stdout
    code = re.findall(r"^\.text\.\w+ +(\d+)", sections, re.MULTILINE)
    return report, max(map(int, code)) // _INSTRUCTION_BYTES


def _run(command: list[str], folder: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, check=True
    )


def main() -> None:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for row in pool.map(inspect, with_the_same_kernels()):
            row.emit()


if __name__ == "__main__":
    main()
