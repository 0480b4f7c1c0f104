// The compiler turns this copy into nothing: the same register gets another type.
template <class To, class Src> struct Bitcast {
    using Value = To;
    Src src;

    DEVICE To eval(Index i) const {
        auto from = src.eval(i);
        To to;
        __builtin_memcpy(&to, &from, sizeof to);
        return to;
    }
};
