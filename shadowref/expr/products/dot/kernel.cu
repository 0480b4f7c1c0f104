// A tiled matrix product of any two plans, for what cuBLAS cannot read: integers, and
// lazy factors that are not stored. A block owns a 64x64 tile of the output and each
// thread 4x4 of that, so every element fetched into shared memory serves 64
// multiplications.

constexpr int TILE = 64, DEPTH = 16, OWNED = 4, SPREAD = TILE / OWNED;

// One operand, as lines (rows of the left, columns of the right) of terms.
template <class Total, class Src> struct Factor {
    Src src;
    Index lines, line_step, term_step, stack_step;

    // Fetches DEPTH terms of TILE lines. Threads run along whichever lies together.
    DEVICE void fetch(
        Total (&tile)[DEPTH][TILE + 1], Index matrix, Index line, Index term, Index end
    ) const {
#pragma unroll
        for (int i = threadIdx.x; i < DEPTH * TILE; i += BLOCK) {
            int k = term_step == 1 ? i % DEPTH : i / TILE;
            int n = term_step == 1 ? i / DEPTH : i % TILE;
            Total value = 0;
            if (line + n < lines && term + k < end)
                value = cast<Total>(src.eval(
                    matrix * stack_step + (line + n) * line_step +
                    (term + k) * term_step
                ));
            tile[k][n] = value;
        }
    }
};

// A long sum with a small output is cut into parts, so that there are enough blocks.
// The results are laid out as (parts, stack, rows, columns).
template <class Total, class Lhs, class Rhs, class Out> struct Gemm {
    Factor<Total, Lhs> lhs;
    Factor<Total, Rhs> rhs;
    Out sink;
    Index tasks, terms, part_length;
    Divisor stack, tiles_down, tiles_across;

    DEVICE void run() const {
        for (Count t = blockIdx.x; t < Count(tasks); t += gridDim.x) {
            auto [band, across] = tiles_across.split(t);
            auto [layer, down] = tiles_down.split(band);
            auto [part, matrix] = stack.split(layer);
            Index first = part * part_length,
                  end = first + least(part_length, terms - first);
            Total totals[OWNED][OWNED] = {};
            // Summing a run at a time keeps a long float sum accurate.
            for (Index term = first; term < end; term += 1024)
                add_run(
                    totals, matrix, down * TILE, across * TILE, term,
                    least<Index>(term + 1024, end)
                );
            write(totals, layer, down * TILE, across * TILE);
        }
    }

    DEVICE void add_run(
        Total (&totals)[OWNED][OWNED], Index matrix, Index row, Index column,
        Index first, Index end
    ) const {
        __shared__ Total left[DEPTH][TILE + 1], right[DEPTH][TILE + 1];
        int y = threadIdx.x / SPREAD, x = threadIdx.x % SPREAD;
        Total sums[OWNED][OWNED] = {};
        for (Index term = first; term < end; term += DEPTH) {
            lhs.fetch(left, matrix, row, term, end);
            rhs.fetch(right, matrix, column, term, end);
            __syncthreads();
#pragma unroll
            for (int k = 0; k < DEPTH; ++k)
#pragma unroll
                for (int n = 0; n < OWNED * OWNED; ++n) {
                    int i = n / OWNED, j = n % OWNED;
                    sums[i][j] = multiply_add(
                        left[k][y + i * SPREAD], right[k][x + j * SPREAD], sums[i][j]
                    );
                }
            __syncthreads();
        }
#pragma unroll
        for (int n = 0; n < OWNED * OWNED; ++n) {
            int i = n / OWNED, j = n % OWNED;
            totals[i][j] = add(totals[i][j], sums[i][j]);
        }
    }

    DEVICE void
    write(Total (&totals)[OWNED][OWNED], Index layer, Index row, Index column) const {
#pragma unroll
        for (int n = 0; n < OWNED * OWNED; ++n) {
            int i = n / OWNED, j = n % OWNED;
            Index y = row + threadIdx.x / SPREAD + i * SPREAD;
            Index x = column + threadIdx.x % SPREAD + j * SPREAD;
            if (y < lhs.lines && x < rhs.lines)
                sink.put((layer * lhs.lines + y) * rhs.lines + x, totals[i][j]);
        }
    }

    // Kernels are compiled without FMA contraction, so a product asks for it by name.
    static DEVICE Total multiply_add(Total a, Total b, Total c) {
        if constexpr (same<Total, float>) return fmaf(a, b, c);
        else if constexpr (same<Total, double>) return fma(a, b, c);
        else return add(multiply(a, b), c);
    }
};
