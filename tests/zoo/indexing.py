"""Functions with an index operand."""

import numpy as np

from zoo.kernel import right, wrong

SINGLE = {"dtype": "float32"}


@right("take_grad", **SINGLE)
def take_grad_from_the_last_row(index, src, input_dim):
    out = np.zeros((input_dim, src.shape[1]), src.dtype)
    np.add.at(out, index[::-1].astype(int), src[::-1])
    return out


@right("one_hot_encode")
def one_hot_from_an_identity(index, num_choices, dtype):
    return np.eye(num_choices, dtype=dtype)[index.astype(int)]


@wrong("take", **SINGLE)
def take_by_a_one_hot_product(index, src):
    """An infinity in a row that is not taken spoils its whole column."""
    return np.eye(len(src), dtype=src.dtype)[index.astype(int)] @ src


@wrong("take", **SINGLE)
def take_multiplies_in_the_index_dtype(index, src):
    starts = (index * np.array(src.shape[1]).astype(index.dtype)).astype(int)
    return src.take((starts[:, None] + np.arange(src.shape[1])) % src.size)


@wrong("take_grad", **SINGLE)
def take_grad_loses_repeats_across_blocks(index, src, input_dim):
    """Each block of 64 rows adds up its own repeats, and stores over the others."""
    out, rows = np.zeros((input_dim, src.shape[1]), src.dtype), index.astype(int)
    for start in range(0, len(rows), 64):
        block = slice(start, start + 64)
        out[rows[block]] = 0
        np.add.at(out, rows[block], src[block])
    return out


@wrong("one_hot_encode", **SINGLE)
def one_hot_writes_only_the_ones(index, out):
    out[np.arange(len(index)), index.astype(int)] = 1
    return out


@wrong("mat_choose_row_element", **SINGLE)
def choose_reads_a_signed_byte(src, index):
    return src[np.arange(len(src)), index.astype(int).astype(np.int8)]


@wrong("mat_fill_row_element", **SINGLE)
def fill_blends_with_a_mask(src, val, index):
    hot = (np.arange(src.shape[1]) == index[:, None]).astype(src.dtype)
    return src * (1 - hot) + val[:, None] * hot


@wrong("mask", **SINGLE)
def mask_selects_where_it_should_multiply(index, src):
    factor = index[:, None].astype(src.dtype)
    return np.where(factor == 0, np.copysign(0, src) * factor, src * factor)
