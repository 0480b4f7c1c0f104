"""Plans number their elements in row-major order, which a reshape does not change."""


def plan(node, src):
    return src
