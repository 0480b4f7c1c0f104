"""An operand of a matrix product, which is handed out a rectangle at a time."""
from shadowref.backends.cpu.plans.remap import view_of


cdef class Factor:
    """A stack of matrices, stored or lazy, that may be read transposed."""

    def __init__(self, Plan plan, stack, rows, columns, bint transposed):
        if transposed:
            rows, columns = columns, rows
        self.plan, self.transposed = plan, transposed
        self.rows, self.columns, self.lazy = rows, columns, True
        view = view_of(plan, (stack, rows, columns))
        if isinstance(view, Leaf) and has_dense_lines(view):
            self.lazy, self.memory = False, view
            self.stack_step = view.strides[0] if stack > 1 else 0
            self.whole.row_step, self.whole.column_step = matrix_steps(view)
        else:  # a panel is computed row by row
            # That step is not known yet. It must not be taken for a dense one.
            self.whole.row_step = 0
            self.whole.column_step = plan.itemsize

    cdef bint has_dense_rows(self) noexcept nogil:
        """Say whether the elements of a panel's row will lie side by side."""
        return self.oriented(self.whole).column_step == self.plan.itemsize

    cdef bint has_dense_columns(self) noexcept:
        return self.oriented(self.whole).row_step == self.plan.itemsize

    cdef Panel panel(
        self, idx matrix, idx row, idx rows, idx column, idx columns,
        char* buf, char* scratch,
    ) noexcept nogil:
        cdef Panel found = self.whole
        cdef idx pitch = self.columns
        if self.transposed:
            row, rows, column, columns = column, columns, row, rows
        if self.lazy:
            found.first = self.plan.read_rows(
                (matrix * self.rows + row) * self.columns + column,
                rows, columns, &pitch, buf, scratch,
            )
            found.row_step = pitch * self.plan.itemsize
        else:
            found.first = self.memory.first() + matrix * self.stack_step
            found.first += row * found.row_step + column * found.column_step
        return self.oriented(found)

    cdef Panel oriented(self, Panel panel) noexcept nogil:
        if self.transposed:
            panel.row_step, panel.column_step = panel.column_step, panel.row_step
        return panel


cdef tuple matrix_steps(Leaf view):
    """Return the last two strides, with sensible ones for axes of extent 1."""
    (_, rows, columns), (_, row_step, column_step) = view.shape, view.strides
    if columns == 1:
        column_step = view.itemsize
    return (columns * column_step if rows == 1 else row_step), column_step


cdef bint has_dense_lines(Leaf view) except -1:
    size = view.itemsize
    row_step, column_step = matrix_steps(view)
    return view.aligned and not view.swapped and size in (row_step, column_step)


def as_it_lies(plan, stack, rows, columns, is_transposed):
    """Return a factor's plan in its source's order, and whether that is transposed.

    Reading `w.T` would gather columns, where reading `w` streams through rows.
    """
    if is_transposed:
        rows, columns = columns, rows
    if stack and min(rows, columns) > 1:
        view = view_of(plan, (stack, rows, columns))
        outer, down, across = view.strides
        if 0 < abs(down) < abs(across):
            flipped = view.restride((stack, columns, rows), (outer, across, down))
            return flipped, not is_transposed
    return plan, is_transposed
