#include "backends/cuda/remap.cu"

// source = the sum over axes of (index along the axis) * dst_in_src_stride[axis].
//
// Threads that write neighbours would read far apart, so a pass that is a transpose at
// heart is saved through shared memory: see SaveTiled, in backends/cuda/tiled.cu.
template <int MAX_RANK> using Transpose = Strides<MAX_RANK>;
