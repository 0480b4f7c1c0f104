// The tiled product of dot/kernel.cu, of the gradient and conv's matrix of patches.
// Both are read with the images joined into the long axis of the sum.

// Exchanges the images with the rows: (images, rows, area) as (rows, images, area).
struct ImagesInside {
    Divisor area, images;
    Index rows;

    DEVICE Index source(Index i) const {
        auto [plane, place] = area.split(i);
        auto [row, image] = images.split(plane);
        return (image * rows + row) * area.value + place;
    }
};
