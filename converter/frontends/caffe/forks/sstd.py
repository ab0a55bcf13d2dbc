"""BestSonny/SSTD, for text: MNC's masks on an SSD whose priors keep one side at min_size.

The factors in its MaskResize layers show it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ortops.converter.frontends.caffe.evidence import field_in
from ortops.converter.frontends.caffe.forks import mnc
from ortops.converter.frontends.caffe.layers.priors import PriorFields, regular_priors
from ortops.converter.frontends.common.definition import Definition
from ortops.converter.frontends.common.dialects import never
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Dim, Tensor
from ortops.converter.graph.shapes import INT64, cast, nchw


def _evidence(net: Definition) -> str | None:
    return field_in(net, "MaskResize", "factor_height", "factor_width")


sstd = caffe_layer.dialect("sstd", evidence=_evidence)


@sstd("PriorBox")
def prior_box(feature: Tensor, image: Tensor, *, fields: PriorFields) -> Tensor:
    """After the squares come all the wide priors, and then with flip all the tall ones."""
    unit = replace(fields, min_size=[1], max_size=(), flip=False).sizes()
    ratios, sizes = unit[1:, 0] / unit[1:, 1], list[Sequence[float]]()
    replace(fields, aspect_ratio=()).sizes()  # refuses what SSD would
    for index, side in enumerate(fields.min_size):
        sizes.append([side, side])
        sizes += [
            [np.sqrt(side * int(larger))] * 2 for larger in fields.max_size[index : index + 1]
        ]
        sizes += [[side * ratio, side] for ratio in ratios]
        sizes += [[side, side * ratio] for ratio in ratios if fields.flip]
    return regular_priors(feature, image, fields, np.array(sizes))


@sstd("MaskResize", when=never)
def mask_resize(
    masks: Tensor,
    *,
    output_height: Count,
    output_width: Count,
    factor_height: float = 0.0,
    factor_width: float = 0.0,
) -> Tensor:
    _, _, height, width = nchw(masks)
    return mnc.resized(
        masks,
        _scaled(height, factor_height) if factor_height > 0 else output_height,
        _scaled(width, factor_width) if factor_width > 0 else output_width,
    )


def _scaled(size: Dim, factor: float) -> Dim:
    if isinstance(size, int):
        return int(np.float32(factor) * size)
    return cast(cast(size) * factor, INT64)
