// Long sums with few results would leave most of a GPU idle, so they are cut into
// *parts*. A second launch adds those up in a fixed order, so the result never varies.

// Where a kernel puts one part of each of `size` sums.
template <class Total, class Out> struct Parts {
    Total* partial;  // null if there is only one part
    Out out;
    Index size, count;

    DEVICE void put(Index part, Index i, Total total) const {
        if (partial) partial[part * size + i] = total;
        else out.put(i, total);
    }

    DEVICE void run() const {
        for (Count i = first_thread(); i < Count(size); i += all_threads()) {
            Total total = 0;
#pragma unroll 8
            for (Index part = 0; part < count; ++part)
                total = add(total, partial[part * size + i]);
            out.put(i, total);
        }
    }
};

// One of `count` shares of some terms, which starts at a multiple of `unit` from the
// first. The last shares may be empty.
DEVICE Span part_of(Span all, Index part, Divisor count, int unit) {
    Index length = count.into(most<Index>(all.end - all.first, 0) + count.value - 1);
    length = (length + unit - 1) / unit * unit;
    Index first = all.first + part * length;
    return {first, least(first + length, all.end)};
}
