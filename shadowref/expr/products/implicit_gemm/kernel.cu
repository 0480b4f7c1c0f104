// The kernel is dot's Gemm. It fetches each tile of a factor by calling that factor's
// plan, so a lazy factor goes from registers to shared memory and is never stored.
template <class Src> using Implicit = Src;
