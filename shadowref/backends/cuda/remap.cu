// The plan of every expression that only moves elements. Its *formula* is a struct
// whose `source(i)` says where output element i comes from.
template <class Formula, class Src> struct Remapped {
    using Value = typename Src::Value;
    Formula formula;
    Src src;
    // The longest packs that come from one pack of the source, and from one element.
    Index in_order, repeated;

    DEVICE Value eval(Index i) const { return src.eval(formula.source(i)); }

    template <int N> DEVICE Pack<Value, N> pack(Index i) const {
        if (in_order >= N) return load<N>(src, formula.source(i));
        if (repeated < N) return one_by_one<N>(*this, i);
        Pack<Value, N> pack;
        Value value = eval(i);
#pragma unroll
        for (int k = 0; k < N; ++k) pack.item[k] = value;
        return pack;
    }

    // Remapped memory is a destination too.
    DEVICE void put(Index i, Value value) const { src.put(formula.source(i), value); }

    template <int N> DEVICE void put_pack(Index i, Pack<Value, N> pack) const {
        if (in_order >= N) return src.template put_pack<N>(formula.source(i), pack);
#pragma unroll
        for (int k = 0; k < N; ++k) put(i + k, pack.item[k]);
    }
};

// The most general formula: a stride for each axis. Axes are listed innermost first.
template <int MAX_RANK> struct Strides {
    struct Axis {
        Divisor extent;
        Index stride;
    };
    Axis axes[MAX_RANK];
    Index rank, offset;

    DEVICE Index source(Index i) const {
        Index position = offset;
        // With a literal bound, each axis is found at a fixed place in the arguments.
#pragma unroll 4
        for (int axis = 0; axis < MAX_RANK - 1; ++axis) {
            if (axis == rank - 1) return position + i * axes[axis].stride;
            auto [rest, along] = axes[axis].extent.split(i);
            position += along * axes[axis].stride;
            i = rest;
        }
        return position + i * axes[MAX_RANK - 1].stride;
    }
};
