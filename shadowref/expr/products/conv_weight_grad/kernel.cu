#include "backends/cuda/team.cu"
#include "expr/products/conv/kernel.cu"

// A weight's gradient is a long sum, over every window of every image, of the gradient
// there times the pixel that the weight met.
template <class Src, class Grad, class Volume> struct Meetings {
    Src src;
    Grad grad;
    Volume windows;
    Index groups, channels, filters;  // the last two are those of one group
    Index terms;
    Divisor area;

    DEVICE Spot corner(Index group, Index term) const {
        auto at = windows.place(term);
        auto start = [](const Dilated& axis, Index i) {
            return i * axis.stride - axis.before;
        };
        return spot_at(
            windows, (at.outer * groups + group) * channels, start(windows.z, at.z),
            start(windows.y, at.y), start(windows.x, at.x)
        );
    }

    // The spot of one of a filter's weights.
    DEVICE Spot tap(Index weight) const {
        auto t = Volume::split(weight, windows.z.size, windows.y.size, windows.x.size);
        if (t.outer >= channels) return no_spot();
        return spot_at(
            windows, t.outer, t.z * windows.z.dilation.value,
            t.y * windows.y.dilation.value, t.x * windows.x.dilation.value
        );
    }

    // Where a term's gradient lies, for the group's first filter.
    DEVICE Index gradient_place(Index group, Index term) const {
        auto [image, place] = area.split(term);
        return (image * groups + group) * filters * area.value + place;
    }

    DEVICE auto gradient(Index filter, Index place) const {
        if (filter >= filters) return typename Grad::Value{};
        return grad.eval(filter * area.value + place);
    }

    DEVICE auto pixel(Spot a, Spot b) const { return pixel_at(src, windows, a, b); }
};

// The plain kernel, for groups of few filters, as in depthwise. A block takes a part of
// the terms of a few neighbouring weights, and its threads share those out.
template <class Total, class Terms, class Sink, int WEIGHTS> struct DirectWeightGrad {
    Terms m;
    Sink sink;
    Index tasks, weights;  // of one filter
    Divisor parts, chunks, filters;

    DEVICE void run() const {
        for (Count t = blockIdx.x; t < Count(tasks); t += gridDim.x) {
            auto [task, part] = parts.split(t);
            auto [row, chunk] = chunks.split(task);
            add_up(row, chunk * WEIGHTS, part);
        }
    }

    DEVICE void add_up(Index row, Index first, Index part) const {
        auto [group, filter] = filters.split(row);
        Span own = part_of({0, m.terms}, part, parts, BLOCK);
        Spot taps[WEIGHTS];
        Total sums[WEIGHTS] = {};
#pragma unroll
        for (int n = 0; n < WEIGHTS; ++n) taps[n] = m.tap(first + n);
        for (Index term = own.first + threadIdx.x; term < own.end; term += BLOCK) {
            Total g = cast<Total>(m.gradient(filter, m.gradient_place(group, term)));
            Spot corner = m.corner(group, term);
#pragma unroll
            for (int n = 0; n < WEIGHTS; ++n)
                sums[n] =
                    multiply_add(g, cast<Total>(m.pixel(corner, taps[n])), sums[n]);
        }
#pragma unroll
        for (int n = 0; n < WEIGHTS; ++n) {
            Total total = fold_team<Sum<Total>>(sums[n], BLOCK);
            if (threadIdx.x == 0 && first + n < weights)
                sink.put(part, row * weights + first + n, total);
        }
    }
};

// Otherwise it is a tiled product for each group, of the gradient and conv's patches.
template <class Terms, class Sink, class Tiling> struct WeightGrad {
    Terms m;
    Sink sink;
    Tiling tiling;

    DEVICE void run() const {
        tiling.for_each([&](Task task) {
            auto gradients = gathered<Tiling::ROWS>(
                Share(true), [&](int line) { return task.row + line; },
                [&](Index term) { return m.gradient_place(task.matrix, term); },
                [&](Index filter, Index place) { return m.gradient(filter, place); }
            );
            auto patches = gathered<Tiling::COLUMNS>(
                Share(true), [&](int line) { return m.tap(task.column + line); },
                [&](Index term) { return m.corner(task.matrix, term); },
                [&](Spot tap, Spot corner) { return m.pixel(corner, tap); }
            );
            tiling.write(tiling.product(gradients, patches, task, m.terms), task, sink);
        });
    }
};
