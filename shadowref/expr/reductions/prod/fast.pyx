"""It is folded as a sum is: see plans/reduction.pyx."""
from shadowref.expr.reductions.reduce.fast import reduced


def launch(node, out, src):
    out.save(reduced(node, src))
