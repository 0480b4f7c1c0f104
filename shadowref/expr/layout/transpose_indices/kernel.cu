// A transpose's own formula, applied to the values and not to the positions.
template <class Src, class Formula> struct TransposeIndices {
    using Value = typename Src::Value;
    Src src;
    Formula formula;
    Index limit;  // unused here, but it makes the host choose an Index that holds it

    DEVICE Value eval(Index i) const {
        return cast<Value>(formula.source(cast<Index>(src.eval(i))));
    }
};
