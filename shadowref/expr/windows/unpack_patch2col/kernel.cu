// A row of the matrix is (channel, tap_y, tap_x), and a column (image, patch_y,
// patch_x).
struct UnpackPatches {
    Divisor columns, psize_y, psize_x, o_height, o_width;
    Index pstride_y, pstride_x, pdilate_y, pdilate_x, i_channel, i_height, i_width;

    DEVICE Index source(Index i) const {
        auto [row, column] = columns.split(i);
        auto [tap_row, tap_x] = psize_x.split(row);
        auto [channel, tap_y] = psize_y.split(tap_row);
        auto [patch_row, patch_x] = o_width.split(column);
        auto [image, patch_y] = o_height.split(patch_row);
        Index y = patch_y * pstride_y + tap_y * pdilate_y;
        Index x = patch_x * pstride_x + tap_x * pdilate_x;
        return ((image * i_channel + channel) * i_height + y) * i_width + x;
    }
};
