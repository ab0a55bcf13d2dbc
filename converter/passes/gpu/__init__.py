"""Rewrites that pay on ONNX Runtime's CUDA provider with `prefer_nhwc`, one to a file.

At a batch of one, a GPU spends a microsecond or two on any kernel, so most of these save kernels.
They come after the choice of precision, and so take float32 and float16 alike.
"""

from ortops.converter.graph.rewriting import drop_identities
from ortops.converter.passes.bodies import inline_bodies
from ortops.converter.passes.gpu.biases import split_biases
from ortops.converter.passes.gpu.channels_last import resize_channels_last, upsample_channels_last
from ortops.converter.passes.gpu.heads import cancel_splits, decode_together
from ortops.converter.passes.gpu.mish import shorten_mish
from ortops.converter.passes.gpu.normalization import expand_normalizations
from ortops.converter.passes.gpu.pools import pool_first, separate_pools
from ortops.converter.passes.gpu.siblings import merge_siblings
from ortops.converter.passes.simplify.constants import fold_constants

PASSES = (
    inline_bodies,  # a Python op would pull its tensors to the host
    shorten_mish,  # while its convolution still holds the bias, whose sign it turns back
    merge_siblings,  # likewise
    expand_normalizations,  # before split_biases, since it makes a convolution
    split_biases,
    pool_first,  # after split_biases, so that the bias moves too
    separate_pools,
    resize_channels_last,
    upsample_channels_last,
    cancel_splits,
    drop_identities,  # they would hide the heads' steps from decode_together
    decode_together,
    drop_identities,
    fold_constants,  # the sizes that the resizing rearranged
)
