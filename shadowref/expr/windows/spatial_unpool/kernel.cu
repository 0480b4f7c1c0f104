#include "backends/cuda/spread.cu"

// out[p] = the sum of grad[w], over the windows w that cover p. The rule is ToAll for a
// sum, and ToEqual for a maximum or a minimum, which counts only where it came from.
// Every pool's gradient shares the loop: see Spread, in backends/cuda/spread.cu.
template <class Total, class Rule, class Src, class Pooled, class Grad>
using UnPool = Spread<Total, Rule, Src, Pooled, Grad>;
