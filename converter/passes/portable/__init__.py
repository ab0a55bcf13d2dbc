"""Replace what some toolchain refuses, or computes wrongly, by what all of them get right.

Each rule names that toolchain, and tests/runtimes/test_constructs.py runs it there.
"""

from ortops.converter.passes.portable import arithmetic, convolutions, movement, pools

PORTABLE = (
    arithmetic.sum_channels_by_convolution,
    arithmetic.sum_over_two_axes,  # after that, which may leave one
    arithmetic.broadcast_in_pairs,
    arithmetic.round_by_floor,
    arithmetic.shrink_by_selection,
    arithmetic.selu_as_elu,
    arithmetic.store_cast_bytes_as_halves,
    pools.dilated_max_pool_by_slices,  # the other rules know no dilation
    pools.pool_plane_by_plane,  # before the rules for pools over a plane
    pools.pad_max_pools_evenly,
    pools.chain_oversized_max_pools,
    pools.pad_before_averaging,
    convolutions.trim_kernel_to_thin_map,  # after the pools, some of which become convolutions
    convolutions.pad_before_depthwise,
    convolutions.spread_dilated_deconvolution,
    convolutions.add_bias_after_deconvolution_3d,
    movement.cast_before_transposing,
    movement.unsqueeze_one_axis_at_a_time,
    movement.gather_by_slices,
    movement.tile_by_concatenation,
    movement.stride_by_pooling,
    movement.shuffle_in_four_axes,
    movement.flatten_cubes_in_three_axes,
    movement.broadcast_before_selecting,
    movement.pad_by_concatenation,
    movement.name_pad_modes,  # last, since others add Pads
)
