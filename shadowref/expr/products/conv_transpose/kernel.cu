#include "backends/cuda/taps.cu"

// The kernels of conv, with another rule for where a tap finds its source element. With
// a stride, most taps fall between two elements, and find none.
struct Stamped {
    Index extent;  // of the source
    Divisor number, size, stride;
    Index dilation, before;
    Index reach;  // no sum below exceeds it
    // Every `period`th tap finds an element, which makes `few` of them or else `many`.
    // `common` is the greatest common divisor of the stride and the dilation.
    Divisor phases, windows, few, many, common;
    Index period, inverse;

    DEVICE Index source(Index i, Index tap) const {
        Index offset = i + before - tap * dilation;
        if (offset < 0) return -1;
        auto [position, between] = stride.split(offset);
        return between || position >= extent ? -1 : position;
    }

    // Outputs that are a stride apart use the same taps, so a tile takes only those and
    // multiplies no gaps. The first solves tap * dilation = output + before, modulo the
    // stride.
    DEVICE PhaseSplit phase(Index n) const {
        auto [rest, output] = phases.split(n);
        auto [steps, off] = common.split(output + before);
        Index first = (long long)(steps % period) * inverse % period;
        Divisor taps = first + few.value * period < size.value ? many : few;
        if (off || first >= size.value) taps.value = first = 0;
        Index origin = (output + before - first * dilation) / stride.value;
        Index tap_step = -common.into(dilation);
        return {
            rest,
            {windows, taps, origin, 1, tap_step, first, period, output, stride.value}
        };
    }
};
