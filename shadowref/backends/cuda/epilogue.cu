// Taking a layer's elements through the maps that follow it, before they are stored.

// A layer's element, as those maps read it: the one that this thread has just finished.
template <class T> struct Latest {
    using Value = T;

    static DEVICE T& slot() {
        __shared__ T slots[BLOCK];
        return slots[threadIdx.x];
    }
    DEVICE T eval(Index) const { return slot(); }
};

// What a layer's kernel writes to. `Maps` is a plan over `Latest<T>`, or just that.
template <class T, class Out, class Maps> struct Epilogue {
    Out out;
    Maps maps;

    template <class Wider> DEVICE auto mapped(Index i, Wider value) const {
        if constexpr (same<Maps, Latest<T>>) return cast<T>(value);
        else {
            Latest<T>::slot() = cast<T>(value);
            return maps.eval(i);
        }
    }

    template <class Wider> DEVICE void put(Index i, Wider value) const {
        out.put(i, mapped(i, value));
    }

    template <int N, class Wider>
    DEVICE void put_pack(Index i, Pack<Wider, N> values) const {
        Pack<typename Maps::Value, N> pack;
        unrolled<N>([&](int n) { pack.item[n] = mapped(i + n, values.item[n]); });
        out.template put_pack<N>(i, pack);
    }
};

// What a kernel writes an output to, if nothing reads that output.
template <class T> struct Nowhere {
    using Value = T;

    DEVICE void put(Index, T) const {}
    template <int N> DEVICE void put_pack(Index, Pack<T, N>) const {}
};
