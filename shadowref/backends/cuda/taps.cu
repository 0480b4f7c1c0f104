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

template <class Axis> struct Volume {
    Axis z, y, x;

    struct Place {
        Index outer, z, y, x;
    };

    // Which window, of which plane, output i is.
    DEVICE Place place(Index i) const {
        auto [row, column] = x.number.split(i);
        auto [slice, line] = y.number.split(row);
        auto [outer, depth] = z.number.split(slice);
        return {outer, depth, line, column};
    }

    DEVICE Index position(Index plane, Index depth, Index row, Index column) const {
        return ((plane * z.extent + depth) * y.extent + row) * x.extent + column;
    }

    template <class Reducer, class Src>
    DEVICE auto fold(const Src& src, Place at) const {
        using T = typename Reducer::Value;
        Taps deep = z.reads(at.z), down = y.reads(at.y), across = x.reads(at.x);
        T result = Reducer::identity();
        for (Index i = 0; i < deep.count; ++i)
            for (Index j = 0; j < down.count; ++j) {
                Index row = position(
                    at.outer, deep.first + i * deep.step, down.first + j * down.step, 0
                );
                for (Index k = 0; k < across.count; ++k) {
                    T value = cast<T>(src.eval(row + across.first + k * across.step));
                    result = Reducer::combine(result, value);
                }
            }
        return result;
    }

    // How many positions a window meets, or 1 for none.
    DEVICE double divisor(Place at) const {
        return double(most<Index>(z.reads(at.z).count, 1)) *
               most<Index>(y.reads(at.y).count, 1) *
               most<Index>(x.reads(at.x).count, 1);
    }
};
