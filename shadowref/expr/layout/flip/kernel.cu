// The tensor is (outer, length, trailing).
struct Flip {
    Divisor length, trailing;

    DEVICE Index source(Index i) const {
        auto [row, low] = trailing.split(i);
        auto [outer, k] = length.split(row);
        return (outer * length.value + (length.value - 1 - k)) * trailing.value + low;
    }
};
