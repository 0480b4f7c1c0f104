// A patch, and the tap with which it covers some position.
struct Landing {
    Index patch, tap;
};

// Patches along one axis. Position = patch * stride + tap * dilate.
struct PatchAxis {
    Index taps, dilate, number;
    // From one landing on a position to the next, the tap rises and the patch falls.
    Index tap_step, patch_step;
    Index overlap;  // the most landings on one position
    Divisor stride, extent;

    // The landing with the lowest tap. Its patch may lie past the last.
    DEVICE Landing first_landing(Index position) const {
        auto [patch, miss] = stride.split(position);
        if (dilate == 1 || miss == 0) return {patch, miss};
        for (Index tap = 1; tap < taps && tap * dilate <= position; ++tap) {
            auto [earlier, off] = stride.split(position - tap * dilate);
            if (off == 0) return {earlier, tap};
        }
        return {0, taps};
    }

    DEVICE Landing later(Landing first, Count n) const {
        return {Index(first.patch - n * patch_step), Index(first.tap + n * tap_step)};
    }
    DEVICE bool exists(Landing landing) const {
        return within(landing.tap, taps) && within(landing.patch, number);
    }
};

// One thread owns one pixel, and adds up what each patch put there.
template <class Total, bool UNROLL, class Src> struct PackPatches {
    using Value = typename Src::Value;
    Src src;
    PatchAxis down, across;
    Divisor channels;
    Index columns;

    DEVICE Value eval(Index i) const {
        auto [line, x] = across.extent.split(i);
        auto [plane, y] = down.extent.split(line);
        auto [image, channel] = channels.split(plane);
        Landing top = down.first_landing(y), left = across.first_landing(x);
        // With literal bounds the loops unroll, and all their loads are in flight at
        // once.
        Index overlap = most(down.overlap, across.overlap);
        if (UNROLL && overlap == 2) return gather(image, channel, top, left, 2, 2);
        if (UNROLL && overlap == 3) return gather(image, channel, top, left, 3, 3);
        return gather(image, channel, top, left, down.overlap, across.overlap);
    }

    DEVICE Value gather(
        Index image, Index channel, Landing top, Landing left, Index height, Index width
    ) const {
        Total total = 0;
        for (Index a = 0; a < height; ++a)
            for (Index b = 0; b < width; ++b) {
                Landing y = down.later(top, a), x = across.later(left, b);
                if (!down.exists(y) || !across.exists(x)) continue;
                Index row = (channel * down.taps + y.tap) * across.taps + x.tap;
                Index column =
                    (image * down.number + y.patch) * across.number + x.patch;
                total = add(total, cast<Total>(src.eval(row * columns + column)));
            }
        return cast<Value>(total);
    }
};
