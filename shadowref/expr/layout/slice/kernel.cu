#include "backends/cuda/remap.cu"

// source = offset of `begin` + the sum over axes of index * the source's own stride.
template <int MAX_RANK> using Slice = Strides<MAX_RANK>;
