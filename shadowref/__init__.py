"""mshadow's lazy tensor expressions, each as readable Python and as a fused kernel.

>>> x = sr.Tensor(np.arange(8.0).reshape(2, 4))
>>> e = sr.pool(sr.op.relu(x - 5), sr.red.maximum, ksize=2)  # nothing has run yet
>>> e.numpy()
array([[0., 2.]])
"""

import functools as _functools
import importlib as _importlib

from ml_dtypes import bfloat16 as bfloat16

from shadowref import op, red, viz
from shadowref import random as random
from shadowref.autodiff.grad import grad
from shadowref.autodiff.value_and_grad import value_and_grad
from shadowref.backends import evaluation as _evaluation
from shadowref.backends.cpu.runtime.threads import get_num_threads, set_num_threads
from shadowref.backends.cuda.sim.own_kernels import simulate_cuda
from shadowref.backends.cuda.source import cuda_source
from shadowref.backends.evaluate import evaluate
from shadowref.backends.make_plan import Plan, make_plan
from shadowref.backends.reference import elements as _elements
from shadowref.backends.selection import available_backends, get_backend, use_backend
from shadowref.compiling.compile import compile as compile
from shadowref.core import (
    BackendError,
    DTypeError,
    Exp,
    Kind,
    MakeTensorExp,
    Op,
    Reducer,
    ShadowrefError,
    ShapeError,
    Tensor,
)
from shadowref.core import late as _late
from shadowref.core import prototypes as _prototypes
from shadowref.core.allocation import set_spare_memory
from shadowref.core.constants import constant
from shadowref.core.creation import full, full_like, ones, ones_like, zeros, zeros_like
from shadowref.core.ops import where
from shadowref.expr.indexing.choose.reference import (
    MatChooseRowElementExp,
    mat_choose_row_element,
)
from shadowref.expr.indexing.fill.reference import (
    MatFillRowElementExp,
    mat_fill_row_element,
)
from shadowref.expr.indexing.mask.reference import MaskExp, mask
from shadowref.expr.indexing.one_hot.reference import OneHotEncodeExp, one_hot_encode
from shadowref.expr.indexing.range.numpys import arange, tril, triu
from shadowref.expr.indexing.range.reference import RangeExp
from shadowref.expr.indexing.range.reference import range as range
from shadowref.expr.indexing.scatter.reference import ScatterExp, scatter, scatter_add
from shadowref.expr.indexing.scatter.reference import put as _put
from shadowref.expr.indexing.sort.reference import SortExp, argsort, sort, top_k
from shadowref.expr.indexing.take.reference import TakeExp, take
from shadowref.expr.indexing.take_along_axis.reference import (
    TakeAlongAxisExp,
    take_along_axis,
)
from shadowref.expr.indexing.take_grad.reference import TakeGradExp, take_grad
from shadowref.expr.layers.attention.reference import AttentionExp, attention
from shadowref.expr.layers.batch_norm.reference import BatchNormExp, batch_norm
from shadowref.expr.layers.cross_entropy.reference import CrossEntropyExp, cross_entropy
from shadowref.expr.layers.group_norm.reference import GroupNormExp, group_norm
from shadowref.expr.layers.layer_norm.reference import LayerNormExp, layer_norm
from shadowref.expr.layers.log_softmax.reference import LogSoftmaxExp, log_softmax
from shadowref.expr.layers.logsumexp.reference import LogSumExpExp, logsumexp
from shadowref.expr.layers.paged_attention.reference import (
    PagedAttentionExp,
    paged_attention,
)
from shadowref.expr.layers.rms_norm.reference import RmsNormExp, rms_norm
from shadowref.expr.layers.rope.reference import RopeExp, rope
from shadowref.expr.layers.softmax.reference import SoftmaxExp, softmax
from shadowref.expr.layers.softmax_grad.reference import SoftmaxGradExp, softmax_grad
from shadowref.expr.layout.broadcast.reference import Broadcast1DExp, broadcast, repmat
from shadowref.expr.layout.broadcast_scalar.reference import (
    BroadcastScalarExp,
    broadcast_scalar,
)
from shadowref.expr.layout.broadcast_with_axis.reference import (
    BroadcastWithAxisExp,
    BroadcastWithMultiAxesExp,
    broadcast_keepdim,
    broadcast_multi_axes,
    broadcast_to,
    broadcast_with_axis,
)
from shadowref.expr.layout.concat.reference import ConcatExp, concat
from shadowref.expr.layout.concatenate.numpys import repeat, roll, split
from shadowref.expr.layout.concatenate.reference import (
    ConcatenateExp,
    concatenate,
    stack,
)
from shadowref.expr.layout.crop.reference import CroppingExp, crop
from shadowref.expr.layout.flip.reference import FlipExp, flip
from shadowref.expr.layout.mirror.reference import MirroringExp, mirror
from shadowref.expr.layout.pad.reference import PaddingExp, pad
from shadowref.expr.layout.pad_axes.reference import PadAxesExp, pad_axes
from shadowref.expr.layout.reshape.reference import ReshapeExp, reshape
from shadowref.expr.layout.slice.reference import SliceExExp, SliceExp
from shadowref.expr.layout.slice.reference import slice as slice
from shadowref.expr.layout.subsample.reference import SubsampleExp, subsample
from shadowref.expr.layout.swapaxis.reference import SwapAxisExp, swapaxis
from shadowref.expr.layout.transpose.reference import (
    TransposeExExp,
    TransposeExp,
    transpose,
)
from shadowref.expr.layout.transpose_indices.reference import (
    TransposeIndicesExp,
    transpose_indices,
)
from shadowref.expr.maps.bitcast.reference import BitcastExp
from shadowref.expr.maps.bitcast.reference import view as _view
from shadowref.expr.maps.complex.reference import (
    ComplexBinaryMapExp,
    ComplexUnitaryExp,
    complex_abs_square,
    complex_div_cc,
    complex_div_cr,
    complex_div_rc,
    complex_exchange,
    complex_mul_cc,
    complex_mul_cr,
    complex_mul_rc,
    complex_pad_imag,
    complex_sum_real_imag,
    complex_toreal,
    conj,
)
from shadowref.expr.maps.custom_vjp.reference import CustomVjpExp, custom_vjp
from shadowref.expr.maps.map.reference import (
    BinaryMapExp,
    F,
    TernaryMapExp,
    UnaryMapExp,
    make_exp,
)
from shadowref.expr.maps.random.distributions import dropout
from shadowref.expr.maps.random.reference import RandomBitsExp
from shadowref.expr.maps.scalar.reference import ScalarExp
from shadowref.expr.maps.stop_gradient.reference import StopGradientExp, stop_gradient
from shadowref.expr.maps.typecast.reference import TypecastExp, tcast
from shadowref.expr.products.conv.reference import ConvExp, conv
from shadowref.expr.products.conv_transpose.reference import (
    ConvTransposeExp,
    conv_transpose,
)
from shadowref.expr.products.dot.matmul import matmul
from shadowref.expr.products.dot.reference import DotExp, batch_dot, dot, outer
from shadowref.expr.products.einsum.reference import EinsumExp, einsum
from shadowref.expr.products.implicit_gemm.reference import (
    ImplicitGEMMExp,
    implicit_dot,
)
from shadowref.expr.quantized.dequantize.reference import DequantizeExp, dequantize
from shadowref.expr.quantized.pack_bits.reference import PackBitsExp, pack_bits
from shadowref.expr.quantized.quantize.reference import QuantizeExp, quantize
from shadowref.expr.quantized.scaled_matmul.reference import (
    product_with_codes as _product_with_codes,
)
from shadowref.expr.quantized.scaled_matmul.reference import scaled_matmul
from shadowref.expr.quantized.unpack_bits.reference import UnpackBitsExp, unpack_bits
from shadowref.expr.reductions.cumprod.reference import CumprodExp
from shadowref.expr.reductions.cumprod.reference import cumprod as _cumprod
from shadowref.expr.reductions.cumsum.reference import CumsumExp, cumsum
from shadowref.expr.reductions.prod.reference import ProdExp
from shadowref.expr.reductions.prod.reference import prod as _prod
from shadowref.expr.reductions.reduce.reference import ReduceExp, reduce_axes
from shadowref.expr.reductions.reduce_with_axis.reference import (
    ReduceWithAxisExp,
    reduce_keepdim,
    reduce_with_axis,
)
from shadowref.expr.reductions.reduceto1d.reference import (
    ReduceTo1DExp,
    reduce_except_dim,
    sum_rows,
    sumall_except_dim,
)
from shadowref.expr.windows.adaptive_avg_pool.reference import (
    AdaptiveAvgPoolExp,
    adaptive_avg_pool,
)
from shadowref.expr.windows.avg_pool.reference import AvgPoolExp, avg_pool
from shadowref.expr.windows.channel_pool.reference import ChannelPoolingExp, chpool
from shadowref.expr.windows.channel_unpool.reference import (
    ChannelUnpoolingExp,
    ch_unpool,
)
from shadowref.expr.windows.max_pool.reference import MaxPoolExp, max_pool
from shadowref.expr.windows.pack_col2patch.reference import (
    PackColToPatchXExp,
    pack_col2patch,
)
from shadowref.expr.windows.pooling_layer.info import (
    DimensionRoundingType,
    PadStrideInfo,
    PoolingLayerInfo,
    PoolingType,
)
from shadowref.expr.windows.pooling_layer.reference import (
    PoolingLayerExp,
    pooling_layer,
)
from shadowref.expr.windows.pooling_layer_grad.reference import (
    PoolingLayerGradExp,
    pooling_layer_grad,
)
from shadowref.expr.windows.spatial_pool.reference import PoolingExp, pool
from shadowref.expr.windows.spatial_unpool.reference import UnPoolingExp, unpool
from shadowref.expr.windows.spatial_upsampling_nearest.reference import (
    UpSamplingNearestExp,
    upsampling_nearest,
)
from shadowref.expr.windows.unpack_patch2col.reference import (
    UnpackPatchToColXExp,
    unpack_patch2col,
)
from shadowref.viz import explanation as _explanation
from shadowref.viz.explanation import Explanation

