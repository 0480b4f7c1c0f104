"""Run an expression over the batch axis of a Dask array, in worker processes.

Run ``python -m examples.with_dask``.
"""

import os
from typing import Any

import dask.array as da
import numpy as np
from dask.distributed import Client
from numpy.typing import NDArray

import shadowref as sr


def stem(images: NDArray[Any], bias: NDArray[Any]) -> sr.Exp:
    active = sr.op.relu(sr.broadcast(bias, images.shape, dimcast=1) + images)
    return sr.pool(sr.pad(active, 1), "maximum", ksize=3, kstride=2)


def over_the_batch(images: da.Array, bias: NDArray[Any]) -> da.Array:
    # Building an expression computes nothing, so it can say what Dask has to be told.
    one = stem(np.empty((1, *images.shape[1:]), images.dtype), bias)
    return images.rechunk(dict.fromkeys(range(1, images.ndim), -1)).map_blocks(
        lambda block: stem(block, bias).numpy(),
        chunks=(images.chunks[0], *one.shape[1:]),
        meta=np.empty((0,) * one.ndim, one.dtype),
    )


def main() -> None:
    rng = np.random.default_rng(0)
    images = rng.normal(size=(50, 8, 64, 64)).astype(np.float32)
    bias = rng.normal(size=8).astype(np.float32)
    workers = min(len(os.sched_getaffinity(0)), 4)
    with Client(n_workers=workers, threads_per_worker=1, dashboard_address=None) as c:
        c.run(sr.set_num_threads, 1)  # Dask already runs a task on every core
        pooled = over_the_batch(da.from_array(images, chunks=(8, 4, 32, -1)), bias)
        same = np.array_equal(pooled.compute(), stem(images, bias).numpy())
        threads = list(c.run(sr.get_num_threads).values())
        elsewhere = os.getpid() not in c.run(os.getpid).values()
    print(f"{pooled.shape} in other processes: {elsewhere}; the same bits: {same}")
    print(f"threads in each worker: {threads}")


if __name__ == "__main__":
    main()
