#include "backends/cuda/parts.cu"
#include "backends/cuda/tensor_tile.cu"

// Sharing out the tiles of a stack of products among blocks.

// What one block multiplies: one part of the terms of the tile at a row and a column.
struct Task {
    Index matrix, row, column, part;
};

// Each thread keeps ROWS x COLUMNS sums.
template <class Total, int ROWS_, int COLUMNS_> struct Tiling {
    static constexpr int ROWS = ROWS_, COLUMNS = COLUMNS_;
    using Sums = Tile<Total, ROWS, COLUMNS>;
    Index tasks, rows, columns;
    Divisor parts, tiles_down, tiles_across;

    // Tiles that share their columns run side by side, so those stay in the cache.
    template <class Visit> DEVICE void for_each(Visit visit) const {
        for (Count t = blockIdx.x; t < Count(tasks); t += gridDim.x) {
            auto [band, down] = tiles_down.split(t);
            auto [whole, across] = tiles_across.split(band);
            auto [matrix, part] = parts.split(whole);
            visit(Task{matrix, down * ROWS * ACROSS, across * COLUMNS * ACROSS, part});
        }
    }

    // Multiplies a task's part of so many terms.
    template <class Left, class Right>
    DEVICE Sums
    product(const Left& lhs, const Right& rhs, Task task, Index terms) const {
        using T = typename Left::Value;
        constexpr bool SUITS_TENSOR_CORES =
            HAS_TENSOR_CORES && is_narrow<T> && same<T, typename Right::Value>;
        using Method = typename Either<
            SUITS_TENSOR_CORES, TensorTile<T, ROWS, COLUMNS>, Sums>::Type;
        Span own = part_of({0, terms}, task.part, parts, DEPTH);
        // Summing a run at a time keeps a long float sum accurate. A large tile has no
        // registers for that, so the host keeps its parts short.
        if constexpr (ROWS * COLUMNS > OWNED * OWNED)
            return Method::product(lhs, rhs, own);
        else {
            constexpr int RUN = 1024;
            Sums total;
            for (Index term = own.first; term < own.end; term += RUN)
                total.add_tile(
                    Method::product(lhs, rhs, {term, least<Index>(term + RUN, own.end)})
                );
            return total;
        }
    }

    template <class Sink>
    DEVICE void write(const Sums& tile, Task task, const Sink& sink) const {
        tile.for_each([&](int i, int j) {
            Index y = task.row + own_row(i), x = task.column + own_column(j);
            if (y < rows && x < columns)
                sink.put(
                    task.part, (task.matrix * rows + y) * columns + x, tile.sums[i][j]
                );
        });
    }
};
