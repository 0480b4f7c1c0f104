#include "backends/cuda/team.cu"
#include "backends/cuda/tile.cu"
#include "backends/cuda/parts.cu"

// Matrix products of any two plans, for what cuBLAS cannot read: integers, and lazy
// factors that are not stored. The results are laid out as (stack, rows, columns).

// One operand, as lines (rows of the left, columns of the right) of terms.
template <class Src> struct Factor {
    Src src;
    Index lines, line_step, term_step, stack_step;
    Index along_terms;  // whether the memory below is contiguous that way

    DEVICE auto at(Index matrix, Index line, Index term) const {
        return src.eval(matrix * stack_step + line * line_step + term * term_step);
    }

    template <class Total>
    DEVICE Matrix<Total, Src> from(Index matrix, Index line) const {
        Index corner = matrix * stack_step + line * line_step;
        return {src, corner, lines - line, line_step, term_step, Share(along_terms)};
    }
};

// The plain kernel, for a few rows: a warp takes one column, and its lanes share out
// the terms. So the right factor is computed once, and 4-bit weights are never stored
// as floats.
template <class Total, class Lhs, class Rhs, class Sink, int ROWS> struct FewRows {
    Factor<Lhs> lhs;
    Factor<Rhs> rhs;
    Sink sink;
    Index tasks, terms;
    Divisor parts, columns;

    DEVICE void run() const {
        int lane = threadIdx.x % WARP;
        for (Count t = first_thread() / WARP; t < Count(tasks);
             t += all_threads() / WARP) {
            auto [line, part] = parts.split(t);
            auto [matrix, column] = columns.split(line);
            Span own = part_of({0, terms}, part, parts, WARP);
            Total sums[ROWS] = {};
            for (Index k = own.first + lane; k < own.end; k += WARP) {
                Total b = cast<Total>(rhs.at(matrix, column, k));
                for_rows([&](int i) {
                    sums[i] =
                        multiply_add(cast<Total>(lhs.at(matrix, i, k)), b, sums[i]);
                });
            }
            for_rows([&](int i) {
                Total total = fold_lanes<Sum<Total>>(sums[i], WARP);
                Index row = matrix * lhs.lines + i;
                if (lane == 0) sink.put(part, row * rhs.lines + column, total);
            });
        }
    }

    template <class Visit> DEVICE void for_rows(Visit visit) const {
#pragma unroll
        for (int i = 0; i < ROWS; ++i)
            if (i < lhs.lines) visit(i);
    }
};

// Summing a run at a time keeps a long float sum accurate.
template <class Total, class Left, class Right>
DEVICE Tile<Total> product_of(const Left& lhs, const Right& rhs, Span terms) {
    constexpr int RUN = 1024;
    Tile<Total> total;
    for (Index term = terms.first; term < terms.end; term += RUN) {
        Tile<Total> run;
        run.add_product(lhs, rhs, term, least<Index>(term + RUN, terms.end));
        for_each_sum([&](int i, int j) {
            total.sums[i][j] = add(total.sums[i][j], run.sums[i][j]);
        });
    }
    return total;
}

// The tiles of a stack of products. A block takes one part of the terms of one tile.
struct Tiling {
    Index tasks, rows, columns;
    Divisor parts, tiles_down, tiles_across;

    struct Task {
        Index matrix, row, column, part;
    };

    template <class Visit> DEVICE void for_each(Visit visit) const {
        for (Count t = blockIdx.x; t < Count(tasks); t += gridDim.x) {
            auto [tile, part] = parts.split(t);
            auto [band, across] = tiles_across.split(tile);
            auto [matrix, down] = tiles_down.split(band);
            visit(Task{matrix, down * TILE, across * TILE, part});
        }
    }

    DEVICE Span terms_of(Task task, Index terms) const {
        return part_of({0, terms}, task.part, parts, DEPTH);
    }

    template <class Total, class Sink>
    DEVICE void write(const Tile<Total>& tile, Task task, const Sink& sink) const {
        for_each_sum([&](int i, int j) {
            Index y = task.row + own_row() + i, x = task.column + own_column() + j;
            if (y < rows && x < columns)
                sink.put(
                    task.part, (task.matrix * rows + y) * columns + x, tile.sums[i][j]
                );
        });
    }
};

// With more rows, each number is worth keeping for many sums: see tile.cu.
template <class Total, class Lhs, class Rhs, class Sink> struct Gemm {
    Factor<Lhs> lhs;
    Factor<Rhs> rhs;
    Sink sink;
    Index terms;
    Tiling tiling;

    DEVICE void run() const {
        tiling.for_each([&](Tiling::Task task) {
            auto left = lhs.template from<Total>(task.matrix, task.row);
            auto right = rhs.template from<Total>(task.matrix, task.column);
            Span own = tiling.terms_of(task, terms);
            tiling.write(product_of<Total>(left, right, own), task, sink);
        });
    }
};