__version__ = "0.1.0"

_late.bind(
    F=F,
    ScalarExp=ScalarExp,
    StopGradientExp=StopGradientExp,
    TransposeExp=TransposeExp,
    TypecastExp=TypecastExp,
    arange=arange,
    put=_put,
    product_with_codes=_product_with_codes,
    view=_view,
    prod=_prod,
    cumprod=_cumprod,
    broadcast_to=broadcast_to,
    concatenate=concatenate,
    cumsum=cumsum,
    flip=flip,
    matmul=matmul,
    reduce_axes=reduce_axes,
    reduce_with_axis=reduce_with_axis,
    reshape=reshape,
    slice=slice,
    subsample=subsample,
    take_along_axis=take_along_axis,
    tcast=tcast,
    transpose=transpose,
    build=_prototypes.build,
    build_map=_prototypes.build_map,
    assign=_evaluation.assign,
    compute=_evaluation.compute,
    evaluated=_evaluation.evaluated,
    element=_elements.element,
    remember=_elements.remember,
    explain=_explanation.explain,
    # Slow to import, and most programs never need it.
    cuda=_functools.cache(
        lambda: _importlib.import_module("shadowref.backends.cuda.runner")
    ),
)


# compile, random, range and slice are left out, so that `import *` keeps Python's own.
__all__ = [
    "AdaptiveAvgPoolExp",
    "AttentionExp",
    "AvgPoolExp",
    "BackendError",
    "BatchNormExp",
    "BinaryMapExp",
    "BitcastExp",
    "Broadcast1DExp",
    "BroadcastScalarExp",
    "BroadcastWithAxisExp",
    "BroadcastWithMultiAxesExp",
    "ChannelPoolingExp",
    "ChannelUnpoolingExp",
    "ComplexBinaryMapExp",
    "ComplexUnitaryExp",
    "ConcatExp",
    "ConcatenateExp",
    "ConvExp",
    "ConvTransposeExp",
    "CroppingExp",
    "CrossEntropyExp",
    "CumprodExp",
    "CumsumExp",
    "CustomVjpExp",
    "DTypeError",
    "DequantizeExp",
    "DimensionRoundingType",
    "DotExp",
    "EinsumExp",
    "Exp",
    "Explanation",
    "F",
    "FlipExp",
    "GroupNormExp",
    "ImplicitGEMMExp",
    "Kind",
    "LayerNormExp",
    "LogSoftmaxExp",
    "LogSumExpExp",
    "MakeTensorExp",
    "MaskExp",
    "MatChooseRowElementExp",
    "MatFillRowElementExp",
    "MaxPoolExp",
    "MirroringExp",
    "OneHotEncodeExp",
    "Op",
    "PackBitsExp",
    "PackColToPatchXExp",
    "PadAxesExp",
    "PadStrideInfo",
    "PaddingExp",
    "PagedAttentionExp",
    "Plan",
    "PoolingExp",
    "PoolingLayerExp",
    "PoolingLayerGradExp",
    "PoolingLayerInfo",
    "PoolingType",
    "ProdExp",
    "QuantizeExp",
    "RandomBitsExp",
    "RangeExp",
    "ReduceExp",
    "ReduceTo1DExp",
    "ReduceWithAxisExp",
    "Reducer",
    "ReshapeExp",
    "RmsNormExp",
    "RopeExp",
    "ScalarExp",
    "ScatterExp",
    "ShadowrefError",
    "ShapeError",
    "SliceExExp",
    "SliceExp",
    "SoftmaxExp",
    "SoftmaxGradExp",
    "SortExp",
    "StopGradientExp",
    "SubsampleExp",
    "SwapAxisExp",
    "TakeAlongAxisExp",
    "TakeExp",
    "TakeGradExp",
    "Tensor",
    "TernaryMapExp",
    "TransposeExExp",
    "TransposeExp",
    "TransposeIndicesExp",
    "TypecastExp",
    "UnPoolingExp",
    "UnaryMapExp",
    "UnpackBitsExp",
    "UnpackPatchToColXExp",
    "UpSamplingNearestExp",
    "adaptive_avg_pool",
    "arange",
    "argsort",
    "attention",
    "available_backends",
    "avg_pool",
    "batch_dot",
    "batch_norm",
    "broadcast",
    "broadcast_keepdim",
    "broadcast_multi_axes",
    "broadcast_scalar",
    "broadcast_to",
    "broadcast_with_axis",
    "ch_unpool",
    "chpool",
    "complex_abs_square",
    "complex_div_cc",
    "complex_div_cr",
    "complex_div_rc",
    "complex_exchange",
    "complex_mul_cc",
    "complex_mul_cr",
    "complex_mul_rc",
    "complex_pad_imag",
    "complex_sum_real_imag",
    "complex_toreal",
    "concat",
    "concatenate",
    "conj",
    "constant",
    "conv",
    "conv_transpose",
    "crop",
    "cross_entropy",
    "cuda_source",
    "cumsum",
    "custom_vjp",
    "dequantize",
    "dot",
    "dropout",
    "einsum",
    "evaluate",
    "flip",
    "full",
    "full_like",
    "get_backend",
    "get_num_threads",
    "grad",
    "group_norm",
    "implicit_dot",
    "layer_norm",
    "log_softmax",
    "logsumexp",
    "make_exp",
    "make_plan",
    "mask",
    "mat_choose_row_element",
    "mat_fill_row_element",
    "matmul",
    "max_pool",
    "mirror",
    "one_hot_encode",
    "ones",
    "ones_like",
    "op",
    "outer",
    "pack_bits",
    "pack_col2patch",
    "pad",
    "pad_axes",
    "paged_attention",
    "pool",
    "pooling_layer",
    "pooling_layer_grad",
    "quantize",
    "red",
    "reduce_axes",
    "reduce_except_dim",
    "reduce_keepdim",
    "reduce_with_axis",
    "repeat",
    "repmat",
    "reshape",
    "rms_norm",
    "roll",
    "rope",
    "scaled_matmul",
    "scatter",
    "scatter_add",
    "set_num_threads",
    "set_spare_memory",
    "simulate_cuda",
    "softmax",
    "softmax_grad",
    "sort",
    "split",
    "stack",
    "stop_gradient",
    "subsample",
    "sum_rows",
    "sumall_except_dim",
    "swapaxis",
    "take",
    "take_along_axis",
    "take_grad",
    "tcast",
    "top_k",
    "transpose",
    "transpose_indices",
    "tril",
    "triu",
    "unpack_bits",
    "unpack_patch2col",
    "unpool",
    "upsampling_nearest",
    "use_backend",
    "value_and_grad",
    "viz",
    "where",
    "zeros",
    "zeros_like",
]
