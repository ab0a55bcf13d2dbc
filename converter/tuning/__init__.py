"""Rewrites that pay on ONNX Runtime's CPU provider, one to a file."""

import onnx_ir as ir

from ortops.converter.targets import inline_bodies
from ortops.converter.tuning.blocked import stay_blocked
from ortops.converter.tuning.broadcasts import expand_constants
from ortops.converter.tuning.channels_last import go_channels_last
from ortops.converter.tuning.concats import split_concats
from ortops.converter.tuning.deconvolution import split_deconvolutions
from ortops.converter.tuning.groups import merge_groups
from ortops.converter.tuning.heads import merge_heads
from ortops.converter.tuning.lrn import expand_lrn
from ortops.converter.tuning.padding import pad_channels
from ortops.converter.tuning.pools import cascade_pools
from ortops.converter.tuning.powers import expand_powers
from ortops.converter.tuning.prelu import expand_prelu
from ortops.converter.tuning.selection import pick_rows_first
from ortops.converter.tuning.softmax import expand_softmax
from ortops.converter.tuning.subsampling import subsample_early

REWRITES = (
    subsample_early,
    cascade_pools,
    expand_softmax,
    split_deconvolutions,
    merge_heads,
    expand_prelu,
    merge_groups,
    pad_channels,
    go_channels_last,
    expand_lrn,
    expand_powers,
    split_concats,
    stay_blocked,
    pick_rows_first,
    expand_constants,
)


def tune_for_cpu(model: ir.Model) -> None:
    inline_bodies(model)
    for rewrite in REWRITES:
        rewrite(model)
