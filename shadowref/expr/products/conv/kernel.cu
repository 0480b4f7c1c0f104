#include "backends/cuda/taps.cu"
#include "backends/cuda/tiling.cu"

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

// The filters. A convolution and its transpose store them in different orders.
template <class Weight> struct Filters {
    Weight weight;
    Index channels;  // of one group, as are the filters that `count` counts
    Divisor count, groups;
    Index group_step, filter_step, channel_step;

    DEVICE Index start(Index group, Index filter) const {
        return group * group_step + filter * filter_step;
    }
};

// The plain kernel: a thread loops over the taps of one output. It runs where a group
// has so few filters, as in depthwise, that a tile would be nearly empty. Where outputs
// are few too, a thread takes only a part of the channels.
template <class Total, class Src, class Weight, class Volume, class Sink>
struct Direct {
    Src src;
    Filters<Weight> filters;
    Volume windows;
    Sink sink;
    Divisor size, parts;

    DEVICE void run() const {
        Count tasks = Count(size.value) * parts.value;
        for (Count t = first_thread(); t < tasks; t += all_threads()) {
            auto [part, i] = size.split(t);
            sink.put(part, i, sum(i, part_of({0, filters.channels}, part, parts, 1)));
        }
    }

    DEVICE Total sum(Index output, Span channels) const {
        auto at = windows.place(output);
        auto [planes, filter] = filters.count.split(at.outer);
        Index tap = filters.start(filters.groups.split(planes).remainder, filter);
        Index high = windows.y.size.value, wide = windows.x.size.value;
        Total total = 0;
        for (Index kz = 0; kz < (Volume::DEEP ? windows.z.size.value : 1); ++kz) {
            Index z = Volume::DEEP ? windows.z.source(at.z, kz) : 0;
            if (z < 0) continue;
            for_each_square(high, wide, [&](Index top, Index left) {
                Square square = {
                    planes * filters.channels, z, tap + (kz * high + top) * wide + left
                };
                unrolled<SQUARE>([&](int n) {
                    square.y[n] = top + n < high ? windows.y.source(at.y, top + n) : -1;
                    square.x[n] =
                        left + n < wide ? windows.x.source(at.x, left + n) : -1;
                });
#pragma unroll 1
                for (Index c = channels.first; c < channels.end; ++c)
                    total = with_square(total, square, c);
            });
        }
        return total;
    }

    // The first of some taps, and the rows and columns that they meet, or -1 for none.
    struct Square {
        Index plane, z, tap, y[SQUARE], x[SQUARE];
    };

    DEVICE Total with_square(Total total, const Square& s, Index channel) const {
        Total pixels[SQUARE * SQUARE] = {}, weights[SQUARE * SQUARE] = {};
        Index first = s.tap + channel * filters.channel_step;
        unrolled<SQUARE * SQUARE>([&](int n) {
            int j = n / SQUARE, k = n % SQUARE;
            if ((s.y[j] | s.x[k]) < 0) return;
            Index place = windows.position(s.plane + channel, s.z, s.y[j], s.x[k]);
            pixels[n] = cast<Total>(src.eval(place));
            weights[n] =
                cast<Total>(filters.weight.eval(first + j * windows.x.size.value + k));
        });
        unrolled<SQUARE * SQUARE>([&](int n) {
            total = multiply_add(pixels[n], weights[n], total);
        });
        return total;
    }
};

// Otherwise it is a tiled product, of the filters and the matrix of patches. That is
// never stored. Its element lies at the sum of two spots: a window's and a tap's. A
// thread finds the spots of its lines once, and then one for each panel.
struct Spot {
    Index position, z, y, x;
};

// The spot of a line or a term that does not exist: no sum with it is in the image,
// since the host makes an Index wide enough for twice any real coordinate.
DEVICE Spot no_spot() { return {0, 0, 0, lowest<Index>() / 2}; }

template <class Volume>
DEVICE Spot spot_at(const Volume& image, Index plane, Index z, Index y, Index x) {
    return {image.position(plane, z, y, x), z, y, x};
}

template <class Src, class Volume>
DEVICE auto pixel_at(const Src& src, const Volume& image, Spot a, Spot b) {
    bool is_inside = (!Volume::DEEP || within(a.z + b.z, image.z.extent)) &
                     within(a.y + b.y, image.y.extent) &
                     within(a.x + b.x, image.x.extent);
    return is_inside ? src.eval(add(a.position, b.position)) : typename Src::Value{};
}

