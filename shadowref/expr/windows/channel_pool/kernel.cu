#include "backends/cuda/windows.cu"

// One thread owns one pixel of one output channel, so a warp reads along image rows.
template <class Reducer, class Src> struct ChannelPool {
    using Value = typename Src::Value;
    Src src;
    Windows channels;
    Divisor area;

    DEVICE Value eval(Index i) const {
        auto [plane, pixel] = area.split(i);
        auto [image, c] = channels.number.split(plane);
        Span window = channels.reads(c);
        Index first = image * channels.extent * area.value + pixel;
        using Total = typename Reducer::Value;
        Total total = Reducer::identity();
        for (Index k = window.first; k < window.end; ++k)
            total =
                Reducer::combine(total, cast<Total>(src.eval(first + k * area.value)));
        return cast<Value>(total);
    }
};
