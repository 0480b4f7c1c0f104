#include "backends/cuda/taps.cu"

// One axis, cut into `number` equal parts.
struct Shares {
    Index extent;
    Divisor number;
    Index whole, rest;  // extent is whole * number + rest
    Index reach;        // no product below exceeds it

    DEVICE Taps reads(Index i) const {
        Index first = i * whole + number.into(i * rest);
        Index end = (i + 1) * whole + number.into((i + 1) * rest + number.value - 1);
        return {first, end - first, 1};
    }
};

// A thread adds up one window.
template <class Reducer, class Src, class Volume> struct AdaptiveAvgPool {
    using Value = typename Src::Value;
    Src src;
    Volume windows;

    DEVICE Value eval(Index i) const {
        auto at = windows.place(i);
        auto total = windows.template fold<Reducer>(src, at);
        return cast<Value>(total / decltype(total)(windows.divisor(at)));
    }
};
