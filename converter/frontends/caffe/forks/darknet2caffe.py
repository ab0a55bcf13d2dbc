"""ChenYingpeng/darknet2caffe, whose Pooling for YOLOv3-tiny has one more window.

Only shapes that join one way and not the other tell.
"""

from ortops.converter.frontends.blocks.pooling import LOWEST
from ortops.converter.frontends.caffe.definition import CaffeDefinition
from ortops.converter.frontends.caffe.layers.pooling import Method, PoolFields, pooling
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.dialects import never
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor
from ortops.converter.graph.shapes import (
    pad,
)
from ortops.errors import ConversionError


def _evidence(net: Definition) -> str | None:
    assert isinstance(net, CaffeDefinition)
    pools = [record for record in net.layers if record.type == "Pooling"]
    tiny = any(r.values("kernel_size") + r.values("stride") == ["2", "1"] for r in pools)
    if not (tiny and net.fits_only_as(pools, darknet2caffe["Pooling"], caffe_layer["Pooling"])):
        return None
    return "shapes that join only if a pool of size 2 and stride 1 keeps the size"


darknet2caffe = caffe_layer.dialect("darknet2caffe", evidence=_evidence)


@darknet2caffe("Pooling", when=never)
def longer_pooling(layer: LayerContext, x: Tensor, *, fields: PoolFields) -> Tensor | list[Tensor]:
    window = None if fields.global_pooling else fields.window(2)
    if window and (window.kernel[0] - window.strides[0]) % 2:
        if fields.pool is not Method.MAX or any(window.before) or layer.top_count > 1:
            raise ConversionError("this dialect lengthens only a plain maximum without a pad")
        x = pad(x, [0, 0], window.strides, LOWEST)
    return pooling(layer, x, fields=fields)
