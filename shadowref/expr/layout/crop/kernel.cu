struct Crop {
    Divisor height, width;
    Index pad_height, pad_width, src_height, src_width;

    DEVICE Index source(Index i) const {
        auto [row, x] = width.split(i);
        auto [plane, y] = height.split(row);
        return (plane * src_height + y + pad_height) * src_width + x + pad_width;
    }
};
