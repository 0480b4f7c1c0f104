"""A user's own CUDA kernel, on the simulator."""

import numpy as np
import pytest

import shadowref as sr

SHUFFLES = """
__global__ void shuffles(const float* x, float* out, int distance) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[3 * i] = __shfl_down_sync(~0u, x[i], distance);
    out[3 * i + 1] = __shfl_xor_sync(~0u, x[i], distance);
    out[3 * i + 2] = __shfl_sync(~0u, x[i], distance);
}
"""


def test_each_shuffle_reads_the_lane_that_cuda_defines():
    x, out = np.arange(512, dtype=np.float32), np.zeros((512, 3), np.float32)
    sr.simulate_cuda(SHUFFLES, 2, x, out, 5)
    i = np.arange(512)
    down = np.where(i % 32 + 5 < 32, i + 5, i)
    assert np.array_equal(out.T, [down, i ^ 5, i // 32 * 32 + 5])


def test_every_thread_of_every_block_runs():
    total = np.zeros(1, np.int32)
    sr.simulate_cuda("__global__ void f(int* n) { atomicAdd(n, 1); }", 3, total)
    assert total == 3 * 256


def test_a_declaration_may_have_bounds_and_comments():
    x = np.zeros(256, np.float32)
    source = """/* __global__ void old() */
    extern "C" __global__ void __launch_bounds__(256, 2) f(const float* a, float* b) {
        b[threadIdx.x] = a[threadIdx.x] + rsqrtf(min(threadIdx.x + 1, 4));
    }"""
    sr.simulate_cuda(source, 1, x, x)
    assert (x[0], x[-1]) == (1, 0.5)


def test_reading_what_thread_0_shares_needs_a_barrier():
    x = np.zeros(256, np.int32)
    body = "__shared__ int s; if (!threadIdx.x) s = 7; x[threadIdx.x] = s;"
    sr.simulate_cuda(f"__global__ void f(int* x) {{ {body} }}", 1, x)
    assert (x != 7).any()


def test_a_barrier_that_some_threads_miss_is_reported():
    with pytest.raises(sr.BackendError, match="f would hang"):
        sr.simulate_cuda("__global__ void f() { if (threadIdx.x) __syncthreads(); }", 1)


X = np.zeros(8, np.float32)
WRITES = "__global__ void f(float* x) { *x = 1; }"


@pytest.mark.parametrize(
    ("source", "argument", "error", "words"),
    [
        ("void f() {}", X, ValueError, "one __global__ void function, and has 0"),
        (WRITES, X[::2], TypeError, "argument 0 must be"),
        (WRITES.replace("*x", "*x = x[8]"), X, IndexError, "f wrote past argument 0"),
        (WRITES.replace("*x", "x[-999]"), X, IndexError, "f wrote before argument 0"),
        (WRITES, [0.0], TypeError, "argument 0 must be"),
        (WRITES, X.astype(float), sr.BackendError, r"double ?\*"),
        (WRITES, np.frombuffer(bytes(4), "f4"), sr.BackendError, "const float"),
        (f"\n{WRITES.replace('1', 'y')}", X, sr.BackendError, "f:2:"),
    ],
)
def test_a_mistake_is_named(source, argument, error, words):
    with pytest.raises(error, match=words):
        sr.simulate_cuda(source, 1, argument)
    assert not X.any()
