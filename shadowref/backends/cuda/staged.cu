// Staging: a block computes a span of a plan once, into shared memory.
//
// Where windows overlap, the plain kernel computes a lazy source again for every window
// that reads it. This one cuts the output into spans, one to a block, and asks its plan
// for `staged(span, tiles)`: a plan of the same elements, valid in that span alone, in
// which each part that is read often has become a StagedSpan. The whole block must
// call.

constexpr int SHARED_BYTES = 24 << 10, PACK_BYTES = 16;

// The plan of elements in shared memory, from element `first` on.
template <class T> struct StagedSpan {
    using Value = T;
    T* elements;
    Index first;

    DEVICE T eval(Index i) const { return elements[i - first]; }
    DEVICE void put(Index i, T value) const { elements[i - first] = value; }

    template <int N> DEVICE Pack<T, N>& pack(Index i) const {
        return *reinterpret_cast<Pack<T, N>*>(elements + (i - first));
    }
    template <int N> DEVICE void put_pack(Index i, Pack<T, N> value) const {
        pack<N>(i) = value;
    }
};

// Stands for a plan that has nothing to stage, without copying it.
template <class Plan> struct Unstaged {
    using Value = typename Plan::Value;
    const Plan& plan;

    DEVICE Value eval(Index i) const { return plan.eval(i); }
    template <int N> DEVICE Pack<Value, N> pack(Index i) const {
        return load<N>(plan, i);
    }
};

// Hands out a block's shared memory. The host has made sure that there is enough.
struct Tiles {
    char* unused;

    template <class T> DEVICE StagedSpan<T> take(Span span) {
        constexpr Index N = PACK_BYTES / sizeof(T);  // packs must stay aligned
        StagedSpan<T> tile = {reinterpret_cast<T*>(unused), span.first & -N};
        unused += ((span.end - tile.first + N - 1) & -N) * sizeof(T);
        return tile;
    }

    template <class Plan> DEVICE auto stage(const Plan& plan, Span span) {
        return choose(plan, span, 0);
    }

    // The first overload wins, but exists only for plans that have a `staged` method.
    template <class Plan>
    DEVICE auto choose(const Plan& plan, Span span, int)
        -> decltype(plan.staged(span, *this)) {
        return plan.staged(span, *this);
    }
    template <class Plan> DEVICE Unstaged<Plan> choose(const Plan& plan, Span, long) {
        return {plan};
    }
};

// The block sets out[i] = src[i] over a span that starts at a multiple of N.
template <int N, class Out, class Src>
DEVICE void copy_span(const Out& out, const Src& src, Span span) {
    Index tail = span.end & -N;
    for (Index i = span.first + threadIdx.x * N; i < tail; i += BLOCK * N)
        out.template put_pack<N>(i, load<N>(src, i));
    if constexpr (N > 1) {
        Index i = tail + threadIdx.x;
        if (i < span.end) out.put(i, src.eval(i));
    }
}

// Marks a plan that is worth staging. To any other kernel it is just that plan.
template <class Src, int N> struct Staged {
    using Value = typename Src::Value;
    Src src;

    DEVICE Value eval(Index i) const { return src.eval(i); }

    DEVICE StagedSpan<Value> staged(Span span, Tiles& tiles) const {
        span.first &= -N;
        auto source = tiles.stage(src, span);
        StagedSpan<Value> tile = tiles.take<Value>(span);
        copy_span<N>(tile, source, span);
        __syncthreads();
        return tile;
    }
};

template <class Out, class Src, int N> struct SaveStaged {
    Out out;
    Src src;
    Index size, spans, span_length;

    DEVICE void run() const {
        __shared__ Pack<char, PACK_BYTES> memory[SHARED_BYTES / PACK_BYTES];
        for (Count s = blockIdx.x; s < Count(spans); s += gridDim.x) {
            Index first = s * span_length;
            Span span = {first, least(first + span_length, size)};
            Tiles tiles = {reinterpret_cast<char*>(memory)};
            copy_span<N>(out, tiles.stage(src, span), span);
            __syncthreads();  // before the next span overwrites the tiles
        }
    }
};
