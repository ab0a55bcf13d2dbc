"""Rewrites that pay on ONNX Runtime's CPU provider, one to a file."""

import onnx_ir as ir

from ortops.converter.passes.cpu.blocked import stay_blocked
from ortops.converter.passes.cpu.broadcasts import expand_constants
from ortops.converter.passes.cpu.channels_last import go_channels_last
from ortops.converter.passes.cpu.concats import split_concats
from ortops.converter.passes.cpu.deconvolution import split_deconvolutions
from ortops.converter.passes.cpu.groups import merge_groups
from ortops.converter.passes.cpu.heads import merge_heads
from ortops.converter.passes.cpu.lrn import expand_lrn
from ortops.converter.passes.cpu.padding import pad_channels
from ortops.converter.passes.cpu.pools import cascade_pools
from ortops.converter.passes.cpu.powers import expand_powers
from ortops.converter.passes.cpu.prelu import expand_prelu
from ortops.converter.passes.cpu.selection import pick_rows_first
from ortops.converter.passes.cpu.softmax import expand_softmax
from ortops.converter.passes.cpu.subsampling import subsample_early
from ortops.converter.targets import inline_bodies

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
