"""Matrix products: cuBLAS for floats, and kernel.cu for the rest."""

from dataclasses import dataclass

from shadowref.backends.cuda import sizes
from shadowref.backends.cuda.array import DeviceArray
from shadowref.backends.cuda.commands import Gemm
from shadowref.backends.cuda.cublas import Matrices
from shadowref.backends.cuda.device import BLOCK, WARP
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.output import Output
from shadowref.backends.cuda.parts import count_parts, launch_in_parts, parts_of
from shadowref.backends.cuda.plans import Plan, folding, in_memory, source_beside
from shadowref.backends.cuda.reduction import Reduction, value_sink
from shadowref.backends.cuda.structs import Divisor, Struct, number
from shadowref.backends.cuda.tiling import tiling_of
from shadowref.core import DType, Number, ops
from shadowref.core.dtypes import accumulator, is_float
from shadowref.core.reducers import SUM
from shadowref.core.symbols import value_of
from shadowref.expr.maps.map.kernel import apply
from shadowref.expr.maps.typecast.kernel import cast
from shadowref.expr.products.dot.reference import DotExp

SOURCE = source_beside(__file__)
#: The sums that a thread of the plain kernel has registers for.
_MOST_ROWS = 8
#: The neighbouring terms that it takes at a time.
_PACK = 8


