"""thtrieu/darkflow, whose two sections keep some classes of a trained net's last layer.

The weights file is that of the whole net.
"""

from dataclasses import replace

import numpy as np
import numpy.typing as npt

from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.common.parameters import Amount, Count, Unsupported
from ortops.converter.frontends.common.registry import darknet_layer
from ortops.converter.frontends.common.weights import blank
from ortops.converter.frontends.darknet.filters import Dense, Filters, kernel_shape
from ortops.converter.frontends.darknet.layers.activations import ACTIVATIONS, Activation, as_map
from ortops.converter.frontends.darknet.layers.learned import flat_input, window_of
from ortops.converter.graph import Array, Tensor, current
from ortops.errors import ConversionError

darkflow = darknet_layer.dialect("darkflow")


def _kept_classes(keep: str) -> tuple[list[int], int]:
    """Read "8,14/20" as classes 8 and 14 of 20."""
    kept, _, total = keep.partition("/")
    numbers = [*kept.split(","), total]
    if not all(map(str.isdecimal, numbers)) or max(map(int, numbers[:-1])) >= int(total):
        raise ConversionError("keep must list classes, then '/' and the number of all, as 8,14/20")
    return [int(number) for number in numbers[:-1]], int(total)


def _taken(weights: Array, rows: npt.NDArray[np.intp], axis: int = 0) -> Array:
    if any(weights.strides):
        return weights.take(rows, axis)
    return blank([len(rows) if a == axis else size for a, size in enumerate(weights.shape)])


@darkflow("select")
def select(
    layer: LayerContext,
    x: Tensor,
    *,
    old_output: Count,
    output: Count,
    keep: str,
    bins: Count,
    activation: Activation = "logistic",
    input: Unsupported = False,
) -> Tensor:
    """YOLOv1's [connected], whose outputs start with the classes of each cell."""
    (kept, classes), (x, inputs) = _kept_classes(keep), flat_input(layer, x)
    if old_output < bins * classes or output != old_output - bins * (classes - len(kept)):
        raise ConversionError(f"keep and bins do not turn {old_output} outputs into {output}")
    current().reserve(old_output)
    dense, rows = Dense.read(layer, inputs, old_output, False), np.arange(old_output)
    scores, rest = np.split(rows, [bins * classes])
    rows = np.append(scores.reshape(bins, classes)[:, kept], rest)
    matrix = _taken(dense.matrix, rows, axis=int(dense.transposed))
    return ACTIVATIONS[activation](replace(dense, bias=dense.bias[rows], matrix=matrix)(x))


@darkflow("conv-select")
def conv_select(
    layer: LayerContext,
    x: Tensor,
    *,
    keep: str,
    filters: Count = 1,
    size: Count = 1,
    stride: Count = 1,
    pad: bool = False,
    padding: Amount = 0,
    activation: Activation = "logistic",
    batch_normalize: Unsupported = False,
) -> Tensor:
    """The convolution before a [region]. `filters` is the number that it had."""
    (kept, classes), x = _kept_classes(keep), as_map(x)
    if filters % (5 + classes):
        raise ConversionError(f"filters={filters} must be a multiple of 5 + {classes}")
    current().reserve(filters)
    shape = kernel_shape(x.fixed(1), filters, size)
    whole, fields = Filters.read(layer, shape, False), [*range(5), *(5 + index for index in kept)]
    rows = np.arange(filters).reshape(-1, 5 + classes)[:, fields].ravel()
    weights = replace(whole, bias=whole.bias[rows], kernel=_taken(whole.kernel, rows))
    return ACTIVATIONS[activation](weights(x, window_of(size, [stride] * 2, pad, padding)))
