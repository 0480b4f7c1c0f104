#include "backends/cuda/taps.cu"

// Convolution is the tiled product of dot/kernel.cu, of the filters and `Patches`. That
// matrix is never stored: each block fetches its tiles straight from the image.

// Its shape is (images * channels, taps, outputs), and padding is 0.
template <class Src, class Axis> struct Patches {
    using Value = typename Src::Value;
    Src src;
    Volume<Axis> windows;

    DEVICE Value eval(Index i) const {
        auto at = windows.place(i);
        auto [row, kx] = windows.x.size.split(at.outer);
        auto [slice, ky] = windows.y.size.split(row);
        auto [plane, kz] = windows.z.size.split(slice);
        Index z = windows.z.source(at.z, kz), y = windows.y.source(at.y, ky),
              x = windows.x.source(at.x, kx);
        if ((z | y | x) < 0) return cast<Value>(0);
        return src.eval(windows.position(plane, z, y, x));
    }
};

// Adds each output channel's bias to its sums.
template <class Out, class Bias> struct Biased {
    Out out;
    Bias bias;
    Divisor area, channels;

    template <class Total> DEVICE void put(Index i, Total total) const {
        Index channel = channels.split(area.into(i)).remainder;
        out.put(i, add(total, cast<Total>(bias.eval(channel))));
    }
};

// With few filters in a group, as in depthwise, a tile of the product would be nearly
// empty. Here a thread loops over the taps of one output.
template <class Total, class Src, class Weight, class Axis, class Out> struct Direct {
    Src src;
    Weight weight;
    Volume<Axis> windows;
    Out out;
    Index size, channels;  // the channels, and then the filters, are those of one group
    Divisor filters, all_filters;

    DEVICE void run() const {
        for (Count i = first_thread(); i < Count(size); i += all_threads()) {
            auto at = windows.place(i);
            Index first = filters.into(at.outer) * channels;
            Index filter = all_filters.split(at.outer).remainder;
            Total total = 0;
            for (Index c = 0; c < channels; ++c)
                total = add(total, of_channel(at, first + c, filter * channels + c));
            out.put(i, total);
        }
    }

    DEVICE Total
    of_channel(typename Volume<Axis>::Place at, Index plane, Index w) const {
        Index deep = windows.z.size.value, high = windows.y.size.value,
              wide = windows.x.size.value, tap = w * deep * high * wide;
        Total total = 0;
        for (Index kz = 0; kz < deep; ++kz)
            for (Index ky = 0; ky < high; ++ky)
                for (Index kx = 0; kx < wide; ++kx, ++tap) {
                    Index z = windows.z.source(at.z, kz),
                          y = windows.y.source(at.y, ky),
                          x = windows.x.source(at.x, kx);
                    if ((z | y | x) < 0) continue;
                    Total value =
                        cast<Total>(src.eval(windows.position(plane, z, y, x)));
                    total = add(total, multiply(value, cast<Total>(weight.eval(tap))));
                }
        return total;
    }
};
