"""Running passes on the CPU: nest the nodes' plans, and save the top one."""

import functools
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadowref.backends.cpu.extension import engine
from shadowref.backends.executor import check_reducer, execute, module_beside
from shadowref.backends.planner import Pass
from shadowref.core import DType, Exp, Shape, Tensor
from shadowref.core.allocation import host_empty


class Processor:
    """The executor's ``Machine`` for ndarrays."""

    def __init__(self) -> None:
        self._driver = engine()
        self._views = import_module("shadowref.backends.cpu.view")
        self._builders: dict[type[Exp], Callable[..., Any]] = {}

    def empty(self, shape: Shape, dtype: DType) -> NDArray[Any]:
        return host_empty(shape, dtype)

    def load(self, tensor: Tensor) -> Any:
        return (tensor if tensor._device == "cpu" else tensor.to("cpu"))._data

    def prepare(self, node: Exp) -> None:
        if type(node) not in self._builders:
            self._builders[type(node)] = module_beside(node, "fast", "cython").plan
        check_reducer(node, "cython")

    def first_bad_index(self, array: NDArray[Any], limit: int) -> Any:
        if array.dtype.kind != "f":
            if array.size == 0 or 0 <= int(array.min()) <= int(array.max()) < limit:
                return None
            return array[(array < 0) | (array >= limit)][0]
        good = (array >= 0) & (array < np.float64(limit)) & (array == np.floor(array))
        return None if good.all() else array[~good][0]

    def run(self, step: Pass, arrays: dict[Exp, Any], out: Any, sign: int) -> None:
        plans = {node: self._views.leaf(arrays[node]) for node in step.inputs}
        for node in step.fused:
            if node.size == 0:  # so that no folder has to think about it
                plans[node] = self._views.constant(0, node.dtype, 0)
            else:
                operands = [plans[operand] for operand in node._operands]
                plans[node] = self._builders[type(node)](node, *operands)
        top = plans[step.root]
        if step.root._adds_in_place:
            top.write(out, sign)
        else:
            self._driver.save(top, out)

    def copy(self, out: NDArray[Any], array: NDArray[Any]) -> None:
        self._driver.save(self._views.leaf(array), out)


_processor = functools.cache(Processor)


def check() -> None:
    """Raise ``BackendError`` if the extension modules are not built."""
    _processor()


def assign(target: Tensor, root: Exp) -> None:
    """Fill ``target`` from ``root``."""
    execute(_processor(), target._data, root, target)
