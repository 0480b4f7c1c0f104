#include "backends/cuda/remap.cu"

// source = the sum over axes of index * step * the source's own stride.
template <int MAX_RANK> using Subsample = Strides<MAX_RANK>;
