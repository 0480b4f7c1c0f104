"""Cases for the random numbers. Their bits are exact."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from shadowref.casekit.bounds.bounded import Bounded, bounded
from shadowref.casekit.bounds.evaluate import Known, bound
from shadowref.casekit.drawing.drawer import FLOATS, Drawer
from shadowref.casekit.specs import Arguments, Case, Convention, rebuilt, spec
from shadowref.core import ops
from shadowref.expr.maps.random.distributions import dropout, normal, uniform
from shadowref.expr.maps.random.reference import RandomBitsExp, bits

_LOW = 2**32 - 1


def _seed(d: Drawer) -> int:
    """Many have upper bits, which a kernel may drop."""
    small = d.integer(0, 999)
    return d.pin(
        "seed",
        d.choice((small, small, 2**31 + small, 2**32 + small, 2**63 - 1 - small)),
    )


def _short_seed(case: Case) -> Iterator[Convention]:
    seed = case.arguments["seed"]
    if isinstance(seed, int) and seed > _LOW:
        yield (
            "it drops the seed's upper 32 bits",
            partial(rebuilt, case, seed=seed & _LOW),
        )


@spec(bits, name="random.bits", conventions=(_short_seed,))
def draw_bits(d: Drawer) -> Arguments:
    return {"seed": _seed(d), "shape": d.pin("shape", d.shape(d.rank()))}


@spec(uniform, name="random.uniform", conventions=(_short_seed,))
@spec(normal, name="random.normal", conventions=(_short_seed,))
def draw_floats(d: Drawer) -> Arguments:
    return draw_bits(d) | {"dtype": d.dtype(FLOATS)}


def _other_dropouts(case: Case) -> Iterator[Convention]:
    src, p, seed = (case.arguments[name] for name in ("src", "p", "seed"))
    u, right = uniform(seed, case.expression.shape), case.expression
    yield "it does not scale what it keeps", partial(ops.where, u >= p, src, 0)
    if 0 < p < 1:
        scaled = ops.div(src, right.dtype.type(1 - p))
        yield "it keeps what it should drop", partial(ops.where, u < p, scaled, 0)


@spec(dropout, "src", conventions=(_short_seed, _other_dropouts))
def draw_dropout(d: Drawer) -> Arguments:
    src = d.operand("src", dtypes=FLOATS)
    p = d.pin("p", d.choice((0.5, 0.5, 0.1, 0.1, 0.25, 0.9, 0.0, 1.0)))
    return {"src": src, "p": p, "seed": _seed(d)}


@bound(RandomBitsExp)
def bound_bits(node: RandomBitsExp, known: Known) -> Bounded:
    seed, positions = known[node.seed], np.arange(node.size, dtype=np.uint64)
    key = int(seed.value.item())
    words = [positions & _LOW, positions >> 32, positions * 0, positions * 0]
    for n in range(10):
        one, other = words[0] * 0xD2511F53, words[2] * 0xCD9E8D57
        words = [
            (other >> 32) ^ words[1] ^ ((key + n * 0x9E3779B9) & _LOW),
            other & _LOW,
            (one >> 32) ^ words[3] ^ (((key >> 32) + n * 0xBB67AE85) & _LOW),
            one & _LOW,
        ]
    found = bounded(words[0].astype(np.uint32).reshape(node.shape))
    return found.unspecified_where(not seed.is_exact)
