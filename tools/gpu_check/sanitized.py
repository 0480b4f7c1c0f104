"""What compute-sanitizer watches: every kind of kernel, at sizes with ragged edges."""

import numpy as np

import shadowref as sr
from shadowref import op


def main() -> None:
    sr.set_spare_memory(0)  # so that each array is an allocation of exactly its size

    def ones(*shape: int) -> sr.Tensor:
        return sr.Tensor(np.ones(shape, np.float32)).to("cuda")

    x = ones(3, 17, 23, 67)
    pooled = sr.pool(sr.pad(op.relu(x), 1), "maximum", 3, 2)
    layer = sr.PoolingLayerInfo("MAX", 3, sr.PadStrideInfo(2, 2, 1, 1))
    filters, q, k = ones(5, 17, 3, 3), ones(2, 37, 19), ones(2, 45, 19)
    depthwise = ones(17, 1, 3, 3)
    convolved = sr.conv(x, filters, stride=2, padding=1)
    narrow = [sr.tcast(ones(2, n, 24), "bfloat16").eval() for n in (137, 45, 45)]
    attended = sr.attention(q, k, k, causal=True)
    for e in (
        x[:, :, 1:, 1:] * 2,
        pooled,
        sr.unpool(sr.pad(x, 1), pooled, pooled, "maximum", 3, 2),
        sr.pooling_layer_grad(-x, sr.pooling_layer(x, layer), layer),
        sr.transpose(x, (0, 2, 3, 1)),
        sr.pack_col2patch(sr.unpack_patch2col(x, 3, 2), x.shape, 3, 2),
        sr.sumall_except_dim(x, 1),
        sr.sum_rows(x),
        sr.softmax(x),
        sr.softmax(ones(3, 9001)),
        sr.softmax(ones(5, 1000)),
        sr.implicit_dot(op.relu(ones(70, 1031)), ones(1031, 65)),
        sr.layer_norm(x),
        sr.log_softmax(ones(3, 9001)),
        convolved,
        attended,
        sr.attention(ones(2, 1, 19), *ones(2, 2, 700, 19)),
        sr.attention(ones(70, 19), *ones(2, 700, 19)),
        ones(2, 1031) @ op.relu(ones(65, 1031)).T,
        sr.grad(sr.conv(x, depthwise, groups=17).sum(), depthwise),
        *sr.grad(convolved, [x, filters], convolved.eval()),
        *sr.grad(attended, [q, k], attended.eval()),
        sr.grad(sr.layer_norm(x), x, x),
        sr.rms_norm(narrow[0]),
        sr.attention(*narrow, causal=True),
        sr.conv(*(sr.tcast(one, "float16") for one in (x, filters))),
        sr.implicit_dot(op.relu(ones(1020, 1031)), ones(1031, 1023)),  # large tiles
        sr.cumsum(x, 1),
        sr.cumsum(x, 3),
        sr.sort(ones(3, 1031)),
        *sr.top_k(ones(3, 9001), 50),
        sr.scatter_add(x, sr.tcast(x, "int64"), x, 3),
        sr.dequantize(sr.quantize(x, 0.25, dtype="int8"), 0.25),
        sr.dropout(x, 0.1, 0),
    ):
        assert np.isfinite(e.numpy()).all()


if __name__ == "__main__":
    main()
