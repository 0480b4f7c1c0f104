// The tile that products, convolution and attention multiply with. A block's threads
// form a square of 16x16, and each keeps 4x4 sums in registers, or in a large product
// up to 8x8. The factors pass through shared memory 16 terms at a time. For each term,
// two loads of four numbers then feed 16 multiply-adds, or four loads feed 64.

constexpr int ACROSS = 16, DEPTH = 16, OWNED = 4, TILE = ACROSS * OWNED;

// Where this thread's sum (i, j) lies in the tile. A warp is 2 threads high. Neighbours
// share their columns, since shared memory serves such a pair with one access.
DEVICE int own_row(int i = 0) {
    return threadIdx.x / WARP * 2 + threadIdx.x % 2 + i * ACROSS;
}
DEVICE int own_column(int j = 0) { return threadIdx.x % WARP / 2 + j * ACROSS; }

// DEPTH terms of some *lines*: rows of the left factor, or columns of the right. A
// thread takes N of them, ACROSS apart, and each four of those lie in one pack.
template <class T, int N> struct alignas(16) alignas(Pack<T, OWNED>) Panel {
    // The spare packs spread the terms of one line over more of the memory's banks.
    Pack<T, OWNED> packs[DEPTH][N / OWNED * ACROSS + (sizeof(T) < 4 ? 2 : 1)];

    DEVICE Pack<T, OWNED> pack(int term, int place) const { return packs[term][place]; }

    DEVICE void read(T (&values)[N], int term, int first_line) const {
        unrolled<N / OWNED>([&](int p) {
            Pack<T, OWNED> four = pack(term, first_line + p * ACROSS);
            unrolled<OWNED>([&](int n) { values[p * OWNED + n] = four.item[n]; });
        });
    }

    template <class From>
    DEVICE void write(const From (&values)[N], int term, int first_line) {
        unrolled<N / OWNED>([&](int p) {
            Pack<T, OWNED> four;
            unrolled<OWNED>([&](int n) {
                four.item[n] = cast<T>(values[p * OWNED + n]);
            });
            packs[term][first_line + p * ACROSS] = four;
        });
    }
};

// There are two of these, so that one can be filled while the other is still read.
template <class T, int ROWS, int COLUMNS> struct Panels {
    Panel<T, ROWS> left;
    Panel<T, COLUMNS> right;

    static DEVICE Panels& shared(int side) {
        __shared__ Panels panels[2];
        return panels[side];
    }
};

// A thread fetches one term of its lines for each panel. Neighbouring threads take
// whichever lie together in memory: the terms, or else the lines.
struct Share {
    int term, first_line;

    DEVICE explicit Share(bool along_terms)
        : term(along_terms ? threadIdx.x % DEPTH : threadIdx.x / ACROSS),
          first_line(along_terms ? threadIdx.x / DEPTH : threadIdx.x % ACROSS) {}
    DEVICE int line(int n) const { return first_line + n * ACROSS; }
};

// A *factor* has a `share`, and `fetch(values, term, end)`, which reads that share of
// the panel that starts at `term`. It leaves alone what is past `end`, or past its last
// line. This one is a matrix within a plan.
template <class Src> struct Matrix {
    using Value = typename Src::Value;
    const Src& src;
    Index corner, lines, line_step, term_step;
    Share share;

    template <int N>
    DEVICE void fetch(Value (&values)[N], Index term, Index end) const {
        if ((term += share.term) >= end) return;
        unrolled<N>([&](int n) {
            if (Index line = share.line(n); line < lines)
                values[n] = src.eval(corner + line * line_step + term * term_step);
        });
    }
};

// Adds some terms of a product to a tile. The whole block must call.
template <class Stored, int ROWS, int COLUMNS, class Sums, class Left, class Right>
DEVICE void add_product(Sums& tile, const Left& lhs, const Right& rhs, Span terms) {
    using Both = Panels<Stored, ROWS, COLUMNS>;
    // Each trip starts the loads of the next panels, and multiplies while they come.
    for (Index next = terms.first, side = 0;; next += DEPTH, side ^= 1) {
        typename Left::Value a[ROWS] = {};
        typename Right::Value b[COLUMNS] = {};
        lhs.fetch(a, next, terms.end);
        rhs.fetch(b, next, terms.end);
        if (next > terms.first) tile.add_panels(Both::shared(side ^ 1));
        if (next >= terms.end) break;
        Both::shared(side).left.write(a, lhs.share.term, lhs.share.first_line);
        Both::shared(side).right.write(b, rhs.share.term, rhs.share.first_line);
        __syncthreads();
    }
    __syncthreads();  // before a later call fills the panels again
}

// One thread's part of the tile.
template <class T, int ROWS = OWNED, int COLUMNS = OWNED> struct Tile {
    using Factors = Panels<T, ROWS, COLUMNS>;
    T sums[ROWS][COLUMNS] = {};

    template <class Visit> static DEVICE void for_each(Visit visit) {
        unrolled<ROWS>([&](int i) { unrolled<COLUMNS>([&](int j) { visit(i, j); }); });
    }

    // Leaves out each term whose left number `counts` refuses.
    template <class Test>
    DEVICE void add_term(const Factors& panels, int term, Test counts) {
        T a[ROWS], b[COLUMNS];
        panels.left.read(a, term, own_row());
        panels.right.read(b, term, own_column());
        for_each([&](int i, int j) {
            if (counts(a[i])) sums[i][j] = multiply_add(a[i], b[j], sums[i][j]);
        });
    }

    DEVICE void add_panels(const Factors& panels) {
        unrolled<DEPTH>([&](int term) {
            add_term(panels, term, [](T) { return true; });
        });
    }

    DEVICE void add_tile(const Tile& other) {
        for_each([&](int i, int j) { sums[i][j] = add(sums[i][j], other.sums[i][j]); });
    }

    template <class Left, class Right>
    static DEVICE Tile product(const Left& lhs, const Right& rhs, Span terms) {
        Tile tile;
        add_product<T, ROWS, COLUMNS>(tile, lhs, rhs, terms);
        return tile;
    }
};
