"""Fields of a net or of any layer that leave the floating-point result alone."""

from ortops.converter.frontends.caffe.syntax import blocks, text
from ortops.converter.frontends.common.records import Fields

# NVIDIA's fork lets a net and each layer choose their arithmetic.
NUMERIC_MODES = (
    *("forward_type", "backward_type", "forward_math", "backward_math"),
    "cudnn_math_override",
)
NVIDIA_NET = {
    *(f"default_{key}" for key in [*NUMERIC_MODES, "conv_algos_override"]),
    *("global_grad_scale", "global_grad_scale_adaptive", "reduce_buckets", "eltwise_mem_sharing"),
}
IN_NET = {
    *("layer", "layers", "name", "force_backward", "debug_info"),
    *NVIDIA_NET,
    *("engine", "multinode", "bn_stats_batch_size"),  # Intel
    *("quantize", "net_quantization_param"),  # TI, with a warning
    *("mem_param", "richness", "auto_insert_gathers"),  # CUHK's memory and MPI settings
}
IN_LAYER = {
    *("param", "phase", "loss_weight", "propagate_down", "blobs_lr", "weight_decay", "engine"),
    *("blob_share_mode", "transform_param", "loss_param", "accuracy_param"),
    *("debug", *NUMERIC_MODES),
    "multinode",  # Intel
    *("snapshot_log_weights", "snapshot_log_in", "snapshot_log_out"),  # TI
    "reshape_every_iter",  # FlowNet
    "strict_dim",  # DeepLab's leave to reshape stored weights
    "prune_param",  # IncReg prunes in training, and stores the zeros
}
# Intel's and TI's ranges for integer arithmetic, in quantization_param. The weights stay floats.
_RANGES = {
    *("precision", "rounding_scheme", "is_negative_input", "force_u8_input"),
    *("qparam_in", "qparam_w", "qparam_b", "qparam_out", "quantized_infer_count"),
    *("bw_params", "fl_params", "scale_in", "scale_out", "scale_params"),
    *("bw_weights", "fl_weights", "power2_scale_weights", "power2_scale_activations"),
    *(
        f"{kind}_layer_{part}"
        for kind in ("bw", "fl", "min", "max", "unsigned", "quantize")
        for part in ("in", "out", "weights")
    ),
}
ROUNDING_LEFT_OUT = (
    "its fork can round this net to integers as it runs; the file computes the float net, which "
    'precision="int8" rounds in its own way'
)


def has_ranges(layer: Fields) -> bool:
    own = blocks(layer, "quantization_param")
    return bool(own) and all(block.keys() <= _RANGES for block in own)


def is_rounded(header: Fields) -> bool:
    ranged = filter(has_ranges, blocks(header, "layer"))
    plain = any("Ristretto" not in text(layer, "type") for layer in ranged)
    return plain or text(header, "quantize") in ("true", "True", "t", "1")
