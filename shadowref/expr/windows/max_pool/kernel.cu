#include "backends/cuda/taps.cu"

// A thread folds one window.
template <class Reducer, class Src> struct MaxPool {
    using Value = typename Src::Value;
    Src src;
    Volume<Dilated> windows;

    DEVICE Value eval(Index i) const {
        return cast<Value>(windows.template fold<Reducer>(src, windows.place(i)));
    }
};
