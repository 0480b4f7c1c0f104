"""Attention over a cache that lies in pages, as servers of language models keep it."""

from __future__ import annotations

from typing import Any

from shadowref.core import Call, Exp, Index, MakeTensorExp, Operand, Scalar
from shadowref.core.building import full
from shadowref.core.families import CompositeExp
from shadowref.core.indices import as_index
from shadowref.core.layers import remembered
from shadowref.expr.layers.attention.reference import AttentionExp, Causal


class _InOrder(MakeTensorExp):
    """The rows of some pages as ``(B, G, S, D)``, in the order that a table gives."""

    _operand_names = ("pages", "table")

    def __init__(self, pages: Exp, table: Exp) -> None:
        self.pages, self.table = pages, table
        _, heads, size, width = pages.shape
        super().__init__((len(table), heads, table.shape[1] * size, width), pages.dtype)

    def _at(self, index: Index) -> Scalar:
        entry, head, key, feature = index
        slot, row = divmod(key, self.pages.shape[2])
        found = self.table.at(entry, slot)
        page = as_index(found, len(self.pages), "paged_attention", "table")
        return self.pages.at(page, head, row, feature)


class PagedAttentionExp(CompositeExp):
    """The lazy result of :func:`paged_attention`.

    Attributes
    ----------
    q, k_pages, v_pages, table, lengths, mask : Exp
        The operands. ``mask`` may be ``None``.
    """

    _function = "paged_attention"
    _operand_names = ("q", "k_pages", "v_pages", "table", "lengths", "mask")
    _parameter_names = ("_options",)

    def __init__(
        self,
        q: Operand,
        k_pages: Operand,
        v_pages: Operand,
        table: Operand,
        lengths: Operand,
        *,
        mask: Operand | None = None,
        causal: Causal = False,
        scale: float | None = None,
        window: int | None = None,
        softcap: float | None = None,
    ) -> None:
        call, axes = Call("paged_attention"), "pages, heads, keys, features"
        queries = call.operand("q", q, "batch, heads, queries, features")
        self.k_pages = call.operand("k_pages", k_pages, axes)
        self.v_pages = call.operand("v_pages", v_pages, axes)
        self.table = call.operand("table", table, "batch, pages")
        lengths = call.operand("lengths", lengths)  # which attention may go without
        _check_pages(call, self, len(queries))
        k, v = (
            full(_InOrder(x, self.table).shape, 0, x.dtype)
            for x in (self.k_pages, self.v_pages)
        )
        options: dict[str, Any] = {"causal": causal, "scale": scale, "window": window}
        try:
            plain = AttentionExp(
                queries, k, v, mask, **options, softcap=softcap, lengths=lengths
            )
        except (TypeError, ValueError) as error:
            raise type(error)(f"paged_{error}") from None
        self.q, self.lengths, self.mask = plain.q, plain.lengths, plain.mask
        options = {"causal": causal if isinstance(causal, str) else bool(causal)}
        options |= {
            name: getattr(plain, name) for name in ("scale", "window", "softcap")
        }
        self._options = tuple(options.items())
        super().__init__(plain.shape, plain.dtype)

    def _at(self, index: Index) -> Scalar:
        return self._definition().at(*index)

    @remembered
    def _definition(self) -> Exp:
        k, v = (_InOrder(pages, self.table) for pages in (self.k_pages, self.v_pages))
        return self._attending(self.q, k, v, self.lengths, self.mask)

    def _attending(self, q: Exp, k: Exp, v: Exp, lengths: Any, mask: Any = None) -> Exp:
        return AttentionExp(q, k, v, mask, lengths=lengths, **dict(self._options))

    def _cost(self) -> float:
        return 2 * self.table.shape[1] * self.k_pages.shape[2]


def _check_pages(call: Call, node: PagedAttentionExp, batch: int) -> None:
    if node.k_pages.shape[:3] != node.v_pages.shape[:3]:
        raise call.error(
            f"k_pages has shape {node.k_pages.shape} and v_pages {node.v_pages.shape}, "
            "but only their last axes may differ"
        )
    if not len(node.k_pages):
        raise call.error("k_pages has no page")
    if node.table.dtype.kind not in "iu":
        raise call.dtype_error(f"table must hold integers, not {node.table.dtype}")
    if len(node.table) != batch:
        raise call.error(f"table has {len(node.table)} rows, for a batch of {batch}")


def paged_attention(
    q: Operand,
    k_pages: Operand,
    v_pages: Operand,
    table: Operand,
    lengths: Operand,
    *,
    mask: Operand | None = None,
    causal: Causal = False,
    scale: float | None = None,
    window: int | None = None,
    softcap: float | None = None,
) -> PagedAttentionExp:
    r"""Compute :func:`attention` over keys and values in *pages* of ``P`` each.

    .. math:: k[b, :, j] = k\_pages[table[b, \lfloor j / P \rfloor], :, j \bmod P]

    So a sequence can grow without being moved, and several can share their first pages.

    Parameters
    ----------
    q : Exp or array_like of floats, shape (B, H, T, D)
    k_pages : Exp or array_like of floats, shape (pages, G, P, D)
    v_pages : Exp or array_like of floats, shape (pages, G, P, E)
    table : Exp or array_like of integers, shape (B, N)
        The pages of each entry of the batch, in order. Those past its length are not
        read, and may be anything, such as -1.
    lengths : Exp or array_like of integers, shape (B,)
        How many keys each entry has, from 0 to ``N * P``.
    mask, causal, scale, window, softcap
        As for :func:`attention`, with ``N * P`` keys. If the queries are the last
        tokens and there are several, pass ``causal="lower_right"``.

    Returns
    -------
    PagedAttentionExp
        Lazy, of shape ``(B, H, T, E)``.

    Examples
    --------
    >>> v = np.arange(6.0).reshape(3, 1, 2, 1)  # three pages of two values
    >>> sr.paged_attention(np.ones((1, 1, 1, 1)), 0 * v, v, [[2, 0]], [3]).item()
    3.0
    """
    options: dict[str, Any] = {"scale": scale, "window": window, "softcap": softcap}
    return PagedAttentionExp(
        q, k_pages, v_pages, table, lengths, mask=mask, causal=causal, **options
    )
