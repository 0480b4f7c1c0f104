// Every plane's height is a multiple of the scale, so rows can count on through planes.
struct Upsample {
    Divisor width, scale;
    Index src_width;

    DEVICE Index source(Index i) const {
        auto [row, x] = width.split(i);
        return scale.into(row) * src_width + scale.into(x);
    }
};
