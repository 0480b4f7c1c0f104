"""Launching the passes of a reduction. The kernels are in reduce.cu."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from shadowref.backends.cuda import sizes
from shadowref.backends.cuda.array import DeviceArray
from shadowref.backends.cuda.device import WARP
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.plans import Plan, in_memory
from shadowref.backends.cuda.structs import Divisor, Struct, number
from shadowref.core import DType, Number, Shape
from shadowref.core.dtypes import accumulator
from shadowref.core.indices import merged_axes, with_item

_SOURCE = Path(__file__).with_name("reduce.cu")

#: Gives the struct that a pass puts its results in: these partial ones, or the output.
Sink = Callable[[DeviceArray | None], Struct]


def value_sink(out: DeviceArray, scale: Number = 1, sign: int = 0) -> Sink:
    """Finish by scaling, then storing in ``out`` or adding to it with ``sign``."""
    return plan_sink(in_memory(out), scale, sign)


def plan_sink(target: Plan, scale: Number = 1, sign: int = 0) -> Sink:
    """Do the same for any plan that can be written."""
    total = accumulator(target.dtype)
    fields = {"out": target, "scale": number(scale, target.dtype, total), "sign": sign}
    return lambda partial: Struct(
        _SOURCE, "Sink", total, target, partial=partial, **fields
    )


class Reduction:
    """Folds plans with ``reducer``, whose first parameter is its results' dtype."""

    def __init__(self, gpu: Gpu, reducer: Struct, sink: Sink) -> None:
        self.gpu, self.reducer, self.sink = gpu, reducer, sink
        self.total: DType = reducer.parameters[0]

    def later_kernels(self) -> list[Struct]:
        """List the kernels of every pass but the first, with no values in them."""
        return self._both(in_memory(self.gpu.empty((0,), self.total)))

    def _both(self, src: Plan) -> list[Struct]:
        return [self._rows(src, None, 1, 1, 1, 1), self._columns(src, None, 1, 1, 1, 1)]

    def axis(self, src: Plan, outer: int, length: int, inner: int) -> None:
        """Fold the middle axis of ``(outer, length, inner)``."""
        self.finish(src, outer, length, inner, self._both(src) + self.later_kernels())

    def axes(self, src: Plan, shape: Shape, axes: tuple[int, ...]) -> None:
        """Fold some axes of ``shape``, from the last on."""
        family = self._both(src) + self.later_kernels()
        kept = math.prod(n for axis, n in enumerate(shape) if axis not in axes)
        shape, axes = merged_axes(shape, axes)
        if not (src.size and axes):
            return self.finish(src, kept, min(src.size, 1), 1, family)
        while (len(shape), axes) != (3, (0, 2)):
            last, partial = axes[-1], None
            outer, inner = math.prod(shape[:last]), math.prod(shape[last + 1 :])
            if len(axes) > 1:
                partial = self.gpu.empty((outer * inner,), self.total)
            self.finish(src, outer, shape[last], inner, family, into=partial)
            if partial is None:
                return None
            src = in_memory(partial)
            shape, axes = merged_axes(with_item(shape, last, 1), axes)
        return self._all_but_the_middle(src, shape, family)

    def _all_but_the_middle(
        self, src: Plan, shape: Shape, family: list[Struct]
    ) -> None:
        """Fold the first and last of three axes. Two passes do for that."""
        before, kept, after = shape
        if after >= WARP:
            runs = _count_runs(after, WARP * sizes.run_length)
            partial = self.gpu.empty((kept * before * runs,), self.total)
            kernel = self._rows(src, partial, before, kept, after, runs)
            self.gpu.launch(kernel, partial.size * WARP, family)
            self.finish(in_memory(partial), kept, before * runs, 1, family)
        else:  # rows too short for a warp: go down the columns first
            partial = self.gpu.empty((kept * after,), self.total)
            self.finish(src, 1, before, kept * after, family, into=partial)
            self.finish(in_memory(partial), kept, after, 1, family)

    def finish(
        self,
        src: Plan,
        outer: int,
        length: int,
        inner: int,
        family: list[Struct],
        into: DeviceArray | None = None,
    ) -> None:
        """Launch passes until the middle axis of ``(outer, length, inner)`` is gone."""
        while True:
            lanes = WARP if inner == 1 and length >= WARP else 1
            runs = _count_runs(length, lanes * sizes.run_length)
            count = outer * runs * inner
            partial = into if runs == 1 else self.gpu.empty((count,), self.total)
            if lanes == WARP:
                kernel = self._rows(src, partial, 1, outer, length, runs)
            else:
                kernel = self._columns(src, partial, outer, length, inner, runs)
            self.gpu.launch(kernel, count * lanes, family)
            if runs == 1 or partial is None:
                return
            src, length = in_memory(partial), runs

    def _rows(
        self, src: Plan, partial: Any, before: int, kept: int, length: int, runs: int
    ) -> Struct:
        sink = self.sink(partial)
        return Struct(
            _SOURCE,
            "FoldRows",
            *(self.reducer, src, sink, src.pack_length),
            src=src,
            sink=sink,
            tasks=before * kept * runs,
            length=length,
            run_length=WARP * sizes.run_length,
            before=before,
            runs=Divisor(runs),
            kept=Divisor(kept),
        )

    def _columns(
        self, src: Plan, partial: Any, outer: int, length: int, inner: int, runs: int
    ) -> Struct:
        sink = self.sink(partial)
        return Struct(
            _SOURCE,
            "FoldColumns",
            *(self.reducer, src, sink),
            src=src,
            sink=sink,
            tasks=outer * runs * inner,
            length=length,
            run_length=sizes.run_length,
            runs=Divisor(runs),
            inner=Divisor(inner),
        )


def _count_runs(length: int, run_length: int) -> int:
    return max(-(-length // run_length), 1)
