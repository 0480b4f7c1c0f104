// Values go straight to the kernels in backends/cuda/reduce.cu. So do positions: each
// element travels with its number, and a reducer picks between two such pairs.
template <class T> struct Numbered {
    T value;
    long long number;
};

template <class Src> struct WithNumbers {
    using T = Wide<typename Src::Value>;
    using Value = Numbered<T>;
    Src src;

    DEVICE Value eval(Index i) const { return {cast<T>(src.eval(i)), i}; }
};

// A tie goes to the lower number, so the order of combining does not matter.
template <class Pair, class Extreme> struct FirstExtreme {
    using Value = Pair;

    static DEVICE Pair identity() {
        return {Extreme::identity(), highest<long long>()};
    }

    static DEVICE Pair combine(Pair a, Pair b) {
        auto best = Extreme::combine(a.value, b.value);
        bool a_has_it = a.value == best || a.value != a.value;
        bool b_has_it = b.value == best || b.value != b.value;
        return a_has_it && (!b_has_it || a.number < b.number) ? a : b;
    }
};

// The last pass turns the winner's number into its position along the axis.
template <class Pair, class Out> struct PositionSink {
    Pair* partial;
    Out out;
    Divisor length, trailing;

    DEVICE void put(Index i, Pair winner) const {
        if (partial) partial[i] = winner;
        else out.put(i, length.split(trailing.into(winner.number)).remainder);
    }
};
