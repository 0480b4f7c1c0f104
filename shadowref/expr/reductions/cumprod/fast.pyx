"""It is scanned as `cumsum` is, with a multiplication for each addition."""
from shadowref.expr.reductions.cumsum.fast import scan


def launch(node, out, src):
    scan(node, out, src, multiplies=True)