@dataclass(frozen=True)
class Product:
    """``scale * lhs @ rhs``, for two stacks of matrices in the result's dtype."""

    lhs: Plan
    rhs: Plan
    #: Matrices in a stack, rows, terms in a sum, and columns.
    extents: tuple[int, int, int, int]
    transposes: tuple[bool, bool] = (False, False)
    scale: Number = 1
    #: Whether a lazy factor may be stored, if that lets cuBLAS read it.
    may_store: bool = True

    def write(self, gpu: Gpu, out: DeviceArray, sign: int) -> None:
        """Store the product in ``out``, or with a ``sign``, add or subtract it."""
        if not out.shape:
            self._write_inner(gpu, out, sign)
        elif self._suits_blas(out.dtype) and gpu.blas_multiplies(out.dtype):
            self._write_by_blas(gpu, out, sign)
        else:
            self._write_ourselves(gpu, out, sign)

    def _factors(self) -> list[tuple[Plan, int, int, bool]]:
        _, rows, terms, columns = self.extents
        left, right = self.transposes
        return [(self.lhs, rows, terms, left), (self.rhs, terms, columns, right)]

    @property
    def _may_have_few_rows(self) -> bool:
        return self.transposes[1] or self.rhs.may_transpose

    @property
    def _has_few_rows(self) -> bool:
        """Tell whether the plain kernel suits: it reads along the right one's terms."""
        _, rows, terms, columns = self.extents
        suits = _is_along_terms(self.rhs, columns, terms, self.transposes[1])
        return self._may_have_few_rows and suits and rows <= sizes.few_rows <= terms

    def _suits_blas(self, dtype: DType) -> bool:
        storable = sizes.max_stored_factor // dtype.itemsize if self.may_store else 0
        if self._has_few_rows and self.rhs.memory is None:
            return False  # storing it would take longer than the product
        return (
            is_float(dtype)
            and 0 < min(self.extents) <= max(self.extents) < 2**31
            # BLAS would not read the operands, and so lose their NaNs. A scale of 0 is
            # part of the structure, so the example speaks for every run.
            and dtype.type(value_of(self.scale)) != 0
            and all(f[0].size <= storable or _in_memory(*f) for f in self._factors())
        )

    def _write_by_blas(self, gpu: Gpu, out: DeviceArray, sign: int) -> None:
        # BLAS would not round the product to 16 bits before adding it.
        if not out.is_dense or (sign and accumulator(out.dtype) != out.dtype):
            product = gpu.empty(
                out.shape, out.dtype, "the product, before it is stored"
            )
            self._write_by_blas(gpu, product, sign=0)
            result = in_memory(product)
            if sign:
                update = ops.plus if sign > 0 else ops.minus
                result = apply(update, out.dtype, in_memory(out), result)
            gpu.save(result, out)
            return
        left, right = (_in_memory(*f) or _stored(gpu, *f) for f in self._factors())
        scale = number(self.scale, out.dtype)
        gpu.commands.append(Gemm(left, right, out, self.extents, scale, sign))

    def _write_inner(self, gpu: Gpu, out: DeviceArray, sign: int) -> None:
        """Multiply two vectors. That is one long sum, which tiles would not help."""
        sink = value_sink(out, self.scale, sign)
        reduction = Reduction(gpu, folding(SUM, out.dtype), sink)
        wide = reduction.total
        terms = apply(ops.mul, wide, cast(self.lhs, wide), cast(self.rhs, wide))
        reduction.axis(terms, 1, terms.size, 1)

    def _write_ourselves(self, gpu: Gpu, out: DeviceArray, sign: int) -> None:
        stack, rows, terms, columns = self.extents
        total, finish = accumulator(out.dtype), value_sink(out, self.scale, sign)(None)
        tiling = tiling_of(total, stack, rows, terms, columns)
        count = tiling.fields["parts"].value
        if self._has_few_rows:
            count = count_parts(stack * columns * WARP / BLOCK, terms // WARP)
            count = max(count, terms // (WARP * sizes.run_length))  # for accuracy
        sink = parts_of(gpu, total, finish, out.size, count)
        types = self.lhs, self.rhs, sink
        fields = {
            "lhs": _factor(self.lhs, rows, terms, not self.transposes[0]),
            "rhs": _factor(self.rhs, columns, terms, self.transposes[1]),
            "sink": sink,
        }
        tiled = Struct(
            SOURCE, "Gemm", *types, tiling, **fields, terms=terms, tiling=tiling
        )
        pack = 1 if self.lhs.loops or self.rhs.loops else _PACK
        plain = Struct(
            *(SOURCE, "FewRows", total, *types, _MOST_ROWS, pack),
            **fields,
            tasks=stack * columns * count,
            terms=terms,
            parts=Divisor(count),
            columns=Divisor(columns),
        )
        chosen = tiled, tiling.fields["tasks"] * BLOCK
        if self._has_few_rows:
            chosen = plain, plain.fields["tasks"] * WARP
        family = [plain, tiled] if self._may_have_few_rows else [tiled]
        launch_in_parts(gpu, *chosen, [sink], family)


def _factor(src: Plan, lines: int, terms: int, by_lines: bool) -> Struct:
    return Struct(
        SOURCE,
        "Factor",
        src,
        src=src,
        lines=lines,
        line_step=terms if by_lines else 1,
        term_step=1 if by_lines else lines,
        stack_step=lines * terms,
        along_terms=int(_is_along_terms(src, lines, terms, by_lines)),
    )


def _is_along_terms(src: Plan, lines: int, terms: int, by_lines: bool) -> bool:
    """Tell whether a line's terms lie together in the memory that ``src`` reads."""
    return by_lines != (
        src.transposed == ((lines, terms) if by_lines else (terms, lines))
    )


def _in_memory(
    plan: Plan, rows: int, columns: int, transposed: bool
) -> Matrices | None:
    """Describe a factor to cuBLAS, if its rows or its columns each lie together."""
    array = plan.memory
    if array is None:
        return None
    if len(array.shape) == 1:
        stack_step, row_step, column_step = 0, array.strides[0], array.strides[0]
    else:
        *_, stack_step, row_step, column_step = (0, *array.strides)
    if transposed:
        row_step, column_step = column_step, row_step
    for step, length, pitch, count, by_columns in (
        (column_step, columns, row_step, rows, False),
        (row_step, rows, column_step, columns, True),
    ):
        pitch = length if count == 1 else pitch
        if (step == 1 or length == 1) and length <= pitch < 2**31 and stack_step >= 0:
            return Matrices(array, pitch, stack_step, by_columns)
    return None


def _stored(
    gpu: Gpu, plan: Plan, rows: int, columns: int, transposed: bool
) -> Matrices:
    array = gpu.stored(plan, (plan.size,))
    return Matrices(array, rows if transposed else columns, rows * columns, transposed)


def product(node: DotExp, lhs: Plan, rhs: Plan) -> Product:
    """Return the product that a node asks for."""
    transposes = node.transpose_left, node.transpose_right
    if rhs.untransposed and rhs.memory is None:  # which can then be read in packs
        rhs, transposes = rhs.untransposed, (transposes[0], not transposes[1])
    factors = cast(lhs, node.dtype), cast(rhs, node.dtype)
    return Product(*factors, node._extents(), transposes, node.scale)


def launch(gpu: Gpu, node: DotExp, out: Output, lhs: Plan, rhs: Plan) -> None:
    with out.before_maps(node) as array:
        product(node, lhs, rhs).write(gpu, array, out.sign)
