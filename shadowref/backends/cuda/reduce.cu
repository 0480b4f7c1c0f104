#include "backends/cuda/team.cu"

// Reductions, in passes: each folds runs of terms into partial results for the next.
// Nothing is added atomically, so the order, and with it the result, is always the
// same.

// Where a pass puts its results: among the partial ones, or finished, in the output.
template <class Total, class Out> struct Sink {
    Total* partial;  // null in the last pass
    Out out;
    Total scale;
    Index sign;  // 0 to store, and otherwise to add or subtract

    DEVICE void put(Index i, Total total) const {
        using Value = typename Out::Value;
        if (partial) {
            partial[i] = total;
            return;
        }
        Value value = cast<Value>(multiply(total, scale));
        if (sign) {
            Total old = cast<Total>(out.eval(i)), change = cast<Total>(value);
            value = cast<Value>(sign > 0 ? add(old, change) : subtract(old, change));
        }
        out.put(i, value);
    }
};

// A warp folds each run of each row of (before, kept, length), N elements per access.
// The results are laid out as (kept, before, runs), ready to be rows again.
template <class Reducer, class Src, class Out, int N> struct FoldRows {
    using Total = typename Reducer::Value;
    Src src;
    Out sink;
    Index tasks, length, run_length, before;
    Divisor runs, kept;

    DEVICE void run() const {
        int lane = threadIdx.x % WARP;
        for (Count t = first_thread() / WARP; t < Count(tasks);
             t += all_threads() / WARP) {
            auto [row, part] = runs.split(t);
            Index first = row * length + part * run_length;
            Index count = least(run_length, length - part * run_length);
            Total total = fold_lanes<Reducer>(my_share(first, count, lane), WARP);
            auto [copy, output] = kept.split(row);
            if (lane == 0)
                sink.put((output * before + copy) * runs.value + part, total);
        }
    }

    DEVICE Total my_share(Index first, Index count, int lane) const {
        Total total = Reducer::identity();
        Index head = least<Index>(-first & (N - 1), count), packs = (count - head) / N;
#pragma unroll 4
        for (Index p = lane; p < packs; p += WARP) {
            auto pack = load<N>(src, first + head + p * N);
#pragma unroll
            for (auto item : pack.item)
                total = Reducer::combine(total, cast<Total>(item));
        }
        // Fewer than 2 * N elements lie before and after the whole packs.
        if (N > 1 && lane < count - packs * N) {
            Index i = lane < head ? lane : lane + packs * N;
            total = Reducer::combine(total, cast<Total>(src.eval(first + i)));
        }
        return total;
    }
};

// A thread folds each run of each column of (outer, length, inner). Neighbouring
// threads read neighbouring columns. The results are laid out as (outer, runs, inner).
template <class Reducer, class Src, class Out> struct FoldColumns {
    using Total = typename Reducer::Value;
    Src src;
    Out sink;
    Index tasks, length, run_length;
    Divisor runs, inner;

    DEVICE void run() const {
        for (Count t = first_thread(); t < Count(tasks); t += all_threads()) {
            auto [row, x] = inner.split(t);
            auto [outer, part] = runs.split(row);
            Index first = (outer * length + part * run_length) * inner.value + x;
            Index count = least(run_length, length - part * run_length);
            Total total = Reducer::identity();
#pragma unroll 8
            for (Index y = 0; y < count; ++y)
                total = Reducer::combine(
                    total, cast<Total>(src.eval(first + y * inner.value))
                );
            sink.put(t, total);
        }
    }
};
