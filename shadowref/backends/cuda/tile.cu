// The tile that products, convolution and attention multiply with. A block owns 64x64
// sums, and each thread keeps 4x4 of them in registers. The factors pass through shared
// memory 16 terms at a time. For each term a thread then makes two loads, of four
// numbers each, and 16 multiply-adds.

constexpr int TILE = 64, DEPTH = 16, OWNED = 4, ACROSS = TILE / OWNED;

// Where this thread's sums start in the tile. ACROSS neighbouring threads share rows.
DEVICE int own_row() { return threadIdx.x / ACROSS * OWNED; }
DEVICE int own_column() { return threadIdx.x % ACROSS * OWNED; }

// Registers cannot be indexed at run time, so such loops must be unrolled.
template <class Visit> DEVICE void for_owned(Visit visit) {
#pragma unroll
    for (int i = 0; i < OWNED; ++i) visit(i);
}
template <class Visit> DEVICE void for_each_sum(Visit visit) {
    for_owned([&](int i) { for_owned([&](int j) { visit(i, j); }); });
}

// DEPTH terms of TILE *lines*: rows of the left factor, or columns of the right.
template <class T> struct Panel {
    // The spare pack spreads the terms of one line over more of the memory's banks.
    Pack<T, OWNED> packs[DEPTH][ACROSS + 1];

    DEVICE T& at(int term, int line) {
        return packs[term][line / OWNED].item[line % OWNED];
    }
    DEVICE Pack<T, OWNED> from(int term, int line) const {
        return packs[term][line / OWNED];
    }
};

template <class T> struct Panels {
    Panel<T> left, right;

    static DEVICE Panels& shared() {
        __shared__ Panels panels;
        return panels;
    }
};

// A thread fetches one term of four lines for each panel. Neighbouring threads take
// whichever lie together in memory: the terms, or else the lines.
struct Share {
    int term, first_line;

    DEVICE explicit Share(bool along_terms)
        : term(along_terms ? threadIdx.x % DEPTH : threadIdx.x / ACROSS),
          first_line(along_terms ? threadIdx.x / DEPTH : threadIdx.x % ACROSS) {}
    DEVICE int line(int n) const { return first_line + n * ACROSS; }

    template <class T> DEVICE void store(Panel<T>& panel, Pack<T, OWNED> got) const {
        for_owned([&](int n) { panel.at(term, line(n)) = got.item[n]; });
    }
};

// A *factor* has a `share`, and `fetch(term, end)`, which gives that share of the panel
// that starts at `term`. Past `end`, or past its last line, it gives zeros. This one is
// a matrix within a plan.
template <class T, class Src> struct Matrix {
    const Src& src;
    Index corner, lines, line_step, term_step;
    Share share;

    DEVICE Pack<T, OWNED> fetch(Index term, Index end) const {
        Pack<T, OWNED> got = {};
        if ((term += share.term) < end)
            for_owned([&](int n) {
                if (Index line = share.line(n); line < lines)
                    got.item[n] =
                        cast<T>(src.eval(corner + line * line_step + term * term_step));
            });
        return got;
    }
};

template <class T> struct Tile {
    T sums[OWNED][OWNED] = {};

    // Leaves out each term whose left number `counts` refuses.
    template <class Test> DEVICE void add_term(int term, Test counts) {
        auto a = Panels<T>::shared().left.from(term, own_row());
        auto b = Panels<T>::shared().right.from(term, own_column());
        for_each_sum([&](int i, int j) {
            if (counts(a.item[i]))
                sums[i][j] = multiply_add(a.item[i], b.item[j], sums[i][j]);
        });
    }

    DEVICE void add_panels() {
#pragma unroll
        for (int term = 0; term < DEPTH; ++term) add_term(term, [](T) { return true; });
    }

    // Adds the terms from `first` to `end`. The whole block must call.
    template <class Left, class Right>
    DEVICE void add_product(const Left& lhs, const Right& rhs, Index first, Index end) {
        // Each trip starts the loads of the next panels, and multiplies while they
        // come.
        for (Index next = first;; next += DEPTH) {
            auto a = lhs.fetch(next, end), b = rhs.fetch(next, end);
            if (next > first) add_panels();
            __syncthreads();
            if (next >= end) return;
            lhs.share.store(Panels<T>::shared().left, a);
            rhs.share.store(Panels<T>::shared().right, b);
            __syncthreads();
        }
    }
};
