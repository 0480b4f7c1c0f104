"""Draw the README's picture: ``python -m tools.readme_picture``."""

from pathlib import Path

import shadowref as sr

PATH = Path(__file__).parents[1] / "docs" / "_static" / "readme.svg"


def picture() -> sr.viz.Picture:
    """Draw three fused steps, on numbers small enough to check by eye."""
    x = sr.Tensor(
        [
            [3, -1, 4, 1, -5, 0, 2],
            [-6, 5, -3, 2, 8, -4, 1],
            [2, 0, 1, -7, 3, 6, -2],
            [-4, 1, -2, 0, -1, -3, 4],
            [0, -8, 2, 5, 1, 2, -9],
        ],
        "int32",
    )
    bias = sr.Tensor([0, 1, 0, 2, -1, 3, 0], "int32")
    e = sr.pool(sr.op.relu(x + bias), "maximum", ksize=3, kstride=2)
    return sr.viz.draw(e, 0, 1, names={x: "x", bias: "bias", e: "pool(relu(x + bias))"})


if __name__ == "__main__":
    picture().save(PATH)
