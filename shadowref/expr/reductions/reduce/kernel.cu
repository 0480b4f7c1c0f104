// A reduction has no `eval`: threads must work together, so it is launched as passes of
// the two kernels in backends/cuda/reduce.cu. Neighbouring axes are merged first. Then
// each reduced axis, from the last on, is the middle one of (outer, extent, inner):
//
//   inner == 1   FoldRows: a warp folds each run of a row, in 16-byte loads and then
//                shuffles.
//   inner >  1   FoldColumns: a thread folds each run of a column, beside the threads
//                of the neighbouring columns.
//
// The first pass reads the source through its own plan, so whatever lies below is
// fused.
template <class Src> using Reduce = Src;
