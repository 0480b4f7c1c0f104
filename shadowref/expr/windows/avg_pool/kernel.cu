#include "backends/cuda/taps.cu"

// A thread adds up one window. `counted` has the same windows, over the positions that
// count in the divisor.
template <class Reducer, class Src, class Volume> struct AvgPool {
    using Value = typename Src::Value;
    Src src;
    Volume windows, counted;

    DEVICE Value eval(Index i) const {
        auto at = windows.place(i);
        auto total = windows.template fold<Reducer>(src, at);
        return cast<Value>(total / decltype(total)(counted.divisor(at)));
    }
};
