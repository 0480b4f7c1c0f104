"""The fields of a pooling layer's ``info``, which users pin and name one by one."""

from typing import Any

from shadowref.expr.pooling_layer.info import PoolingLayerInfo


def info_fields(info: PoolingLayerInfo) -> dict[str, Any]:
    """Return its fields, with those of ``pad_stride_info`` in place of that one."""
    fields = {**vars(info), **vars(info.pad_stride_info)}
    del fields["pad_stride_info"]
    return fields


#: Each field, with its default.
INFO_FIELDS = info_fields(PoolingLayerInfo())
