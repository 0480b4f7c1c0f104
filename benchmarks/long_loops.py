"""How the cost of a recurrent network's gradient grows with its steps."""

import multiprocessing
import resource
import time

import numpy as np

import shadowref as sr

STEPS = 160, 1_600, 16_000


def measure(steps: int) -> list[float]:
    """Return the seconds to build, to plan and run, and to run again; and the MB."""
    x = sr.Tensor(np.ones((steps, 8, 32), np.float32))
    w, h, states = sr.Tensor.full((32, 32), 0.01), sr.Tensor.zeros((8, 32)), []
    sr.grad((sr.op.tanh(h @ w) ** 2).sum(), w).eval()  # which imports the kernels
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    times = [time.perf_counter()]
    for t in range(steps):
        states.append(h := sr.op.tanh(x[t] + h @ w))
    loss = (sr.stack(states) ** 2).sum()
    gradients = sr.grad(loss, [w, x])
    for _ in range(2):
        times.append(time.perf_counter())
        sr.evaluate(loss, gradients)
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return [*np.diff([*times, time.perf_counter()]), grown / 2**10]


def main() -> None:
    print("| steps | building | first evaluation | each later one | MB |")
    print("|---|---|---|---|---|")
    for steps in STEPS:  # each in a fresh process, for the sake of its peak memory
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            figures = pool.apply(measure, [steps])
        print(f"| {steps:,} |", *(f"{figure:.3g} |" for figure in figures))


if __name__ == "__main__":
    main()
