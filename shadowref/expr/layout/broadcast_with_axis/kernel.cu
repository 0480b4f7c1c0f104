#include "backends/cuda/remap.cu"

// A stretched axis has stride 0, so its index drops out of the sum.
template <int MAX_RANK> using Stretch = Strides<MAX_RANK>;
