"""Reorg: Darknet's shuffle of [N, C, H, W] into [N, C*s*s, H/s, W/s]."""

from __future__ import annotations

from ortops import kernels
from ortops.ops.op import DOMAIN, Array, Op

# float16 is left out: onnxruntime-extensions aborts the process on it.
DTYPES = (
    *("float32", "float64", "bool"),
    *("int8", "int16", "int32", "int64"),
    *("uint8", "uint16", "uint32", "uint64"),
)


def kernel(backend: kernels.Backend, x: Array, *, reorg_stride: int) -> tuple[Array]:
    return (kernels.reorg(x, reorg_stride, backend=backend),)


OPS = [Op(DOMAIN, "Reorg", (t,), (t,), {"reorg_stride": "int64"}, kernel) for t in DTYPES]

# No size is left to -1, so that a Reshape fails when the stride does not divide the input.
BODY = """
Reorg <reorg_stride> (x) => (y) {
    attribute = Constant <value_int: int = @reorg_stride> ()
    stride = Cast <to = 7> (attribute)  # OpenCV 5 reads a value_int as int32.
    as_list = Constant <value = int64[1] {1}> ()
    s = Reshape (stride, as_list)
    area = Mul (s, s)

    dims = Shape (x)
    ones = Constant <value = int64[4] {1, 1, 1, 1}> ()
    n, c, h, w = Split <axis = 0> (dims, ones)

    planes = Div (c, area)
    rows = Mul (planes, h)
    blocks_shape = Concat <axis = 0> (n, rows, s, w, s)
    blocks = Reshape (x, blocks_shape)
    shuffled = Transpose <perm = [0, 2, 4, 1, 3]> (blocks)

    out_c = Mul (c, area)
    out_h = Div (h, s)
    out_w = Div (w, s)
    y_shape = Concat <axis = 0> (n, out_c, out_h, out_w)
    y = Reshape (shuffled, y_shape)
}
"""
