#include "backends/cuda/team.cu"

// The source is (outer, extent, inner), and its middle axis is cut into runs. One
// launch adds up each run. Those sums are scanned in turn, by this same kernel. A last
// launch then scans each run, starting from the total of the runs before it.
//
// Down columns a thread takes a run. Along rows a warp does, 32 elements at a time.

// Gives each lane the sum of the values up to its own, and leaves all in `value`.
template <class Reducer, class T> DEVICE T scan_lanes(T& value, int lane, int lanes) {
    T prefix = value;
#pragma unroll
    for (int flip = 1; flip < lanes; flip *= 2) {
        T other = from_other_lane(value, flip);
        if (lane & flip) prefix = Reducer::combine(other, prefix);
        value = Reducer::combine(value, other);
    }
    return prefix;
}

template <class Reducer, class Src, class Out, int LANES> struct Scan {
    using Total = typename Reducer::Value;
    // A load cannot pass a store, so each batch of loads comes before its stores.
    static constexpr int BATCH = 8;
    Src src;
    Out out;
    Total* sums;          // if given, each run's sum goes here, and nothing to `out`
    const Total* before;  // if given, the scan of those sums
    Index tasks, extent, run_length;
    Divisor runs, inner;

    DEVICE void run() const {
        int lane = threadIdx.x % LANES;
        for (Count t = first_thread() / LANES; t < Count(tasks);
             t += all_threads() / LANES) {
            auto [row, x] = inner.split(t);
            auto [outer, part] = runs.split(row);
            Index first = (outer * extent + part * run_length) * inner.value + x;
            Index count = least(run_length, extent - part * run_length);
            Total carry =
                before && part ? before[t - inner.value] : Reducer::identity();
            for (Index done = lane; done - lane < count; done += BATCH * LANES) {
                auto place = [&](int n) {
                    return first + (done + n * LANES) * inner.value;
                };
                Total terms[BATCH];
                unrolled<BATCH>([&](int n) {
                    terms[n] = Reducer::identity();
                    if (done + n * LANES < count)
                        terms[n] = cast<Total>(src.eval(place(n)));
                });
                unrolled<BATCH>([&](int n) {
                    Total total = Reducer::combine(
                        carry, scan_lanes<Reducer>(terms[n], lane, LANES)
                    );
                    if (done + n * LANES < count && !sums)
                        out.put(place(n), cast<typename Out::Value>(total));
                    carry = Reducer::combine(carry, terms[n]);
                });
            }
            if (sums && lane == 0) sums[t] = carry;
        }
    }
};
