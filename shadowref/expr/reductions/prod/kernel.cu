// The reducer, for the passes that expr/reductions/reduce describes.
template <class T> struct Prod {
    using Value = T;
    static DEVICE T identity() { return T(1); }
    static DEVICE T combine(T a, T b) { return multiply(a, b); }
};
