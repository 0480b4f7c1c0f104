// Windows over three axes, for convolutions and pools. Fewer axes get some of extent 1.

// The positions of the data that one window meets along one axis.
struct Taps {
    Index first, count, step;
};

// A *phase* is a set of outputs along one axis, all of which meet data with the same
// taps. A convolution has only one, and a transposed one as many as its stride.
struct Phase {
    Divisor windows, taps;                // how many it has
    Index origin, window_step, tap_step;  // in the data
    Index first_tap, tap_gap, first_output, output_gap;

    DEVICE Index start(Index window) const { return origin + window * window_step; }
    DEVICE Index tap(Index n) const { return first_tap + n * tap_gap; }
    DEVICE Index output(Index window) const {
        return first_output + window * output_gap;
    }
};

// What is left of a number that counts the phases of several axes, and one axis's
// phase.
struct PhaseSplit {
    Index rest;
    Phase phase;
};

// The twin of core.windows.Windows, with dilation.
struct Dilated {
    Index extent;
    Divisor number, size, dilation;
    Index stride, before;
    Index reach;  // no sum below exceeds it

    // Where a tap of window i lies, or -1 if that is in the padding.
    DEVICE Index source(Index i, Index tap) const {
        Index position = i * stride + tap * dilation.value - before;
        return within(position, extent) ? position : -1;
    }

    DEVICE PhaseSplit phase(Index n) const {
        return {n, {number, size, -before, stride, dilation.value, 0, 1, 0, 1}};
    }

    DEVICE Taps reads(Index i) const {
        Index start = i * stride - before, step = dilation.value;
        Index first = start < 0 ? dilation.into(step - 1 - start) : 0;
        Index end = start < extent ? dilation.into(extent - start + step - 1) : 0;
        return {start + first * step, least(end, size.value) - first, step};
    }
};

// Taps are taken in squares of this side, in straight-line code, so that the loads of a
// square are all in flight at once.
constexpr int SQUARE = 3;

template <class Visit>
DEVICE void for_each_square(Index rows, Index columns, Visit visit) {
#pragma unroll 1
    for (Index top = 0; top < rows; top += SQUARE)
#pragma unroll 1
        for (Index left = 0; left < columns; left += SQUARE) visit(top, left);
}

// Unless it is DEEP, z has an extent of 1, and the compiler can leave out its sums.
template <class Axis_, bool DEEP_> struct Volume {
    using Axis = Axis_;
    static constexpr bool DEEP = DEEP_;
    Axis z, y, x;

    struct Place {
        Index outer, z, y, x;
    };

    static DEVICE Place split(Index i, Divisor deep, Divisor high, Divisor wide) {
        auto [row, column] = wide.split(i);
        auto [slice, line] = high.split(row);
        if (!DEEP) return {slice, 0, line, column};
        auto [outer, depth] = deep.split(slice);
        return {outer, depth, line, column};
    }

    // Which window, of which plane, output i is.
    DEVICE Place place(Index i) const { return split(i, z.number, y.number, x.number); }

    DEVICE Index position(Index plane, Index depth, Index row, Index column) const {
        // Unsigned, since the position of a place in the padding may wrap around.
        Count slice = DEEP ? Count(plane) * z.extent + depth : plane;
        return (slice * y.extent + row) * x.extent + column;
    }

    template <class Reducer, class Src>
    DEVICE auto fold(const Src& src, Place at) const {
        using T = typename Reducer::Value;
        Taps deep = depth(at), down = y.reads(at.y), across = x.reads(at.x);
        T result = Reducer::identity();
        for (Index i = 0; i < deep.count; ++i) {
            Index corner = position(
                at.outer, deep.first + i * deep.step, down.first, across.first
            );
            for_each_square(down.count, across.count, [&](Index top, Index left) {
                T values[SQUARE * SQUARE];
                unrolled<SQUARE * SQUARE>([&](int n) {
                    Index j = top + n / SQUARE, k = left + n % SQUARE;
                    values[n] = Reducer::identity();
                    if (j < down.count && k < across.count)
                        values[n] = cast<T>(src.eval(
                            corner + j * down.step * x.extent + k * across.step
                        ));
                });
                unrolled<SQUARE * SQUARE>([&](int n) {
                    result = Reducer::combine(result, values[n]);
                });
            });
        }
        return result;
    }

    DEVICE Taps depth(Place at) const { return DEEP ? z.reads(at.z) : Taps{0, 1, 0}; }

    // How many positions a window meets, or 1 for none.
    DEVICE double divisor(Place at) const {
        return double(most<Index>(depth(at).count, 1)) *
               most<Index>(y.reads(at.y).count, 1) *
               most<Index>(x.reads(at.x).count, 1);
    }
};
