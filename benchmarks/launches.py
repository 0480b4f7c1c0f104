"""What the host spends on each launch of a replay on ``"cuda"``. It needs no GPU."""

import timeit
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np

import shadowref as sr
from benchmarks.small import network, step_in_shadowref
from shadowref.backends.cuda import runner
from shadowref.backends.cuda.machine import GpuMachine

_CALLS, _ROUNDS = 200, 7


class IdleDevice:
    """Counts launches and products, and does nothing."""

    name = "cuda"

    def __init__(self) -> None:
        self.blas, self.launches, self._end = self, 0, 2**32

    def allocate(self, size: int) -> Any:
        self._end += size + -size % 256
        return SimpleNamespace(address=self._end - size - -size % 256)

    def upload(self, address: int, array: Any) -> None:
        pass

    def download(self, array: Any, address: int) -> None:
        array.fill(0)

    def compile(self, source: str) -> str:
        return source

    def launch(self, *_: Any) -> None:
        self.launches += 1

    gemm = launch

    def multiplies(self, *_: Any) -> bool:
        return True


def host_time() -> str:
    """Replay the convnet's training step, and describe the time for each launch."""
    device = IdleDevice()
    machine = GpuMachine(device)
    with mock.patch.dict(vars(runner), machine=lambda: machine):
        arrays = [sr.Tensor(a).to("cuda") for a in network(8, np.random.default_rng(0))]
        step = sr.compile(lambda *tensors: step_in_shadowref(sr, *tensors))
        step(*arrays)
        launches = device.launches
        times = timeit.repeat(lambda: step(*arrays), number=_CALLS, repeat=_ROUNDS)
    each = 1e6 * min(times) / _CALLS / launches
    return f'Replayed on "cuda": {each:.1f} µs of host time a launch, over {launches}'


if __name__ == "__main__":
    print(host_time())
