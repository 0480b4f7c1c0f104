struct Mirror {
    Divisor width;

    DEVICE Index source(Index i) const {
        auto [row, x] = width.split(i);
        return row * width.value + (width.value - 1 - x);
    }
};
