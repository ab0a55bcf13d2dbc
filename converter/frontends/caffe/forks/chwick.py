"""ChWick/caffe, whose CTC decoder OpenVINO and Open Model Zoo's LPRNet took over.

Beside caffe_ocr's, it has a second bottom that marks each sequence, and its blank comes last.
"""

from collections.abc import Sequence

from ortops.converter.frontends.blocks.sequences import ctc_greedy_decode
from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.registry import caffe_layer
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import (
    arange,
    cast,
    reshape,
    unsqueeze,
)

chwick = caffe_layer.dialect("chwick")


@chwick("CTCGreedyDecoder", params="ctc_decoder_param")
def decode(
    layer: LayerContext,
    x: Tensor,
    continues: Tensor,
    *,
    blank_index: int = -1,
    ctc_merge_repeated: bool = True,
) -> Sequence[Tensor]:
    x.axis(2)
    steps, streams = x.dims[:2]
    # A sequence ends at the first zero after its start.
    started = cast(unsqueeze(arange(steps), 1) > 0)
    stops = started * cast(op.Equal(reshape(continues, [steps, streams]), 0.0))
    inside = op.CumSum(stops, 0) < 0.5
    return ctc_greedy_decode(x, blank_index, ctc_merge_repeated, inside)[: layer.top_count]
