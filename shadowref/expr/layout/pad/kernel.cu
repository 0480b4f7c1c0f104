template <class Src> struct Pad {
    using Value = typename Src::Value;
    Src src;
    Divisor height, width;
    Index pad_y, pad_x, src_height, src_width;
    Value value;

    DEVICE Value eval(Index i) const {
        auto [row, column] = width.split(i);
        auto [plane, line] = height.split(row);
        return pixel(plane, line, column);
    }

    // A pool knows where it is, and calls this directly.
    DEVICE Value pixel(Index plane, Index line, Index column) const {
        Index y = line - pad_y, x = column - pad_x;
        if (!within(y, src_height) || !within(x, src_width)) return value;
        return src.eval((plane * src_height + y) * src_width + x);
    }

    // For staged.cu. A span needs the rows of the source that its own rows hold.
    template <class Tiles> DEVICE auto staged(Span span, Tiles& tiles) const {
        Index first = source_rows_above(width.into(span.first));
        Index end = source_rows_above(width.into(span.end + width.value - 1));
        auto inner = tiles.stage(src, {first * src_width, end * src_width});
        return Pad<decltype(inner)>{inner, height,     width,     pad_y,
                                    pad_x, src_height, src_width, value};
    }

    DEVICE Index source_rows_above(Index row) const {
        auto [plane, line] = height.split(row);
        return plane * src_height + clamped(line - pad_y, src_height);
    }
};
