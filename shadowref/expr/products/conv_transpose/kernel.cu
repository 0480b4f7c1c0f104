// The kernels of conv, with another rule for where a tap finds its source element. With
// a stride, most taps fall between two elements, and find none.
struct Stamped {
    Index extent;  // of the source
    Divisor number, size, stride;
    Index dilation, before;
    Index reach;  // no sum below exceeds it

    DEVICE Index source(Index i, Index tap) const {
        Index offset = i + before - tap * dilation;
        if (offset < 0) return -1;
        auto [position, between] = stride.split(offset);
        return between || position >= extent ? -1 : position;
    }
};