// A factor, in the sense of tile.cu, whose element is `read(line, locate(term))`.
template <int N, class Line, class Locate, class Read, class Value_> struct Gathered {
    using Value = Value_;
    Share share;
    Locate locate;
    Read read;
    Line lines[N];

    DEVICE void fetch(Value (&values)[N], Index term, Index end) const {
        if (term + share.term >= end) return;
        auto place = locate(term + share.term);
        unrolled<N>([&](int n) { values[n] = read(lines[n], place); });
    }
};

template <int N, class Find, class Locate, class Read>
DEVICE auto gathered(Share share, Find find_line, Locate locate, Read read) {
    using Value = decltype(read(find_line(0), locate(0)));
    Gathered<N, decltype(find_line(0)), Locate, Read, Value> factor = {
        share, locate, read
    };
    unrolled<N>([&](int n) { factor.lines[n] = find_line(share.line(n)); });
    return factor;
}

// One product for each group and *phase* (see taps.cu). Its rows are the filters, its
// terms the channels and their taps, and its columns the windows of all the images.
template <class Src, class Weight, class Volume, class Sink, class Tiling>
struct Convolve {
    using Place = typename Volume::Place;
    Src src;
    Filters<Weight> filters;
    Volume windows;
    Sink sink;
    Tiling tiling;

    struct Phases {
        Index group;
        Phase z, y, x;

        // Which channel, and which of the phase's taps along each axis, a term is.
        DEVICE Place tap(Index term) const {
            return Volume::split(term, z.taps, y.taps, x.taps);
        }

        // Which image, and which of the phase's windows along each axis, a column is.
        DEVICE Place window(Index column) const {
            return Volume::split(column, z.windows, y.windows, x.windows);
        }
    };

    DEVICE void run() const {
        tiling.for_each([&](Task task) {
            auto [row, x] = windows.x.phase(task.matrix);
            auto [slice, y] = windows.y.phase(row);
            auto [group, z] = windows.z.phase(slice);
            Phases p = {group, z, y, x};
            Index terms = filters.channels * z.taps.value * y.taps.value * x.taps.value;
            auto tile = tiling.product(weights(p, task), patches(p, task), task, terms);
            unrolled<Tiling::COLUMNS>([&](int j) { write(tile, j, p, task); });
        });
    }

    DEVICE auto weights(const Phases& p, Task task) const {
        auto offset = [&](Index term) {
            // A convolution's one phase has every tap, in order.
            if (same<typename Volume::Axis, Dilated>) return term;
            Place t = p.tap(term);
            Index row = p.z.tap(t.z) * windows.y.size.value + p.y.tap(t.y);
            return t.outer * filters.channel_step + row * windows.x.size.value +
                   p.x.tap(t.x);
        };
        auto read = [&](Index row, Index tap) {
            if (row >= tiling.rows) return typename Weight::Value{};
            return filters.weight.eval(filters.start(p.group, row) + tap);
        };
        return gathered<Tiling::ROWS>(
            Share(true), [&](int line) { return task.row + line; }, offset, read
        );
    }

    DEVICE auto patches(const Phases& p, Task task) const {
        auto corner = [&](int line) {
            if (task.column + line >= tiling.columns) return no_spot();
            Place w = p.window(task.column + line);
            Index plane = (w.outer * filters.groups.value + p.group) * filters.channels;
            return spot_at(
                windows, plane, p.z.start(w.z), p.y.start(w.y), p.x.start(w.x)
            );
        };
        auto offset = [&](Index term) {
            Place t = p.tap(term);
            return spot_at(
                windows, t.outer, t.z * p.z.tap_step, t.y * p.y.tap_step,
                t.x * p.x.tap_step
            );
        };
        return gathered<Tiling::COLUMNS>(
            Share(false), corner, offset,
            [&](Spot a, Spot b) { return pixel_at(src, windows, a, b); }
        );
    }

    // Stores this thread's column j.
    DEVICE void
    write(const typename Tiling::Sums& tile, int j, const Phases& p, Task task) const {
        Index column = task.column + own_column(j);
        Place w = p.window(column);
        Index z = p.z.output(w.z), y = p.y.output(w.y), x = p.x.output(w.x);
        Index deep = windows.z.number.value, high = windows.y.number.value,
              wide = windows.x.number.value;
        if (column >= tiling.columns || z >= deep || y >= high || x >= wide) return;
        unrolled<Tiling::ROWS>([&](int i) {
            Index row = task.row + own_row(i);
            if (row >= tiling.rows) return;
            Index plane =
                (w.outer * filters.groups.value + p.group) * tiling.rows + row;
            sink.put(
                task.part, ((plane * deep + z) * high + y) * wide + x, tile.sums[i][j]
            );
        });
    }
};
