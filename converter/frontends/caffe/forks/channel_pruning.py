"""yihui-he/caffe-pro, of channel pruning: a Filter that keeps the channels which its blob marks."""

import numpy as np

from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.dialects import Clues
from ortops.converter.frontends.common.parameters import Count
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import nchw
from ortops.errors import ConversionError

channel_pruning = caffe_layer.dialect("channel_pruning")


def _has_count(clues: Clues) -> str | None:
    return "a Filter with num_output" if clues.record.has("num_output") else None


@channel_pruning("Filter", when=_has_count)
def keep_channels(layer: LayerContext, x: Tensor, *, num_output: Count) -> Tensor:
    nchw(x)
    kept = np.flatnonzero(layer.weights(x.fixed(1)))
    if not layer.stored_shapes and (
        layer.lowering.weights.are_blank or layer.options.stand_in_weights
    ):
        kept = np.arange(min(num_output, x.fixed(1)))
    if len(kept) != num_output:
        raise ConversionError(f"it keeps {len(kept)} channels, but num_output is {num_output}")
    return op.Gather(x, kept, axis=1)
