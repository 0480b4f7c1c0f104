#include "backends/cuda/team.cu"
#include "backends/cuda/tiling.cu"

// Matrix products of any two plans, for what cuBLAS cannot read: integers, and lazy
// factors that are not stored. The results are laid out as (stack, rows, columns).

// One operand, as lines (rows of the left, columns of the right) of terms.
template <class Src> struct Factor {
    Src src;
    Index lines, line_step, term_step, stack_step;
    Index along_terms;  // whether the memory below is contiguous that way

    // N terms of a line. They must lie together, from a multiple of N on.
    template <int N> DEVICE auto at(Index matrix, Index line, Index term) const {
        return load<N>(src, matrix * stack_step + line * line_step + term * term_step);
    }

    DEVICE Matrix<Src> from(Index matrix, Index line) const {
        Index corner = matrix * stack_step + line * line_step;
        return {src, corner, lines - line, line_step, term_step, Share(along_terms)};
    }
};

// The plain kernel, for a few rows: a warp takes one column, and its lanes share out
// the terms. So the right factor is computed once, and 4-bit weights are never stored
// as floats.
template <class Total, class Lhs, class Rhs, class Sink, int ROWS, int PACK>
struct FewRows {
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
            if (lhs.term_step == 1 && rhs.term_step == 1 && terms % PACK == 0)
                add_terms<PACK>(sums, matrix, column, own);
            else add_terms<1>(sums, matrix, column, own);
            for_rows([&](int i) {
                Total total = fold_lanes<Sum<Total>>(sums[i], WARP);
                Index row = matrix * lhs.lines + i;
                if (lane == 0) sink.put(part, row * rhs.lines + column, total);
            });
        }
    }

    template <int N>
    DEVICE void
    add_terms(Total (&sums)[ROWS], Index matrix, Index column, Span own) const {
        for (Index k = own.first + threadIdx.x % WARP * N; k < own.end; k += WARP * N) {
            auto b = rhs.template at<N>(matrix, column, k);
            for_rows([&](int i) {
                auto a = lhs.template at<N>(matrix, i, k);
                unrolled<N>([&](int n) {
                    sums[i] = multiply_add(
                        cast<Total>(a.item[n]), cast<Total>(b.item[n]), sums[i]
                    );
                });
            });
        }
    }

    template <class Visit> DEVICE void for_rows(Visit visit) const {
#pragma unroll
        for (int i = 0; i < ROWS; ++i)
            if (i < lhs.lines) visit(i);
    }
};

// With more rows, each number is worth keeping for many sums: see tile.cu.
template <class Lhs, class Rhs, class Sink, class Tiling> struct Gemm {
    Factor<Lhs> lhs;
    Factor<Rhs> rhs;
    Sink sink;
    Index terms;
    Tiling tiling;

    DEVICE void run() const {
        tiling.for_each([&](Task task) {
            auto left = lhs.from(task.matrix, task.row);
            auto right = rhs.from(task.matrix, task.column);
            tiling.write(tiling.product(left, right, task, terms), task, sink);
        });
    }
};
