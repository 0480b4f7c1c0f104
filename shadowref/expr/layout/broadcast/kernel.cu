// The output is (outer, length, trailing), and only the middle index matters.
struct Broadcast1D {
    Divisor length, trailing;

    DEVICE Index source(Index i) const {
        return length.split(trailing.into(i)).remainder;
    }
};
