#include "backends/cuda/taps.cu"

// A thread folds one window.
template <class Reducer, class Src, class Volume> struct MaxPool {
    using Value = typename Src::Value;
    Src src;
    Volume windows;

    DEVICE Value eval(Index i) const {
        return cast<Value>(windows.template fold<Reducer>(src, windows.place(i)));
    }
};
