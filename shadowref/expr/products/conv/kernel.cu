#include "backends/cuda/taps.cu"
#include "expr/products/dot/kernel.cu"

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

// A place in the image.
struct Spot {
    Index plane, z, y, x;
};

// The plain kernel: a thread loops over the taps of one output. It runs where a group
// has so few filters, as in depthwise, that a tile would be nearly empty. Where outputs
// are few too, a thread takes only a part of the channels.
template <class Total, class Src, class Weight, class Axis, class Sink> struct Direct {
    Src src;
    Filters<Weight> filters;
    Volume<Axis> windows;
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
        Index plane = planes * filters.channels;
        Total total = 0;
        for (Index kz = 0; kz < windows.z.size.value; ++kz)
            for (Index ky = 0; ky < windows.y.size.value; ++ky) {
                Index z = windows.z.source(at.z, kz), y = windows.y.source(at.y, ky);
                for (Index kx = 0; kx < windows.x.size.value; ++kx, ++tap)
                    if (Index x = windows.x.source(at.x, kx); (z | y | x) >= 0)
                        total = with_tap(total, channels, {plane, z, y, x}, tap);
            }
        return total;
    }

    DEVICE Total with_tap(Total total, Span channels, Spot at, Index tap) const {
        for (Index c = channels.first; c < channels.end; ++c)
            total = multiply_add(
                cast<Total>(src.eval(windows.position(at.plane + c, at.z, at.y, at.x))),
                cast<Total>(filters.weight.eval(tap + c * filters.channel_step)), total
            );
        return total;
    }
};

// Otherwise it is a tiled product, of the filters and the matrix of patches. That is
// never stored. Its element lies at the sum of two spots: a window's and a tap's. A
// thread finds the spots of its four lines once, and then one for each panel.

// The plane of a line or a term that does not exist.
constexpr Index NO_PLANE = -1;

template <class Total, class Src, class Axis>
DEVICE Total pixel_at(const Src& src, const Volume<Axis>& image, Spot a, Spot b) {
    Index z = a.z + b.z, y = a.y + b.y, x = a.x + b.x;
    bool is_inside = (a.plane | b.plane) >= 0 && within(z, image.z.extent) &&
                     within(y, image.y.extent) && within(x, image.x.extent);
    if (!is_inside) return 0;
    return cast<Total>(src.eval(image.position(a.plane + b.plane, z, y, x)));
}

// A factor, in the sense of tile.cu, whose element is `read(line, locate(term))`.
template <class Total, class Line, class Locate, class Read> struct Gathered {
    Share share;
    Locate locate;
    Read read;
    Line lines[OWNED];

    DEVICE Pack<Total, OWNED> fetch(Index term, Index end) const {
        Pack<Total, OWNED> got = {};
        if (term + share.term < end) {
            auto place = locate(term + share.term);
            for_owned([&](int n) { got.item[n] = read(lines[n], place); });
        }
        return got;
    }
};

template <class Total, class Find, class Locate, class Read>
DEVICE auto gathered(Share share, Find find_line, Locate locate, Read read) {
    Gathered<Total, decltype(find_line(0)), Locate, Read> factor = {
        share, locate, read
    };
    for_owned([&](int n) { factor.lines[n] = find_line(share.line(n)); });
    return factor;
}

// One product for each group and *phase* (see taps.cu). Its rows are the filters, its
// terms the channels and their taps, and its columns the windows of all the images.
template <class Total, class Src, class Weight, class Axis, class Sink>
struct Convolve {
    Src src;
    Filters<Weight> filters;
    Volume<Axis> windows;
    Sink sink;
    Tiling tiling;

    struct Phases {
        Index group;
        Phase z, y, x;

        // Which channel, and which of the phase's taps along each axis, a term is.
        DEVICE Spot tap(Index term) const {
            auto [row, kx] = x.taps.split(term);
            auto [slice, ky] = y.taps.split(row);
            auto [channel, kz] = z.taps.split(slice);
            return {channel, kz, ky, kx};
        }

        // Which image, and which of the phase's windows along each axis, a column is.
        DEVICE Spot window(Index column) const {
            auto [row, i] = x.windows.split(column);
            auto [slice, j] = y.windows.split(row);
            auto [image, k] = z.windows.split(slice);
            return {image, k, j, i};
        }
    };

    DEVICE void run() const {
        tiling.for_each([&](Tiling::Task task) {
            auto [row, x] = windows.x.phase(task.matrix);
            auto [slice, y] = windows.y.phase(row);
            auto [group, z] = windows.z.phase(slice);
            Phases p = {group, z, y, x};
            Index taps = z.taps.value * y.taps.value * x.taps.value;
            Span terms = tiling.terms_of(task, filters.channels * taps);
            auto tile = product_of<Total>(weights(p, task), patches(p, task), terms);
            for_owned([&](int j) { write(tile, j, p, task); });
        });
    }

    DEVICE auto weights(const Phases& p, Tiling::Task task) const {
        auto filter = [&](int line) -> Index {
            Index row = task.row + line;
            return row < tiling.rows ? filters.start(p.group, row) : -1;
        };
        auto offset = [&](Index term) {
            Spot t = p.tap(term);
            Index row = p.z.tap(t.z) * windows.y.size.value + p.y.tap(t.y);
            return t.plane * filters.channel_step + row * windows.x.size.value +
                   p.x.tap(t.x);
        };
        return gathered<Total>(
            Share(true), filter, offset, [&](Index start, Index tap) {
                return start < 0 ? Total(0)
                                 : cast<Total>(filters.weight.eval(start + tap));
            }
        );
    }

    DEVICE auto patches(const Phases& p, Tiling::Task task) const {
        auto corner = [&](int line) -> Spot {
            if (task.column + line >= tiling.columns) return {NO_PLANE};
            Spot w = p.window(task.column + line);
            Index plane = (w.plane * filters.groups.value + p.group) * filters.channels;
            return {plane, p.z.start(w.z), p.y.start(w.y), p.x.start(w.x)};
        };
        auto offset = [&](Index term) -> Spot {
            Spot t = p.tap(term);
            return {
                t.plane, t.z * p.z.tap_step, t.y * p.y.tap_step, t.x * p.x.tap_step
            };
        };
        return gathered<Total>(Share(false), corner, offset, [&](Spot a, Spot b) {
            return pixel_at<Total>(src, windows, a, b);
        });
    }

    // Stores this thread's column j.
    DEVICE void
    write(const Tile<Total>& tile, int j, const Phases& p, Tiling::Task task) const {
        Index column = task.column + own_column() + j;
        Spot w = p.window(column);
        Index z = p.z.output(w.z), y = p.y.output(w.y), x = p.x.output(w.x);
        Index deep = windows.z.number.value, high = windows.y.number.value,
              wide = windows.x.number.value;
        if (column >= tiling.columns || z >= deep || y >= high || x >= wide) return;
        for_owned([&](int i) {
            Index row = task.row + own_row() + i;
            if (row >= tiling.rows) return;
            Index plane =
                (w.plane * filters.groups.value + p.group) * tiling.rows + row;
            sink.put(
                task.part, ((plane * deep + z) * high + y) * wide + x, tile.sums[i][j]
            );
        });
    }
};
