"""The numbers under which a .caffemodel stores its layers' settings.

Each field is written "number name", and then its type unless that is an integer. A field whose
number forks give to different things is left out, so that a file with it is refused.
"""

_AFFINE = "2 scale float, 3 shift float"
_OLD_TRANSFORM = "2 scale float, 3 mean_file bytes, 4 batch_size, 5 crop_size"

# Settings by block. Each has its number in a layer, then in a V1 layer, where BVLC gave it one.
BLOCKS: dict[str, tuple[tuple[int, ...], str]] = {
    "argmax": ((103, 23), "1 out_max_val, 2 top_k, 3 axis"),
    "batch_norm": (
        (139,),
        "1 use_global_stats, 2 moving_average_fraction float, 3 eps float, "
        "5 scale_filler Filler, 6 bias_filler Filler, 7 scale_bias, 15 engine",
    ),
    "bias": ((141,), "1 axis, 2 num_axes, 3 filler Filler"),
    "clip": ((), "1 min float, 2 max float"),
    "concat": ((104, 9), "1 concat_dim, 2 axis"),
    "convolution": (
        (106, 10),
        "1 num_output, 2 bias_term, 3 pad, 4 kernel_size, 5 group, 6 stride, "
        "7 weight_filler Filler, 8 bias_filler Filler, 9 pad_h, 10 pad_w, 11 kernel_h, "
        "12 kernel_w, 13 stride_h, 14 stride_w, 15 engine, 16 axis, 17 force_nd_im2col, "
        "18 dilation",
    ),
    "crop": ((), "1 axis, 2 offset"),
    "crop_center": ((), "2 crop_size"),
    "data": ((107, 11), _OLD_TRANSFORM),
    "dropout": ((108, 12), "1 dropout_ratio float"),
    "dummy_data": (
        (109, 26),
        "1 data_filler Filler, 2 num, 3 channels, 4 height, 5 width, 6 shape Shape",
    ),
    "eltwise": ((110, 24), "1 operation, 2 coeff float, 3 stable_prod_grad"),
    "elu": ((140,), "1 alpha float"),
    "embed": (
        (137,),
        "1 num_output, 2 input_dim, 3 bias_term, 4 weight_filler Filler, 5 bias_filler Filler",
    ),
    "exp": ((111, 41), f"1 base float, {_AFFINE}"),
    "flatten": ((135,), "1 axis, 2 end_axis"),
    "image_data": ((115, 15), f"{_OLD_TRANSFORM}, 9 new_height, 10 new_width, 11 is_color"),
    "inner_product": (
        (117, 17),
        "1 num_output, 2 bias_term, 3 weight_filler Filler, 4 bias_filler Filler, 5 axis, "
        "6 transpose",
    ),
    "input": ((143,), "1 shape Shape"),
    "log": ((134,), f"1 base float, {_AFFINE}"),
    "lrn": (
        (118, 18),
        "1 local_size, 2 alpha float, 3 beta float, 4 norm_region, 5 k float, 6 engine",
    ),
    "memory_data": ((119, 22), "1 batch_size, 2 channels, 3 height, 4 width"),
    "mvn": ((120, 34), "1 normalize_variance, 2 across_channels, 3 eps float"),
    "parameter": ((), "1 shape Shape"),
    "pooling": (
        (121, 19),
        "1 pool, 2 kernel_size, 3 stride, 4 pad, 5 kernel_h, 6 kernel_w, 7 stride_h, 8 stride_w, "
        "9 pad_h, 10 pad_w, 11 engine, 12 global_pooling",
    ),
    "power": ((122, 21), f"1 power float, {_AFFINE}"),
    "prelu": ((131,), "1 filler Filler, 2 channel_shared"),
    "python": ((130,), "1 module bytes, 2 layer bytes, 3 param_str bytes, 4 share_in_parallel"),
    "recurrent": (
        (),
        "1 num_output, 2 weight_filler Filler, 3 bias_filler Filler, 4 debug_info, 5 expose_hidden",
    ),
    "reduction": ((136,), "1 operation, 2 axis, 3 coeff float"),
    "relu": ((123, 30), "1 negative_slope float, 2 engine"),
    "reshape": ((133,), "1 shape Shape, 2 axis, 3 num_axes"),
    "scale": (
        (142,),
        "1 axis, 2 num_axes, 3 filler Filler, 4 bias_term, 5 bias_filler Filler",
    ),
    "sigmoid": ((124, 38), "1 engine"),
    "slice": ((126, 31), "1 slice_dim, 2 slice_point, 3 axis"),
    "softmax": ((125, 39), "1 engine, 2 axis"),
    "spp": ((132,), "1 pyramid_height, 2 pool, 6 engine"),
    "swish": ((), "1 beta float"),
    "tanh": ((127, 37), "1 engine"),
    "threshold": ((128, 25), "1 threshold float"),
    "tile": ((138,), "1 axis, 2 tiles"),
    "transform": (
        (100, 36),
        "1 scale float, 3 crop_size, 4 mean_file bytes, 5 mean_value float, 7 force_gray, "
        "8 resize_param Resize",
    ),
    # The forks that agree on these blocks' fields still number the blocks as they like.
    "bn": (
        (),
        "1 slope_filler Filler, 2 bias_filler Filler, 3 momentum float, 4 eps float, 5 frozen, "
        "6 engine",
    ),
    "detection_output": (
        (),
        "1 num_classes, 2 share_location, 3 background_label_id, 4 nms_param Nms, "
        "5 save_output_param bytes, 6 code_type, 7 keep_top_k, 8 variance_encoded_in_target, "
        "9 confidence_threshold float",
    ),
    "interp": ((), "1 height, 2 width, 3 zoom_factor, 4 shrink_factor, 5 pad_beg, 6 pad_end"),
    "norm": ((), "1 across_spatial, 2 scale_filler Filler, 3 channel_shared, 4 eps float"),
    "permute": ((), "1 order"),
    "prior_box": (
        (),
        "1 min_size float, 2 max_size float, 3 aspect_ratio float, 4 flip, 5 clip, "
        "6 variance float, 7 img_size, 8 img_h, 9 img_w, 10 step float, 11 step_h float, "
        "12 step_w float, 13 offset float",
    ),
    "psroi_pooling": ((), "1 spatial_scale float, 2 output_dim, 3 group_size"),
    "roi_pooling": ((), "1 pooled_h, 2 pooled_w, 3 spatial_scale float"),
    "shuffle_channel": ((), "1 group"),
    "upsample": ((), "1 scale"),
}

