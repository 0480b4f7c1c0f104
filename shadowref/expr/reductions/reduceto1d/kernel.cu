// The source is (before, kept, after). A reduction has no `eval`: threads must work
// together, so it is launched as passes of the two kernels in backends/cuda/reduce.cu.
//
//   after >= 32   FoldRows: a warp folds each run of `after`, in 16-byte loads and then
//                 shuffles. A second pass folds each output's (before * runs) results.
//   after <  32   FoldColumns: a thread folds each run of `before`, beside the threads
//                 of the neighbouring columns. A last pass folds `after`.
//
// Both read the source through its own plan, so whatever lies below is fused.
template <class Src> using ReduceTo1D = Src;
