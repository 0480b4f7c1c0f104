#include "backends/cuda/remap.cu"

// A transpose in which two strides trade places. The axes around and between those two
// merge, so at most five are left to divide by.
template <int MAX_RANK> using SwapAxis = Strides<MAX_RANK>;
