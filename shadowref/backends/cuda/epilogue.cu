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

    template <class Wider> DEVICE void put(Index i, Wider value) const {
        if constexpr (same<Maps, Latest<T>>) return out.put(i, cast<T>(value));
        Latest<T>::slot() = cast<T>(value);
        out.put(i, maps.eval(i));
    }
};

// What a kernel writes an output to, if nothing reads that output.
template <class T> struct Nowhere {
    using Value = T;

    DEVICE void put(Index, T) const {}
};
