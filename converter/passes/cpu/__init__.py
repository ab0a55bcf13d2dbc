"""Rewrites that pay on ONNX Runtime's CPU provider, one to a file."""

from ortops.converter.graph.rewriting import drop_identities
from ortops.converter.passes.bodies import inline_bodies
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

PASSES = (
    inline_bodies,  # priors become constants, which later passes can read
    # These settle which convolutions there are, and so come before padding and layout.
    subsample_early,
    cascade_pools,
    drop_identities,  # those that the pools leave would hide producers from what follows
    expand_softmax,
    split_deconvolutions,
    merge_heads,
    expand_prelu,  # before pad_channels, which can pad its expansion but not a PRelu
    merge_groups,  # likewise: only dense convolutions bound a padded stretch
    pad_channels,  # before go_channels_last, whose costs count the padded channels
    go_channels_last,
    drop_identities,
    # These take what stayed in NCHW; go_channels_last would not recognise their results.
    expand_lrn,
    expand_powers,  # after both kinds of LRN, which end in a Pow
    split_concats,
    stay_blocked,  # after split_concats, which makes sums of convolutions
    pick_rows_first,
    expand_constants,  # after pick_rows_first, which leaves fewer rows to expand to
)
