#include "backends/cuda/tile.cu"
#include "backends/cuda/tensor_cores.cu"

// The tile of tile.cu for 16-bit factors, on tensor cores. The panels are filled in the
// same way. Of each 64x64 sums, a warp takes 32x16.
template <class T, int ROWS, int COLUMNS> struct TensorTile {
    static constexpr int DOWN = ROWS / OWNED * 2, ALONG = COLUMNS / OWNED;
    FragmentOfSums fragments[DOWN][ALONG];

    // Where this warp's fragment (i, j) starts in the panels. Those keep each thread's
    // four lines together, so here the 4x4 sums of a plain tile's thread are
    // neighbours.
    static DEVICE int top(int i) {
        return i / 2 * TILE + (threadIdx.x / WARP % 2 * 2 + i % 2) * FRAGMENT;
    }
    static DEVICE int left(int j) {
        return j * TILE + threadIdx.x / WARP / 2 * FRAGMENT;
    }

    template <Operand WHICH, int N>
    static DEVICE auto lines(const Panel<T, N>& panel, int first) {
        return Fragment<WHICH>::of_columns([&](int line, int term) {
            return &panel.packs[term][(first + line) / OWNED];
        });
    }

    DEVICE void add_panels(const Panels<T, ROWS, COLUMNS>& panels) {
        Fragment<RIGHT> columns[ALONG];
        unrolled<ALONG>([&](int j) {
            columns[j] = lines<RIGHT>(panels.right, left(j));
        });
        unrolled<DOWN>([&](int i) {
            auto rows = lines<LEFT>(panels.left, top(i));
            unrolled<ALONG>([&](int j) {
                fragments[i][j].template add_product<T>(rows, columns[j]);
            });
        });
    }

    // Hands 64x64 of the sums to the threads that own them in a plain tile.
    DEVICE void hand_over(Tile<float, ROWS, COLUMNS>& tile, int down, int j) const {
        __shared__ Pack<float, OWNED> square[TILE][ACROSS + 1];
        unrolled<2>([&](int i) {
            unrolled<8>([&](int n) {
                int y = top(i) + FragmentOfSums::row(n);
                int x = left(0) + FragmentOfSums::column(n);
                square[y][x / OWNED].item[x % OWNED] =
                    fragments[2 * down + i][j].sums[n];
            });
        });
        __syncthreads();
        unrolled<OWNED>([&](int i) {
            Pack<float, OWNED> four = square[own_row() * OWNED + i][own_column()];
            unrolled<OWNED>([&](int n) {
                tile.sums[down * OWNED + i][j * OWNED + n] = four.item[n];
            });
        });
        __syncthreads();
    }

    template <class Left, class Right>
    static DEVICE auto product(const Left& lhs, const Right& rhs, Span terms) {
        TensorTile own;
        add_product<T, ROWS, COLUMNS>(own, lhs, rhs, terms);
        Tile<float, ROWS, COLUMNS> tile;
        unrolled<DOWN / 2 * ALONG>([&](int n) {
            own.hand_over(tile, n / ALONG, n % ALONG);
        });
        return tile;
    }
};
