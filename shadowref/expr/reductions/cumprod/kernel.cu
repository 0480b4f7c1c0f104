#include "expr/reductions/prod/kernel.cu"

// The reducer, for the three steps that expr/reductions/cumsum describes.
template <class T> using RunningProduct = Prod<T>;
