"""Operations as OpenCV 4 counts them: a rule of thumb for each type of layer."""

import math
from collections.abc import Sequence

from ortops.converter.frontends.common.records import Record

_PER_VALUE = {
    **dict.fromkeys(["ReLU", "TanH", "AbsVal", "PReLU"], 1),
    **dict.fromkeys(["ReLU6", "Scale", "Bias", "ELU"], 2),
    **dict.fromkeys(["BatchNorm", "Sigmoid", "Mish", "Swish", "Exp"], 3),
    "Softmax": 4,
    "BNLL": 5,
    "Reorg": 21,
    "Region": 60,
}

Shapes = Sequence[Sequence[int | None]]


def count_flops(
    kind: str, record: Record, inputs: Shapes, outputs: Shapes, kernel: Sequence[int]
) -> int:
    """`kernel` is the shape of a convolution's weights."""
    if not (inputs and outputs):
        return 0
    x, y = ([size or 1 for size in shapes[0]] for shapes in (inputs, outputs))
    area = math.prod(kernel[2:])
    match kind:
        case "Convolution":  # groups are not allowed for
            return math.prod(y) * (2 * area * x[1] + 1)
        case "Deconvolution":
            return 2 * kernel[0] * area * math.prod(x)
        case "InnerProduct":
            return 3 * math.prod(x) // math.prod(y[:-1]) * math.prod(y)
        case "Pooling":
            return math.prod(y) * _per_window(record, x)
        case "Power":
            return math.prod(x) * (2 if _number(record, "power", 1) == 1 else 10)
        case "Eltwise":
            return len(inputs) * math.prod(x)
        case "PriorBox":
            per_cell = y[2] // math.prod(x[2:])
            return per_cell * sum(math.prod(size or 1 for size in shape[2:]) for shape in inputs)
        case "LRN":
            return _lrn(x, int(_number(record, "local_size", 5)), record.values("norm_region"))
    return _PER_VALUE.get(kind, 0) * math.prod(x)


def _per_window(record: Record, x: list[int]) -> int:
    averages = record.type == "avgpool" or record.values("pool") in (["AVE"], ["1"])
    if record.type == "avgpool" or record.values("global_pooling") == ["true"]:
        return 1 + averages  # OpenCV learns this window only as it runs
    side = _number(record, "kernel_size", _number(record, "size", 2))
    return int(_number(record, "kernel_h", side) * _number(record, "kernel_w", side)) + averages


def _lrn(x: list[int], size: int, region: list[str]) -> int:
    if region == ["WITHIN_CHANNEL"]:
        return math.prod(x) * (2 * size * size + 2)
    plane, half = math.prod(x[2:]), (size - 1) // 2
    sliding = 2 * x[1] - size if half < x[1] else 0
    return (x[0] * 2 * min(half, x[1]) + sliding) * plane + 4 * math.prod(x)


def _number(record: Record, key: str, default: float) -> float:
    return float(next(iter(record.values(key)), str(default)).rstrip("f"))