MESSAGES = {
    "Net": "1 name bytes, 2 layers V1Layer, 3 input bytes, 4 input_dim, 8 input_shape Shape, "
    "100 layer Layer",
    "Layer": "1 name bytes, 2 type bytes, 3 bottom bytes, 4 top bytes, 5 loss_weight float, "
    "6 param Param, 7 blobs bytes, 8 include bytes, 9 exclude bytes, 10 phase, 11 propagate_down",
    "V1Layer": "1 v0 bytes, 2 bottom bytes, 3 top bytes, 4 name bytes, 5 type, 6 blobs bytes, "
    "7 blobs_lr float, 8 weight_decay float, 32 include bytes, 33 exclude bytes, "
    "35 loss_weight float, 1001 param bytes, 1002 blob_share_mode",
    "Param": "1 name bytes, 2 share_mode, 3 lr_mult float, 4 decay_mult float",
    "Shape": "1 dim",
    "Filler": "1 type bytes, 2 value float",
    "Nms": "1 nms_threshold float, 2 top_k, 3 eta float",
    "Resize": "2 resize_mode, 3 height, 4 width, 5 pad_mode, 6 pad_value float, 7 interp_mode",
}
# Messages whose other fields concern training or storage alone.
PARTIAL = {"Net", "Param", "Filler", "Resize", "data", "image_data", "transform"}

V1_TYPES = (
    "NONE ACCURACY BNLL CONCAT CONVOLUTION DATA DROPOUT EUCLIDEAN_LOSS FLATTEN HDF5_DATA "
    "HDF5_OUTPUT IM2COL IMAGE_DATA INFOGAIN_LOSS INNER_PRODUCT LRN MULTINOMIAL_LOGISTIC_LOSS "
    "POOLING RELU SIGMOID SOFTMAX SOFTMAX_LOSS SPLIT TANH WINDOW_DATA ELTWISE POWER "
    "SIGMOID_CROSS_ENTROPY_LOSS HINGE_LOSS MEMORY_DATA ARGMAX THRESHOLD DUMMY_DATA SLICE MVN "
    "ABSVAL SILENCE CONTRASTIVE_LOSS EXP DECONVOLUTION"
)
